"""The Kubernetes objects of one attempt, as a pure function of the job."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gryvia.ai_operator.lifecycle.losses import patience_for
from gryvia.ai_operator.pools import manifests as pools
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.workload import gpu_limits, guarding, launchers, ranks
from gryvia.ai_operator.workload.pinning import pin_template
from gryvia.scheduling.nodes import Node
from gryvia.schema import kinds, names
from gryvia.schema.attempt import Attempt
from gryvia.schema.checkpoint import CheckpointSlice
from gryvia.schema.gpu_offer import GpuOffer
from gryvia.schema.gpus import devices_in
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.pod import Pod
from gryvia.schema.pod_sets import PodSet, SetDemand, pod_sets

# The operator ends a job on time, saving its logs first. The Job's deadline is for when it cannot.
DEADLINE_MARGIN_SECONDS = 30
# Kubernetes evicts the pods of an unreachable node after this long, unless they say otherwise.
_UNREACHABLE, _DEFAULT_TOLERATION_SECONDS = "node.kubernetes.io/unreachable", 300


def owned_by(job: AIJob, name: str, labels: dict[str, str] | None = None) -> Json:
    """Metadata for an object that goes when the job does."""
    owner = {
        "apiVersion": kinds.API_VERSION,
        "kind": kinds.AI_JOB.name,
        "name": job.name,
        "uid": job.uid,
        "controller": True,
    }
    return {
        "namespace": job.namespace,
        "name": name,
        "labels": {names.JOB_LABEL: job.name, names.JOB_UID_LABEL: job.uid} | (labels or {}),
        "ownerReferences": [owner],
    }


def workload_kind(job: AIJob) -> Kind:
    return kinds.STATEFUL_SET if job.spec.is_stateful else kinds.BATCH_JOB


def workload_name(job: AIJob, attempt: Attempt, pod_set: str) -> str:
    base = names.role_job(job.name, pod_set) if job.spec.roles else job.name
    if not job.spec.is_stateful:
        return base
    return names.stateful_set(base, attempt.number if attempt.renamed else None)


def host_services(job: AIJob, sets: Iterable[PodSet]) -> Iterator[tuple[str, str, int]]:
    """Kubeflow gives each pod a Service of its host's name. Each with its pod's set and index."""
    for pod_set in sets if job.spec.kubeflow else ():
        for index in range(pod_set.count):
            yield f"{names.role_job(job.name, pod_set.name)}-{index}", pod_set.name, index


def name_is_taken(job: AIJob, pods: Iterable[Pod]) -> bool:
    """A StatefulSet's pods have fixed names, and one on a dead node keeps its own for ever."""
    usual = job.namespace, names.stateful_set(job.name)
    return job.spec.is_stateful and any(
        (pod.namespace, pod.name.rpartition("-")[0]) == usual and not pod.is_finished
        for pod in pods
    )


