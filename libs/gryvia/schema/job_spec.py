"""What a user asks for: the spec of a GryviaAIJob."""

import math
from itertools import takewhile
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gryvia.schema import gpu_types
from gryvia.schema import pod_fields as pod
from gryvia.schema.base import Bool, DnsLabel, DnsName, Input, Int, Labels, Path, Text, rule_error
from gryvia.schema.distributed import Distributed, GpuCount
from gryvia.schema.flow import MAX_ANCESTORS, MAX_PREDECESSORS, SweepMember
from gryvia.schema.gpus import MIG_PROFILE, gpu_count
from gryvia.schema.hardware_fields import GpuShare, Topology
from gryvia.schema.job_rules import SPEC_RULES
from gryvia.schema.kubeflow import Kubeflow
from gryvia.schema.names import MAIN_CONTAINER
from gryvia.schema.roles import MAX_ROLES, ROLE_RULES, Role, role_problems
from gryvia.schema.units import Duration, Quantity, parse_duration

Network = Literal["standard", "rdma", "sriov"]


class JobSpec(Input):
    """What to run. Once it is placed, only `priority`, `suspend` and `storageRetain` change."""

    type: Literal["training", "inference", "fine-tuning", "evaluation"]
    """`inference` runs as a StatefulSet until it is stopped; the others run to completion."""
    gpus: GpuCount
    """GPUs; 0 runs on CPUs only. For a distributed job, either the total or the number per pod."""
    image: str = Field(max_length=1024, pattern=r"^\S+$")
    """The container image."""
    gpu_type: Text | None = None
    """Such as `A100-80G`, in any spelling. `A100` accepts every size; `any` every type."""
    gpu_types: list[Annotated[Text, Field(min_length=1)]] = Field(
        default_factory=list, max_length=16
    )
    """In place of `gpuType`: the job takes the cheapest of these that has room."""
    gpu_share: GpuShare | None = None
    mig_profile: str | None = Field(None, max_length=32, pattern=MIG_PROFILE)
    """Such as `1g.10gb`. Each of the job's GPUs is then a MIG slice of this profile."""
    topology: Topology | None = None
    model: Text | None = None
    """The model's name, shown by `kubectl get -o wide` and put on the pods as an annotation."""
    network: Network = "standard"
    """`rdma` and `sriov` need nodes labelled `gryvia.io/rdma` or `gryvia.io/sriov`."""
    distributed: Distributed | None = None
    roles: list[Role] = Field(default_factory=list, min_length=1, max_length=MAX_ROLES)
    """Pods that differ, as one gang. `gpus` is then their total, and `image` their default."""
    kubeflow: Kubeflow | None = None

    command: list[pod.Word] = Field(default_factory=list, max_length=256)
    """Replaces the image's entry point. `$(VAR)` is expanded; `$VAR` is not."""
    args: list[pod.Word] = Field(default_factory=list, max_length=1024)
    """The command's arguments."""
    env: list[pod.EnvVar] = Field(default_factory=list, max_length=512)
    """Environment variables. They can refer to the ones that Gryvia sets, and replace them."""
    working_dir: Path | None = None
    """Where the command starts."""
    workdir_from: pod.Reference | None = None
    """A ConfigMap from `gryvia submit --workdir`. Each pod unpacks it at `/workdir`."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """As in Kubernetes."""
    image_pull_secrets: list[pod.Reference] = Field(default_factory=list, max_length=16)
    """As in Kubernetes."""
    service_account_name: DnsName | None = None
    """As in Kubernetes."""
    security_context: pod.SecurityContext | None = None
    pod_annotations: dict[str, pod.Word] = Field(default_factory=dict, max_length=64)
    """Annotations for every pod."""
    resources: pod.Resources | None = None
    """CPU, memory and other resources of each pod. Gryvia adds the GPUs."""
    ports: list[pod.Port] = Field(default_factory=list, max_length=16)
    """Ports served behind a Service named after the job. The first is `status.endpoint`."""
    readiness_probe: pod.Probe | None = None
    """When a pod counts as ready. For inference with ports, by default when the first is open."""
    headless_service: Bool = True
    """Whether pods get DNS names through the Service `<job>-headless`."""

    storage: DnsName | None = None
    """A StorageClass. The job gets the claim `<job>-data` at `/data`, kept until it is deleted."""
    storage_request: Quantity = "100Gi"
    """The size of that claim."""
    storage_access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """By default `ReadWriteMany` for several pods, and `ReadWriteOnce` for one."""
    storage_retain: Bool = False
    """Keeps the claim for good when the job is deleted. Setting it back does not undo that."""
    storage_claim: DnsName | None = None
    """An existing claim to mount at `/data`, in place of a new one. `gryvia rerun` sets it."""
    resume_from: list[DnsLabel] = Field(default_factory=list, max_length=MAX_ANCESTORS)
    """Other jobs' checkpoint folders, to resume from until it has a commit of its own."""
    volumes: list[pod.Volume] = Field(default_factory=list, max_length=64)
    """As in Kubernetes."""
    volume_mounts: list[pod.VolumeMount] = Field(default_factory=list, max_length=64)
    """As in Kubernetes."""

    node_selector: Labels = Field(default_factory=dict)
    """Labels that a node must have."""
    tolerations: list[pod.Toleration] = Field(default_factory=list, max_length=32)
    """As in Kubernetes. A job with GPUs also tolerates the taint `nvidia.com/gpu`."""
    affinity: pod.Affinity | None = None
    """As in Kubernetes, less `namespaceSelector` and `matchLabelKeys`."""

    colony: DnsLabel | None = None
    """A GryviaColony. The job runs in that cluster, by its quotas and at its prices."""
    after: list[DnsLabel] = Field(default_factory=list, max_length=MAX_PREDECESSORS)
    """Jobs of this namespace that must succeed first. If one does not, this job is cancelled."""
    sweep: SweepMember | None = None
    priority: Int = Field(0, ge=0, le=100)
    """Higher starts first, and preempts lower-priority jobs of the same team."""
    queue_name: Annotated[DnsName, Field(max_length=63)] | None = None
    """A LocalQueue of Kueue, which then decides when the job runs. It needs `kueue.enabled`."""
    priority_class_name: DnsName | None = None
    """The pods' PriorityClass, for Kubernetes. Among jobs, only `priority` counts."""
    succeeds_when: Literal["all", "rank0", "any"] = "all"
    """Which ranks must exit with 0. The others are then stopped, as `cleanPodPolicy` says."""
    clean_pod_policy: Literal["None", "Running", "All"] = "None"
    """When the job ends, its other ranks get 30 s to finish after a success (`None`), or are
    stopped at once (`Running`). `All` also deletes the finished pods."""
    ttl_seconds_after_finished: Int | None = Field(None, ge=0, le=2**31 - 1)
    """Deletes the job, as `gryvia delete` does, this long after it has finished."""
    retry_limit: Int = Field(0, ge=0, le=1000)
    """How many failures are retried. Preemption and infrastructure faults do not count."""
    timeout: Duration | None = None
    """The limit on run time over all attempts, such as `90m` or `1d12h`. Waiting does not count."""
    workload_kind: Literal["job", "statefulset"] | None = None
    """By default `statefulset` for inference, and `job` otherwise."""
    suspend: Bool = False
    """Stops the pods and gives back GPUs and quota, until it is false again."""

    rules = (*SPEC_RULES, *ROLE_RULES)

    @model_validator(mode="after")
    def _check_mounts_have_volumes(self) -> Self:
        volumes = {volume.name for volume in self.volumes}
        for mount in self.volume_mounts:
            if mount.name not in volumes:
                problem = f'no volume is named "{mount.name}"; add it to spec.volumes'
                raise rule_error("volumeMounts", problem)
        return self

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        for field, problem in role_problems(self):
            raise rule_error(field, problem)
        return self

    @property
    def gang(self) -> Distributed | None:
        if self.distributed and self.distributed.enabled:
            return self.distributed
        return Distributed(enabled=True) if self.roles else None

    @property
    def pods(self) -> int:
        if self.roles:
            return sum(role.replicas for role in self.roles)
        return self.gang.nodes if self.gang else 1

    @property
    def min_pods(self) -> int | None:
        """The fewest that an elastic job restarts with."""
        if self.gang and self.gang.elastic:
            return self.gang.elastic.min_nodes
        policy = self.kubeflow.elastic_policy if self.kubeflow else None
        return min(policy.bounds[0], self.pods) if policy and policy.bounds else None

    @property
    def gpus_per_pod(self) -> int:
        """With roles, the most that one has."""
        if self.roles:
            return math.ceil(max(role.gpus for role in self.roles))
        per_pod = self.gang.gpus_per_node if self.gang else None
        return self.gpus if per_pod is None else per_pod

    @property
    def total_gpus(self) -> int:
        if self.roles:
            return math.ceil(gpu_count(sum(role.replicas * role.gpus for role in self.roles)))
        return self.pods * self.gpus_per_pod

    @property
    def access_mode(self) -> str:
        return self.storage_access_mode or ("ReadWriteMany" if self.pods > 1 else "ReadWriteOnce")

    @property
    def all_volumes(self) -> list[pod.Volume]:
        return [*self.volumes, *(it for role in self.roles for it in role.template.spec.volumes)]

    @property
    def wanted_types(self) -> list[str]:
        """Empty if any GPU type will do."""
        named = [self.gpu_type] if self.gpu_type else self.gpu_types
        return [] if any(map(gpu_types.is_any, named)) else named

    @property
    def is_stateful(self) -> bool:
        default = "statefulset" if self.type == "inference" else "job"
        return (self.workload_kind or default) == "statefulset"

    @property
    def serves(self) -> bool:
        """Whether it is Running only while a replica is ready."""
        return self.is_stateful or (self.type == "inference" and bool(self.ports))

    @property
    def restarts_whole(self) -> bool:
        """Whether one failed pod ends the attempt. Otherwise Kubernetes replaces that pod."""
        gang = self.gang if self.roles or self.pods > 1 else None
        return gang is not None and gang.restart == "gang" and not self.is_stateful

    @property
    def timeout_seconds(self) -> int | None:
        return parse_duration(self.timeout) if self.timeout else None

    def role_of(self, rank: int) -> Role | None:
        for role in self.roles:
            if (rank := rank - role.replicas) < 0:
                return role
        return None

    def rank_of(self, pod_set: str, index: int) -> int:
        before = takewhile(lambda role: role.name != pod_set, self.roles)
        return sum(role.replicas for role in before) + index

    def container_of(self, rank: int) -> str:
        """The trainer's, whose log is the rank's."""
        role = self.role_of(rank)
        return role.template.spec.containers[0].name if role else MAIN_CONTAINER

    def mounts(self, path: str) -> bool:
        return any(mount.mount_path.rstrip("/") == path for mount in self.volume_mounts)
