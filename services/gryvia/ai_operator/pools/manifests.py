"""What is made to ask a pool for nodes, and what a job's pods need in order to run on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from gryvia.ai_operator.pools.asks import own_record
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.scheduling.cluster import requests_of
from gryvia.scheduling.nodes import Node
from gryvia.schema import kinds, names
from gryvia.schema.gpu_offer import GpuOffer
from gryvia.schema.gpus import HAMI
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.pod_fields import REQUIRED
from gryvia.schema.pod_sets import SetDemand
from gryvia.schema.pools import PLACEHOLDER_PRIORITY, POOL_LABEL, Pool
from gryvia.schema.provisioning import (
    CLASS_ANNOTATION,
    CONSUME_ANNOTATION,
    PROVISIONING_REQUEST,
    Provisioning,
)
from gryvia.schema.summary import JobSummary

REQUEST_LABEL = "gryvia.io/request"
"""The name in the job's `status.provisioning`."""
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_NOBODY = 65534
_RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": _NOBODY,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def asking(
    job: JobSummary, record: Provisioning, pool: Pool, settings: OperatorSettings
) -> list[tuple[Kind, Json]]:
    """In the order of their creation."""
    sets = [
        (f"{record.name}-{index}", _stand_in(job, pod_set, record, pool, settings), pod_set.count)
        for index, pod_set in enumerate(_merged(job.demand.pod_sets))
    ]

    def made(kind: Kind, name: str, **fields: Json) -> tuple[Kind, Json]:
        return kind, kind.manifest(_metadata(job, name, record, pool), **fields)

    if pool.placeholders:
        return [
            made(kinds.BATCH_JOB, name, spec=_placeholders(pod, pods)) for name, pod, pods in sets
        ]
    spec = {
        "provisioningClassName": pool.provisioning_class_name,
        "parameters": pool.parameters_for(job.seconds_left),
        "podSets": [{"podTemplateRef": {"name": name}, "count": pods} for name, _, pods in sets],
    }
    templates = [made(kinds.POD_TEMPLATE, name, template=pod) for name, pod, _ in sets]
    return [*templates, made(PROVISIONING_REQUEST, record.name, spec=spec)]


def equip(template: Json, job: AIJob, nodes: Iterable[Node], pools: Sequence[Pool]) -> None:
    """For a template of the job's active attempt, whose pods go to these nodes."""
    annotations, record = template["metadata"]["annotations"], own_record(job)
    labels = [node.labels for node in nodes] if pools else []
    for pool in (pool for pool in pools if any(map(pool.has, labels))):
        # To empty a node that looks underused, an autoscaler would stop the whole gang.
        annotations.setdefault(_SAFE_TO_EVICT, "false")
        template["spec"].setdefault("tolerations", []).extend(_tolerations(pool))
        if record and record.pool == pool.name and pool.provisioning_class_name:
            annotations[CONSUME_ANNOTATION] = record.name
            annotations[CLASS_ANNOTATION] = pool.provisioning_class_name


def _merged(sets: Sequence[SetDemand]) -> list[SetDemand]:
    """A Master and its Workers mostly need the same, and some clouds take only one set."""
    counts: Counter[str] = Counter()
    samples = {}
    for pod_set in sets:
        key = pod_set.model_dump_json(exclude={"name", "count", "labels"})
        counts[key] += pod_set.count
        samples[key] = pod_set
    return [samples[key].model_copy(update={"count": count}) for key, count in counts.items()]


def _metadata(job: JobSummary, name: str, record: Provisioning, pool: Pool) -> Json:
    owner = {"apiVersion": kinds.API_VERSION, "kind": kinds.AI_JOB.name, "controller": True}
    return {
        "namespace": job.namespace,
        "name": name,
        "labels": {POOL_LABEL: pool.name, names.JOB_LABEL: job.name} | _marks(record),
        "ownerReferences": [owner | {"name": job.name, "uid": job.uid}],
    }


def _marks(record: Provisioning) -> dict[str, str]:
    """The admission policies guard these, so that no other pod can pass for a placeholder."""
    ties = {names.JOB_UID_LABEL: names.PLACEHOLDER, names.POD_SET_LABEL: names.PLACEHOLDER}
    return ties | {names.ATTEMPT_LABEL: "0", REQUEST_LABEL: record.name}


def _stand_in(
    job: JobSummary,
    pod_set: SetDemand,
    record: Provisioning,
    pool: Pool,
    settings: OperatorSettings,
) -> Json:
    """It schedules like the job's pods, without their commands, variables and volumes."""
    requests = requests_of(job.demand, pod_set, settings.rdma_resource)
    offer = GpuOffer.of(pool.sample_node(), settings.gpu_resources)
    amounts = _quantities(requests) | offer.limits(requests, pod_set.share)
    limits = {name: str(amount) for name, amount in amounts.items()}
    container = {
        "name": names.PLACEHOLDER,
        "image": settings.placeholder_image,
        "command": ["sh", "-c", "trap exit TERM; sleep 100000000 & wait"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": {"requests": limits, "limits": limits},
        "securityContext": _RESTRICTED,
    }
    pod = {
        "containers": [container],
        "nodeSelector": pod_set.node_selector | pool.node_selector,
        "tolerations": [each.to_json() for each in pod_set.tolerations] + _tolerations(pool),
        "affinity": _affinity(job, pod_set, record),
        "restartPolicy": "OnFailure",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
    }
    return {"metadata": {"labels": _marks(record)}, "spec": pod}


def _quantities(requests: Mapping[str, int]) -> dict[str, object]:
    return {
        name: f"{amount}m" if name == "cpu" else amount
        for name, amount in requests.items()
        if amount and name != "pods" and not HAMI.is_gpu(name)
    }


def _affinity(job: JobSummary, pod_set: SetDemand, record: Provisioning) -> Json:
    def among_themselves(key: str) -> Json:
        selector = {"matchLabels": {REQUEST_LABEL: record.name}}
        return {REQUIRED: [{"topologyKey": key, "labelSelector": selector}]}

    demand, affinity = job.demand, {}
    if pod_set.node_affinity:
        affinity["nodeAffinity"] = pod_set.node_affinity.to_json()
    if demand.topology and demand.topology.required:
        affinity["podAffinity"] = among_themselves(demand.topology.required)
    if pod_set.pod_anti_affinity and record.nodes == len(demand.ranks):
        affinity["podAntiAffinity"] = among_themselves(names.HOST_NAME_LABEL)
    return affinity


def _tolerations(pool: Pool) -> list[Json]:
    return [toleration.to_json() for toleration in pool.tolerations]


def _placeholders(template: Json, pods: int) -> Json:
    """As a batch Job, which replaces any that is evicted."""
    pod = template["spec"] | {"priorityClassName": PLACEHOLDER_PRIORITY}
    return {
        "parallelism": pods,
        "completions": pods,
        "backoffLimit": 2**31 - 1,
        "template": template | {"spec": pod},
    }
