"""A job as a list of pod sets, and the demand that they make on a cluster.

Placement, accounting and workloads see only these, never the job's own pod fields.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from pydantic import Field

from gryvia.schema import gpu_types, kubeflow, kueue, names, workdir
from gryvia.schema.base import Record
from gryvia.schema.gpus import HAMI, MIG_PREFIX, Share, charged, gpu_count
from gryvia.schema.hardware_fields import Topology
from gryvia.schema.job import AIJob
from gryvia.schema.job_rules import RESERVED_VOLUME_PREFIX
from gryvia.schema.job_spec import JobSpec, Network
from gryvia.schema.kinds import Json
from gryvia.schema.pod_fields import POD_LEVEL_SECURITY, NodeAffinity, PodAffinity, Toleration
from gryvia.schema.requests import device_requests, pod_requests
from gryvia.schema.role_pods import role_template

MAIN_SET = "main"
_DATA_VOLUME = f"{RESERVED_VOLUME_PREFIX}data"
_CONTAINER_FIELDS = (
    "image",
    "command",
    "args",
    "env",
    "workingDir",
    "imagePullPolicy",
    "resources",
    "ports",
    "readinessProbe",
    "volumeMounts",
    "securityContext",
)
_POD_FIELDS = (
    "volumes",
    "nodeSelector",
    "tolerations",
    "affinity",
    "imagePullSecrets",
    "serviceAccountName",
    "priorityClassName",
)


@dataclass(frozen=True)
class PodSet:
    """Identical pods. Ranks count through a job's sets in order."""

    name: str
    count: int
    template: Json
    labels: dict[str, str] = field(default_factory=dict)
    """Those of its template that are not the job's own."""


def pod_sets(job: AIJob, pods: int | None = None) -> list[PodSet]:
    """Fresh templates that hold what the user asked for, before anything about an attempt.

    `pods` is for an elastic job that runs with fewer than its spec names.
    """
    spec, common = job.spec, _common_template(job)
    size = pods or spec.pods
    sets = _role_sets(job, common, size) if spec.roles else [PodSet(MAIN_SET, size, common)]
    if spec.workdir_from:
        for pod_set in sets:
            workdir.unpack_into(pod_set.template["spec"], spec.workdir_from.name)
    return sets


def _role_sets(job: AIJob, common: Json, pods: int) -> list[PodSet]:
    spec, sets = job.spec, []
    counts = _cut((role.replicas for role in spec.roles), pods)
    for role, count in zip(spec.roles, counts, strict=False):
        template = role_template(common, role)
        labels = template["metadata"]["labels"] = _unqueued(template["metadata"]["labels"])
        labels |= kubeflow.role_labels(job.name, role.name) if spec.kubeflow else {}
        own = {key: text for key, text in labels.items() if job.metadata.labels.get(key) != text}
        sets.append(PodSet(role.name, count, template, own))
    return sets


def _cut(counts: Iterable[int], pods: int) -> Iterator[int]:
    """The sets' sizes when only the first ranks run. A set that is left without any is left out."""
    for count in counts:
        if pods > 0:
            yield min(count, pods)
        pods -= count


def _common_template(job: AIJob) -> Json:
    spec, fields = job.spec, job.spec.to_json()
    container: Json = {"name": names.MAIN_CONTAINER} | pick(fields, _CONTAINER_FIELDS)
    pod: Json = {"containers": [container]} | pick(fields, _POD_FIELDS)

    security = container.get("securityContext", {})
    if pod_security := {key: security.pop(key) for key in POD_LEVEL_SECURITY if key in security}:
        pod["securityContext"] = pod_security
    if spec.gpus_per_pod and not spec.roles:
        limits = container.setdefault("resources", {}).setdefault("limits", {})
        limits |= {name: str(amount) for name, amount in _gpu_limits(spec).items()}
        pod.setdefault("tolerations", []).append(dict(names.GPU_TOLERATION))
    if job.data_claim:
        claim = {"persistentVolumeClaim": {"claimName": job.data_claim}}
        add_volume(pod, _DATA_VOLUME, names.DATA_PATH, claim)
    if spec.serves and spec.ports and spec.ports[0].protocol == "TCP":
        probe = {"tcpSocket": {"port": spec.ports[0].container_port}, "periodSeconds": 2}
        container.setdefault("readinessProbe", probe)

    annotations = spec.pod_annotations | (
        {names.MODEL_ANNOTATION: spec.model} if spec.model else {}
    )
    labels = {key: text for key, text in job.metadata.labels.items() if key not in names.POD_TIES}
    return {"metadata": {"labels": _unqueued(labels), "annotations": annotations}, "spec": pod}


def _unqueued(labels: dict[str, str]) -> dict[str, str]:
    """On a pod, Kueue's labels would have Kueue hold that pod by itself."""
    return {key: text for key, text in labels.items() if key not in kueue.LABELS}


def _gpu_limits(spec: JobSpec) -> dict[str, int]:
    """Under the usual names. A node may have others, which the attempt's pods then get."""
    resource = MIG_PREFIX + spec.mig_profile if spec.mig_profile else names.GPU_RESOURCE
    share = HAMI.describing(spec.gpu_share.share) if spec.gpu_share else {}
    return {resource: spec.gpus_per_pod} | share


def add_volume(pod: Json, name: str, path: str, source: Json) -> None:
    """Mount a volume in the pod's first container."""
    pod.setdefault("volumes", []).append({"name": name, **source})
    pod["containers"][0].setdefault("volumeMounts", []).append({"name": name, "mountPath": path})


