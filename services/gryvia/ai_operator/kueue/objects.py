"""The one Job that Kueue is given, and what makes its pods those of an attempt."""

import hashlib
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gryvia.ai_operator.kueue import gpu_labels
from gryvia.ai_operator.kueue.sights import DIGEST_LABEL
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.workload.launchers import from_field
from gryvia.ai_operator.workload.objects import DEADLINE_MARGIN_SECONDS, Blueprint
from gryvia.schema import kinds, kueue, names
from gryvia.schema.attempt import DEFAULT_GRACE_SECONDS, UNBOUND, Attempt
from gryvia.schema.checkpoint import CheckpointSlice
from gryvia.schema.hand_over import priority_class_of
from gryvia.schema.job import EDITABLE_AFTER_START, AIJob
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.pod_sets import PodSet, pod_sets
from gryvia.schema.pools import run_duration
from gryvia.schema.team import Team

NO_ATTEMPT = 0
_ATTEMPT_VARIABLE = "GRYVIA_ATTEMPT"


def priority_class(job: AIJob) -> str:
    """Also for priority 0, since Kueue lets no running Job gain a class."""
    return priority_class_of(job) or f"gryvia-priority-{job.spec.priority}"


def digest(job: AIJob, queue: str, guard: CheckpointSlice | None, team: Team) -> str:
    """Of all that a Job cannot follow. When it changes, a waiting Job is replaced."""
    sources = [
        job.spec.model_dump(mode="json", exclude={*EDITABLE_AFTER_START}, exclude_defaults=True),
        queue,
        _for_the_cloud(job),
        guard and [guard.grace_seconds, guard.variables],
        [quota.allowed_types for quota in team.quotas if quota.allowed_types],
    ]
    return hashlib.sha256(json.dumps(sources, sort_keys=True).encode()).hexdigest()[:16]


def _for_the_cloud(job: AIJob) -> dict[str, str]:
    """Kueue makes these annotations the parameters of its ProvisioningRequest."""
    prefix = f"provreq.{kueue.GROUP}/"
    given = {key: text for key, text in job.metadata.annotations.items() if key.startswith(prefix)}
    if limit := job.spec.timeout_seconds:
        given.setdefault(f"{prefix}maxRunDurationSeconds", str(run_duration(limit)))
    return given


@dataclass(frozen=True)
class HandOverBlueprint(Blueprint):
    """For an attempt that has neither its number nor its nodes."""

    queue: str = ""
    digest: str = ""
    gpu_labels: list[Json] = field(default_factory=list)

    @classmethod
    def of(
        cls, job: AIJob, guard: CheckpointSlice | None, settings: OperatorSettings, **own: Any
    ) -> Self:
        any_attempt = Attempt(
            number=NO_ATTEMPT,
            team="",
            nodes=[UNBOUND] * job.spec.pods,
            gpus=0,
            scheduled_at=job.created,
            grace_seconds=guard.grace_seconds if guard else DEFAULT_GRACE_SECONDS,
        )
        return cls(job, any_attempt, guard, settings, **own)

    def objects(self) -> list[tuple[Kind, Json]]:
        claims = [each for each in super().objects() if each[0] is kinds.VOLUME_CLAIM]
        return [*claims, (kinds.BATCH_JOB, self._suspended_job())]

    def _suspended_job(self) -> Json:
        """Several roles, which are alike, become one set: each Job is admitted by itself."""
        job, (first, *others) = self.job, pod_sets(self.job)
        whole = replace(first, count=job.spec.pods)
        manifest = self._batch_job(whole, self._unplaced(whole))
        manifest["spec"]["suspend"] = True
        manifest["spec"].pop("activeDeadlineSeconds", None)  # see `stamp`
        manifest["metadata"]["labels"] |= {
            kueue.QUEUE_LABEL: self.queue,
            kueue.PRIORITY_CLASS_LABEL: priority_class(job),
            DIGEST_LABEL: self.digest,
        }
        manifest["metadata"]["annotations"] = _for_the_cloud(job)
        if others:
            manifest["metadata"]["name"] = job.name
            for key in first.labels:
                del manifest["spec"]["template"]["metadata"]["labels"][key]
        return manifest

    def _unplaced(self, pod_set: PodSet) -> Json:
        template = self._template(pod_set, self.attempt.nodes)
        pod = template["spec"]
        unknown = {"name": _ATTEMPT_VARIABLE, "value": str(NO_ATTEMPT)}
        (labelled,) = from_field(f"metadata.labels['{names.ATTEMPT_LABEL}']", _ATTEMPT_VARIABLE)
        for container in (*pod.get("initContainers", []), *pod["containers"]):
            container["env"] = [labelled if it == unknown else it for it in container["env"]]
        if self.gpu_labels:
            gpu_labels.require(pod, self.gpu_labels)
        if label := names.NETWORK_LABELS.get(self.job.spec.network):
            pod.setdefault("nodeSelector", {})[label] = "true"
        return template


def stamp(job: AIJob, attempt: Attempt, sets: list[PodSet], rank: int) -> Json:
    """The patch that makes a gated pod this rank of the attempt."""
    index = rank
    for pod_set in sets:
        if index < pod_set.count:
            break
        index -= pod_set.count
    ties = {
        names.ATTEMPT_LABEL: str(attempt.number),
        names.POD_SET_LABEL: pod_set.name,
        names.JOB_INDEX_KEY: str(index),  # the Job goes by the annotation of this name
    }
    patch: Json = {"metadata": {"labels": pod_set.template["metadata"]["labels"] | ties}}
    if limit := job.spec.timeout_seconds:
        # For when the operator is away. A Job's own deadline would start over at each admission.
        left = max(0, math.ceil(limit - job.status.run_seconds)) + DEADLINE_MARGIN_SECONDS
        own = pod_set.template["spec"].get("activeDeadlineSeconds", left)
        patch["spec"] = {"activeDeadlineSeconds": min(left, own)}
    return patch