@dataclass(frozen=True)
class Blueprint:
    job: AIJob
    attempt: Attempt
    guard: CheckpointSlice | None
    settings: OperatorSettings
    nodes: Mapping[str, Node] = field(default_factory=dict)

    def objects(self) -> list[tuple[Kind, Json]]:
        """In the order of their creation: pods come last, when what they need is there."""
        spec = self.job.spec
        objects = []
        if spec.storage and not spec.storage_claim:
            objects.append((kinds.VOLUME_CLAIM, self._claim()))
        if spec.headless_service:
            objects.append((kinds.SERVICE, self._headless(names.headless_service(self.job.name))))
        for name, of_set, index in host_services(self.job, self._sets):
            one_pod = {names.POD_SET_LABEL: of_set, names.JOB_INDEX_KEY: str(index)}
            objects.append((kinds.SERVICE, self._headless(name, one_pod)))
        if spec.ports:
            objects.append((kinds.SERVICE, self._endpoint_service()))
        first = 0
        for pod_set in self._sets:
            template = self._template(pod_set, self.attempt.nodes[first : first + pod_set.count])
            build = self._stateful_set if spec.is_stateful else self._batch_job
            objects.append((workload_kind(self.job), build(pod_set, template)))
            first += pod_set.count
        return objects

    @cached_property
    def _sets(self) -> list[PodSet]:
        return pod_sets(self.job, len(self.attempt.nodes))

    @property
    def _selector(self) -> dict[str, str]:
        """With the attempt, so that a pod which lingers from an earlier one is never reached."""
        return {names.JOB_UID_LABEL: self.job.uid, names.ATTEMPT_LABEL: str(self.attempt.number)}

    def _claim(self) -> Json:
        job, spec = self.job, self.job.spec
        metadata = owned_by(job, names.data_claim(job.name))
        if spec.storage_retain:
            del metadata["ownerReferences"]
        claim = {
            "storageClassName": spec.storage,
            "accessModes": [spec.access_mode],
            "resources": {"requests": {"storage": spec.storage_request}},
        }
        return kinds.VOLUME_CLAIM.manifest(metadata, spec=claim)

    def _headless(self, name: str, among: dict[str, str] | None = None) -> Json:
        # Ranks must find each other before they are ready.
        spec = {"clusterIP": "None", "publishNotReadyAddresses": True}
        return self._service(name, spec, among)

    def _endpoint_service(self) -> Json:
        ports = [
            {
                "name": port.name or f"{port.protocol.lower()}-{port.container_port}",
                "port": port.container_port,
                "protocol": port.protocol,
            }
            for port in self.job.spec.ports
        ]
        return self._service(self.job.name, {"ports": ports})

    def _service(self, name: str, spec: Json, among: dict[str, str] | None = None) -> Json:
        metadata = owned_by(self.job, name, self._selector)
        selector = self._selector | (among or {})
        return kinds.SERVICE.manifest(metadata, spec=spec | {"selector": selector})

    def _batch_job(self, pod_set: PodSet, template: Json) -> Json:
        job, status = self.job, self.job.status
        template["spec"]["restartPolicy"] = "Never"
        if job.spec.headless_service:
            template["spec"]["subdomain"] = names.headless_service(job.name)
        disrupted = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}
        spec: Json = {
            "completionMode": "Indexed",
            "completions": pod_set.count,
            "parallelism": pod_set.count,
            "podFailurePolicy": {"rules": [disrupted]},  # a pinned pod cannot go elsewhere
            "template": template,
        }
        if job.spec.restarts_whole:
            # No rank is retried alone, and the others stay until their logs are saved.
            spec["backoffLimitPerIndex"] = 0
        else:
            spec["backoffLimit"] = job.spec.retry_limit - (status.retries - self.attempt.retries)
        if limit := job.spec.timeout_seconds:
            left = max(0, math.ceil(limit - status.run_seconds))
            spec["activeDeadlineSeconds"] = left + DEADLINE_MARGIN_SECONDS
        return kinds.BATCH_JOB.manifest(self._workload_metadata(pod_set), spec=spec)

    def _stateful_set(self, pod_set: PodSet, template: Json) -> Json:
        spec = {
            "replicas": pod_set.count,
            "serviceName": names.headless_service(self.job.name),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": self._selector | {names.POD_SET_LABEL: pod_set.name}},
            "template": template,
        }
        return kinds.STATEFUL_SET.manifest(self._workload_metadata(pod_set), spec=spec)

    def _workload_metadata(self, pod_set: PodSet) -> Json:
        labels = self._selector | {names.POD_SET_LABEL: pod_set.name}
        return owned_by(self.job, workload_name(self.job, self.attempt, pod_set.name), labels)

    def _template(self, pod_set: PodSet, nodes: list[str]) -> Json:
        template, spec, processes = pod_set.template, self.job.spec, self._processes[pod_set.name]
        pod, container = template["spec"], template["spec"]["containers"][0]
        identity = {names.JOB_LABEL: self.job.name, names.POD_SET_LABEL: pod_set.name}
        template["metadata"]["labels"] |= identity | self._selector
        pod["terminationGracePeriodSeconds"] = self.attempt.grace_seconds
        # Otherwise a job named `vllm` would put VLLM_PORT=tcp://... into its own environment.
        pod.setdefault("enableServiceLinks", False)
        pin_template(pod, spec, nodes)
        gpu_limits.translate(template, self._offer_of(nodes))
        known = (self.nodes[name] for name in nodes if name in self.nodes)
        pools.equip(template, self.job, known, self.settings.pools)
        self._outwait_eviction(pod)
        self._set_environment(pod, processes)
        if spec.gang:
            launchers.equip(template, spec.gang, self._hosts)
        if self.guard:
            guarding.equip(pod)
        if spec.network == "rdma":
            self._grant_rdma(container)
        return template

    def _offer_of(self, nodes: list[str]) -> GpuOffer:
        """Placement keeps a set to nodes that are asked alike."""
        offers = (self.nodes[name].offer for name in nodes if name in self.nodes)
        return next(offers, GpuOffer(resources=self.settings.gpu_resources))

    @cached_property
    def _processes(self) -> dict[str, int]:
        """By set: one in each pod for each of its cards and slices."""
        demands = map(SetDemand.of, pod_sets(self.job))
        return {it.name: max(1, devices_in(it.requests)) for it in demands}

    @cached_property
    def _hosts(self) -> list[launchers.Host]:
        job = self.job
        zone = f"{job.namespace}.svc.{self.settings.cluster_domain}"
        domain = f"{names.headless_service(job.name)}.{zone}"
        return [
            launchers.Host(
                f"{workload_name(job, self.attempt, pod_set.name)}-{index}.{domain}",
                self._processes[pod_set.name],
            )
            for pod_set in self._sets
            for index in range(pod_set.count)
        ]

    def _set_environment(self, pod: Json, processes: int) -> None:
        """A value can refer only to earlier ones, so the job's own go in the middle, and win."""
        job, spec = self.job, self.job.spec
        about = {"GRYVIA_JOB": job.name, "GRYVIA_ATTEMPT": str(self.attempt.number)}
        if spec.sweep:
            about |= spec.sweep.variables
        if self.guard:
            about |= guarding.variables(job, pod, self.guard, self.settings)
        before, after = launchers.variables(about), []
        if spec.kubeflow:
            before += ranks.kubeflow_environment(job, spec.kubeflow, len(self._hosts))
        elif spec.gang:
            before += launchers.world_variables(spec, spec.gang, self._hosts, processes)
            after = launchers.framework_variables(spec.gang, self._hosts)
        for container in (*pod.get("initContainers", []), *pod["containers"]):
            own = container.get("env", [])
            taken = {variable["name"] for variable in own}
            first, last = ([v for v in ours if v["name"] not in taken] for ours in (before, after))
            container["env"] = first + own + last

    def _outwait_eviction(self, pod: Json) -> None:
        seconds = math.ceil(patience_for(self.guard, self.settings).total_seconds())
        has_own = any(each.get("key") == _UNREACHABLE for each in pod.get("tolerations", []))
        if seconds > _DEFAULT_TOLERATION_SECONDS and not has_own:
            toleration = {"key": _UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
            pod.setdefault("tolerations", []).append(toleration | {"tolerationSeconds": seconds})

    def _grant_rdma(self, container: Json) -> None:
        if resource := self.settings.rdma_resource:
            limits = container.setdefault("resources", {}).setdefault("limits", {})
            limits.setdefault(resource, "1")
        if capability := self.settings.rdma_capability:
            granted = container.setdefault("securityContext", {}).setdefault("capabilities", {})
            granted["add"] = sorted({*granted.get("add", []), capability})
