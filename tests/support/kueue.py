"""Kueue's objects for tests, and a stand-in that does by hand what its controller would."""

from datetime import UTC, datetime
from pathlib import Path

import yaml

from benchmarks.real_kueue import CLUSTER_QUEUE, KINDS
from gryvia.access import kueue as access
from gryvia.schema import kinds, kueue, names
from gryvia.schema.provisioning import PROVISIONING_REQUEST
from tests.support.clusters import eventually

CRDS = Path(__file__).parents[3] / "shared/data/crds"
KUEUE_CRDS = CRDS / "kueue-v0.19.2"
REQUEST_CRD = CRDS / "autoscaling.x-k8s.io_provisioningrequests.yaml"
SWITCHED_ON = {"GRYVIA_KUEUE": "true"}


def grant_rights(cluster):
    """What the chart adds under `kueue.enabled`."""
    system = names.SYSTEM_NAMESPACE
    for manifest in (*access.common_manifests(system), access.served_binding(system, None)):
        cluster.api.apply(manifest)


def documents(*paths):
    return [each for path in paths for each in yaml.load_all(path.read_text(), yaml.CSafeLoader)]


def install_crds(api, crds):
    for crd in crds:
        api.apply(crd)
    for crd in crds:
        spec = crd["spec"]
        for version in (each["name"] for each in spec["versions"] if each["storage"]):
            path, plural = f"/apis/{spec['group']}/{version}", spec["names"]["plural"]
            eventually(lambda p=path, n=plural: n in [r["name"] for r in api.get(p)["resources"]])


def create(api, kind, manifest):
    """By its kind's own path, since discovery may prefer another version."""
    return api.request("POST", kind.path(manifest["metadata"].get("namespace")), manifest)


def add_local_queue(space, name="q", cluster_queue="gpus", of=KINDS):
    metadata = {"namespace": space.name, "name": name}
    queue = of.local_queue.manifest(metadata, spec={"clusterQueue": cluster_queue})
    return create(space.api, of.local_queue, queue)


def add_flavor(api, name, labels, of=KINDS):
    return create(api, of.flavor, of.flavor.manifest({"name": name}, spec={"nodeLabels": labels}))


def add_cluster_queue(api, name, gpus_by_flavor, **spec):
    """A job with a higher priority preempts."""
    flavors = [
        {"name": flavor, "resources": [{"name": names.GPU_RESOURCE, "nominalQuota": gpus}]}
        for flavor, gpus in gpus_by_flavor.items()
    ]
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": [names.GPU_RESOURCE], "flavors": flavors}],
        **spec,
    }
    return create(api, CLUSTER_QUEUE, CLUSTER_QUEUE.manifest({"name": name}, spec=spec))


def condition(name, holds, reason, message=""):
    since = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    fields = {"type": name, "status": str(holds), "reason": reason, "message": message}
    return fields | {"lastTransitionTime": since}


def answer_request(space, name, *, provisioned):
    """As GKE's autoscaler does."""
    outcome = "Provisioned" if provisioned else "ResourcePoolExhausted"
    status = {
        "conditions": [
            condition("Accepted", True, "SuccessfullyQueued"),
            condition("Provisioned", provisioned, outcome),
        ],
        "provisioningClassDetails": {
            "AcceleratorType": "nvidia-a100-80gb",
            "SelectedZone": "us-central1-a",
        },
    }
    patch = {"status": status}
    space.api.patch(PROVISIONING_REQUEST, name, patch, space.name, subresource="status")


def _owner(raw):
    metadata = raw["metadata"]
    owner = {"apiVersion": raw["apiVersion"], "kind": raw["kind"], "controller": True}
    return [owner | {"name": metadata["name"], "uid": metadata["uid"]}]


class StandIn:
    """Takes up the Job of this name once it is there, and gives it a Workload."""

    def __init__(self, space, name="train", of=KINDS):
        self._space, self._name, self._kind = space, name, of.workload
        self.job = job = eventually(lambda: space.get(kinds.BATCH_JOB, name))
        pods = {"name": "main", "count": job["spec"]["parallelism"]}
        spec = {
            "queueName": job["metadata"]["labels"][kueue.QUEUE_LABEL],
            "podSets": [pods | {"template": job["spec"]["template"]}],
        }
        metadata = {"namespace": space.name, "generateName": f"job-{name}-"}
        manifest = self._kind.manifest(metadata | {"ownerReferences": _owner(job)}, spec=spec)
        self.workload = create(space.api, self._kind, manifest)

    def keep_waiting(self, message):
        self._report(None, condition("QuotaReserved", False, "Pending", message))

    def ask_cloud(self):
        """Reserve quota and, as an admission check does, make a ProvisioningRequest."""
        self._report("gpus", condition("QuotaReserved", True, "QuotaReserved"))
        pods = {"count": self.job["spec"]["parallelism"], "podTemplateRef": {"name": "pods"}}
        spec = {"provisioningClassName": "queued-provisioning.gke.io", "podSets": [pods]}
        metadata = {"namespace": self._space.name, "name": f"{self._name}-check-1"}
        metadata["ownerReferences"] = _owner(self.workload)
        request = PROVISIONING_REQUEST.manifest(metadata, spec=spec)
        return create(self._space.api, PROVISIONING_REQUEST, request)["metadata"]["name"]

    def admit(self):
        holding = (condition(name, True, name) for name in ("QuotaReserved", "Admitted"))
        self._report("gpus", *holding)
        self._suspend(False)

    def evict(self, message):
        self._report(
            None,
            condition("Evicted", True, "Preempted", message),
            condition("QuotaReserved", False, "Pending", "insufficient unused quota"),
        )
        self._suspend(True)

    def _report(self, cluster_queue, *conditions):
        assignment = {"name": "main", "count": self.job["spec"]["parallelism"]}
        admission = cluster_queue and {
            "clusterQueue": cluster_queue,
            "podSetAssignments": [assignment],
        }
        patch = {"status": {"admission": admission, "conditions": conditions}}
        space, name = self._space, self.workload["metadata"]["name"]
        space.api.patch(self._kind, name, patch, space.name, subresource="status")

    def _suspend(self, suspend):
        patch = {"spec": {"suspend": suspend}}
        self._space.api.patch(kinds.BATCH_JOB, self._name, patch, self._space.name)
