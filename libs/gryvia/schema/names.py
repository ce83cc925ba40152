"""Labels, annotations, services, and the names of the objects made for a job."""

import re
from enum import StrEnum

GPU_RESOURCE = "nvidia.com/gpu"
GPU_TOLERATION = {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}
SYSTEM_NAMESPACE = "gryvia-system"
NODE_LEASE_NAMESPACE = "kube-node-lease"
FINALIZER = "gryvia.io/release"
PLACEMENT_GATE = "gryvia.io/placement"
MAIN_CONTAINER = "main"
DATA_PATH = "/data"
JOB_ADAPTER = "job-adapter"
BUS_EXTENSION = "gryvia.io/bus"  # of a kubeconfig's context
SUBSCRIPTIONS = "gryvia-subscriptions"
COST_HISTORY = "gryvia-cost-history"
GUARD_SERVICE = "gryvia-checkpoint-guard"
GUARD_AUDIENCE = "gryvia.io/checkpoint-guard"
TRAINER_PORT = 8081
PRODUCT_LABELS = {"app.kubernetes.io/name": "gryvia"}
NOT_SERVED = (
    "Gryvia does not serve this namespace; choose another, or ask an administrator to add it to"
    " the installation's `namespaces`"
)
DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

# On nodes.
HOST_NAME_LABEL = "kubernetes.io/hostname"
GPU_TYPE_LABEL = "gryvia.io/gpu"
RDMA_LABEL = "gryvia.io/rdma"
SRIOV_LABEL = "gryvia.io/sriov"
NETWORK_LABELS = {"rdma": RDMA_LABEL, "sriov": SRIOV_LABEL}
GPU_COUNT_LABEL = "gryvia.io/gpu-count"
GPU_MEMORY_LABEL = "gryvia.io/gpu-memory"
INTERCONNECT_LABEL = "gryvia.io/interconnect"
REGISTERED_LABEL = "gryvia.io/registered"
REPLACED_LABELS_ANNOTATION = "gryvia.io/replaced-labels"
FAULTS_ANNOTATION = "gryvia.io/faults"
MAINTENANCE_ANNOTATION = "gryvia.io/maintenance-at"

# On jobs.
PROJECT_LABEL = "project"
SWEEP_LABEL = "gryvia.io/sweep"
TEMPLATE_LABEL = "gryvia.io/template"
RERUN_ANNOTATION = "gryvia.io/rerun-of"
CANCEL_ANNOTATION = "gryvia.io/cancel"
PAUSE_STALL_ANNOTATION = "gryvia.io/pause-stall-restarts"
SUBMIT_KEY_ANNOTATION = "gryvia.io/submit-key"
SUBMITTER_ANNOTATION = "gryvia.io/submitter"
SUBMITTER_VERIFIED_ANNOTATION = "gryvia.io/submitter-verified"
SUBMITTER_ANNOTATIONS = (SUBMITTER_ANNOTATION, SUBMITTER_VERIFIED_ANNOTATION)

# On what is made for a job.
JOB_LABEL = "gryvia.io/job"
JOB_UID_LABEL = "gryvia.io/job-uid"
ATTEMPT_LABEL = "gryvia.io/attempt"
POD_SET_LABEL = "gryvia.io/pod-set"
RANK_ANNOTATION = "gryvia.io/rank"
MODEL_ANNOTATION = "gryvia.io/model"
FORMAT_ANNOTATION = "gryvia.io/format-version"
SAVED_LOGS_FORMAT = "1"
PLACEHOLDER = "placeholder"
"""In place of a job's uid, on a pod that is neither room used nor cost. No user sets that label."""

# Set by Kubernetes on the pods of an Indexed Job and of a StatefulSet.
JOB_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
STATEFUL_INDEX_LABEL = "apps.kubernetes.io/pod-index"

POD_TIES = (
    JOB_LABEL,
    JOB_UID_LABEL,
    ATTEMPT_LABEL,
    POD_SET_LABEL,
    JOB_INDEX_KEY,
    STATEFUL_INDEX_LABEL,
    # Without these, a pod's controller lets go of it and starts another.
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
)
"""The labels by which a pod is known as a rank of an attempt, and charged. No user sets them."""


class Service(StrEnum):
    """Each name is also that service's field manager, lease and durable consumer."""

    AI_OPERATOR = "ai-operator"
    QUOTA_OPERATOR = "quota-operator"
    PRIORITY_CONTROLLER = "priority-controller"
    CHECKPOINT_GUARD = "checkpoint-guard"
    COST_METER = "cost-meter"


def headless_service(job: str) -> str:
    return f"{job}-headless"


def stateful_set(job: str, attempt: int | None = None) -> str:
    """With an attempt, the name for when a lost pod holds the usual one. It is no longer."""
    return f"{job}-run{attempt % 100_000}" if attempt else f"{job}-training"


def role_job(job: str, role: str) -> str:
    return f"{job}-{role}"


def data_claim(job: str) -> str:
    return f"{job}-data"


def is_data_claim(claim: str) -> bool:
    """Whether it may have been made for a job."""
    return claim.endswith(data_claim(""))


def checkpoint_folder(job: str, uid: str) -> str:
    """As `gryvia.checkpoint` names it."""
    return f"{job}-{uid[:8]}"


def saved_logs(job: str, attempt: int) -> str:
    """The ConfigMap that keeps each rank's log tail after the attempt's pods are gone."""
    return f"{job}-logs-{attempt}"


def saved_log_key(rank: int) -> str:
    return f"rank-{rank}"


def usage_record(job: str, uid: str, attempt: int) -> str:
    return f"{job}-{uid[:8]}-{attempt}"


def moved_usage_record(namespace: str, name: str) -> str:
    """What a namespace's record is called in the system namespace."""
    return f"{namespace}.{name}"