def pick(fields: Json, keys: tuple[str, ...]) -> Json:
    return {key: fields[key] for key in keys if key in fields}


class SetDemand(Record):
    """What each pod of one set needs. It holds no command and no environment."""

    name: str = MAIN_SET
    count: int
    requests: dict[str, int]
    """By resource name: CPU in thousandths, everything else in whole units. Cards are
    `nvidia.com/gpu` and slices `nvidia.com/mig-<profile>`, whatever a node calls them."""
    share: Share | None = None
    """How much it takes of each card, if not all."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Those of its pods, besides the job's."""
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None
    claims: list[str] = Field(default_factory=list)
    """The PersistentVolumeClaims that it mounts."""

    @classmethod
    def of(cls, pod_set: PodSet) -> Self:
        pod = pod_set.template["spec"]
        affinity = pod.get("affinity", {})
        claims = (volume.get("persistentVolumeClaim") for volume in pod.get("volumes", []))
        requests, share = HAMI.read(pod_requests(pod), device_requests(pod))
        return cls(
            name=pod_set.name,
            count=pod_set.count,
            requests=requests,
            share=share,
            labels=pod_set.labels,
            node_selector=pod.get("nodeSelector", {}),
            tolerations=pod.get("tolerations", []),
            node_affinity=affinity.get("nodeAffinity"),
            pod_affinity=affinity.get("podAffinity"),
            pod_anti_affinity=affinity.get("podAntiAffinity"),
            claims=[claim["claimName"] for claim in claims if claim],
        )

    @property
    def cards(self) -> int:
        """Those that each pod has all or a share of. MIG slices are not among them."""
        return self.requests.get(names.GPU_RESOURCE, 0)

    @property
    def gpus(self) -> float:
        """What each pod is charged, while the type is not known."""
        return self.gpus_on(None)

    def gpus_on(self, gpu_type: str | None) -> float:
        """A slice, or so many MiB, is a larger part of a smaller card."""
        return charged(self.requests, self.share, gpu_type)


class Demand(Record):
    """All that is needed to admit and place a job."""

    pod_sets: list[SetDemand]
    gpu_types: list[str] = Field(default_factory=list)
    """Empty if any type will do."""
    topology: Topology | None = None
    network: Network = "standard"
    storage_class: str | None = None
    """Of the claim that Gryvia creates for the job, which need not exist yet."""
    time_limit_seconds: int | None = None
    min_pods: int | None = None
    """The fewest pods that an elastic job restarts with."""

    @classmethod
    def of(cls, job: AIJob) -> Self:
        spec = job.spec
        return cls(
            pod_sets=[SetDemand.of(pod_set) for pod_set in pod_sets(job)],
            gpu_types=spec.wanted_types,
            topology=spec.topology,
            network=spec.network,
            storage_class=None if spec.storage_claim else spec.storage,
            time_limit_seconds=spec.timeout_seconds,
            min_pods=spec.min_pods,
        )

    def sized(self, pods: int) -> "Demand":
        """An elastic job's demand at this size."""
        cut = zip(self.pod_sets, _cut((each.count for each in self.pod_sets), pods), strict=False)
        sets = [pod_set.model_copy(update={"count": count}) for pod_set, count in cut]
        return self.model_copy(update={"pod_sets": sets, "min_pods": None})

    def __copy__(self) -> Self:
        """Without what is cached, since `model_copy` goes on to change it."""
        copy = super().__copy__()
        for cached in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[cached]
        return copy

    @property
    def gpu_type(self) -> str | None:
        """The type that it asks for, if that is just one."""
        return self.gpu_types[0] if len(self.gpu_types) == 1 else None

    def accepts(self, gpu_type: str | None) -> bool:
        wanted = self.gpu_types
        return not wanted or any(gpu_types.matches(each, gpu_type) for each in wanted)

    @cached_property
    def gpus(self) -> float:
        """What it is charged: the least, where that depends on the type that it gets."""
        return min(map(self.gpus_on, self.gpu_types)) if self.gpu_types else self.gpus_on(None)

    def gpus_on(self, gpu_type: str | None) -> float:
        return gpu_count(sum(each.count * each.gpus_on(gpu_type) for each in self.pod_sets))

    def gpus_of(self, pods: int, gpu_type: str | None = None) -> float:
        """Those of an attempt with this many pods."""
        gpus, gpu_type = 0.0, gpu_type or self.gpu_type
        for pod_set in self.pod_sets:
            gpus += min(pods, pod_set.count) * pod_set.gpus_on(gpu_type)
            pods = max(0, pods - pod_set.count)
        return gpu_count(gpus)

    @cached_property
    def has_claims(self) -> bool:
        return any(each.claims for each in self.pod_sets)

    @cached_property
    def minds_neighbours(self) -> bool:
        return any(each.pod_affinity or each.pod_anti_affinity for each in self.pod_sets)

    @property
    def ranks(self) -> list[SetDemand]:
        """The set of each rank."""
        return [pod_set for pod_set in self.pod_sets for _ in range(pod_set.count)]

    @property
    def ranks_by_set(self) -> dict[str, range]:
        ranks, first = {}, 0
        for pod_set in self.pod_sets:
            ranks[pod_set.name] = range(first, first + pod_set.count)
            first += pod_set.count
        return ranks

    @cached_property
    def shape(self) -> str:
        """Equal for demands that fit in the same places."""
        return self.model_dump_json(exclude={"time_limit_seconds"})
