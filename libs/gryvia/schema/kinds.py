"""The Kubernetes kinds that Gryvia reads and writes, and their API paths."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

GROUP = "gryvia.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        """The URL path of one object, or of the collection; no namespace means all of them."""
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        if name:
            parts.append(quote(name, safe=""))
        if subresource:
            parts.append(subresource)
        return "/".join(parts)

    def manifest(self, metadata: Json, **fields: Any) -> Json:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


AI_JOB = Kind(API_VERSION, "GryviaAIJob", "gryviaaijobs")
BUDGET = Kind(API_VERSION, "GryviaBudget", "gryviabudgets", namespaced=False)
CHECKPOINT_GUARD = Kind(API_VERSION, "GryviaCheckpointGuard", "gryviacheckpointguards")
COLONY = Kind(API_VERSION, "GryviaColony", "gryviacolonies", namespaced=False)
GPU_NODE = Kind(API_VERSION, "GryviaGpuNode", "gryviagpunodes", namespaced=False)
GPU_SKU = Kind(API_VERSION, "GryviaGpuSku", "gryviagpuskus", namespaced=False)
QUOTA = Kind(API_VERSION, "GryviaQuota", "gryviaquotas", namespaced=False)
TEMPLATE = Kind(API_VERSION, "GryviaTemplate", "gryviatemplates", namespaced=False)
USAGE_BACKUP = Kind(API_VERSION, "GryviaUsageBackup", "gryviausagebackups", namespaced=False)
USAGE_RECORD = Kind(API_VERSION, "GryviaUsageRecord", "gryviausagerecords")

DDP_JOB = Kind("training.exalsius.ai/v1", "DDPJob", "ddpjobs")
PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")

BATCH_JOB = Kind("batch/v1", "Job", "jobs")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
NODE = Kind("v1", "Node", "nodes", namespaced=False)
POD = Kind("v1", "Pod", "pods")
POD_TEMPLATE = Kind("v1", "PodTemplate", "podtemplates")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")

_RBAC = "rbac.authorization.k8s.io/v1"
ROLE = Kind(_RBAC, "Role", "roles")
ROLE_BINDING = Kind(_RBAC, "RoleBinding", "rolebindings")
CLUSTER_ROLE = Kind(_RBAC, "ClusterRole", "clusterroles", namespaced=False)
CLUSTER_ROLE_BINDING = Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False)
SELF_REVIEW = Kind(
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False
)


def _admission(version: str, name: str, plural: str) -> Kind:
    return Kind(f"admissionregistration.k8s.io/{version}", name, plural, namespaced=False)


VALIDATING_POLICY = _admission("v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
VALIDATING_BINDING = _admission(
    "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)
MUTATING_POLICY = _admission("v1beta1", "MutatingAdmissionPolicy", "mutatingadmissionpolicies")
MUTATING_BINDING = _admission(
    "v1beta1", "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"
)


def kind_of(manifest: Json) -> Kind:
    """One of the kinds above."""
    known = (value for value in globals().values() if isinstance(value, Kind))
    return next(kind for kind in known if kind.name == manifest["kind"])
