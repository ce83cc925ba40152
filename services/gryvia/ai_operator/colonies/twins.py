"""A job's twin: what it is made of, how it was found, and what must be done about it next."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from gryvia.schema import copies, names
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.posting import ORIGIN_LABEL, Stage
from gryvia.schema.submission import COMPANIONS_ANNOTATION

# Home sees to these. A twin that expired there could take its outcome with it.
_FIELDS_OF_HOME = ("colony", "after", "ttlSecondsAfterFinished")
_ANNOTATIONS_OF_HOME = (
    names.SUBMITTER_ANNOTATION,
    names.SUBMIT_KEY_ANNOTATION,
    COMPANIONS_ANNOTATION,
    copies.ANNOTATION_PREFIX,
    "kubectl.kubernetes.io/",
)


@dataclass(frozen=True)
class Twin:
    """Whichever job has the name in the colony. Its spec is raw, as it may be a newer release's."""

    uid: str
    origin: str | None
    spec: Json
    annotations: dict[str, str]
    status: JobStatus
    generation: int = 1
    is_deleting: bool = False

    @classmethod
    def of(cls, raw: Json) -> Self:
        metadata = raw["metadata"]
        return cls(
            uid=metadata["uid"],
            origin=metadata.get("labels", {}).get(ORIGIN_LABEL),
            spec=raw["spec"],
            annotations=metadata.get("annotations", {}),
            status=JobStatus.model_validate(raw.get("status", {})),
            generation=metadata["generation"],
            is_deleting="deletionTimestamp" in metadata,
        )

    def is_of(self, job: AIJob) -> bool:
        posting = job.status.colony
        return self.origin == job.uid and posting is not None and posting.uid in (None, self.uid)


@dataclass(frozen=True)
class Sighting:
    """The latest word on a job from its colony."""

    namespace_uid: str | None = None
    twin: Twin | None = None
    has_logs: bool = False
    """Whether those of the attempts that have ended are at home."""
    is_cleared: bool = False
    """Whether it has no twin, and none is on its way."""
    is_given_up: bool = False
    """Whether home has no such colony any more, as opposed to no way there just now."""
    refusal: str | None = None
    """Why the job cannot be sent."""
    problem: str | None = None
    """Why nothing else is known."""


class Errand(Enum):
    CREATE = auto()
    AMEND = auto()
    DELETE = auto()


def is_due_a_visit(job: AIJob) -> bool:
    if not (posting := job.status.colony):
        return not is_kept_at_home(job)
    if is_settled(job):
        return job.spec.storage_retain
    return posting.stage is not Stage.GONE


def is_settled(job: AIJob) -> bool:
    posting = job.status.colony
    return posting is not None and posting.stage is Stage.SETTLED and not job.is_deleting


def is_kept_at_home(job: AIJob) -> bool:
    """Of a job that has not been sent."""
    return _is_ending(job) or job.spec.suspend or job.is_gated


def is_abandoned(job: AIJob) -> bool:
    """Whether its twin is to be removed."""
    posting = job.status.colony
    return job.is_deleting or (job.status.phase.is_final and not (posting and posting.uid))


def errand_for(job: AIJob, seen: Sighting) -> Errand | None:
    posting, twin = job.status.colony, seen.twin
    if not posting or posting.namespace_uid != seen.namespace_uid:
        return None
    if twin is None:
        return Errand.CREATE if posting.stage is Stage.SENDING and not _is_ending(job) else None
    if not twin.is_of(job) or twin.is_deleting:
        return None
    if posting.uid and amendment(job, twin):  # first, or a volume that is to be kept would go
        return Errand.AMEND
    return Errand.DELETE if is_abandoned(job) else None


def manifest_for(job: AIJob) -> Json:
    spec = {key: it for key, it in job.spec.to_json().items() if key not in _FIELDS_OF_HOME}
    spec["suspend"] = True
    spec.get("sweep", {}).pop("maxParallel", None)
    if job.spec.workdir_from:
        spec["workdirFrom"] = {"name": workdir_name(job)}
    annotations = job.metadata.annotations.items()
    metadata = {
        "namespace": job.namespace,
        "name": job.name,
        "labels": job.metadata.labels | {ORIGIN_LABEL: job.uid},
        "annotations": {k: v for k, v in annotations if not k.startswith(_ANNOTATIONS_OF_HOME)},
        "finalizers": [names.FINALIZER],
    }
    return AI_JOB.manifest(metadata, spec=spec)


def workdir_name(job: AIJob) -> str:
    return f"{job.name}-workdir-{job.uid[:8]}"


def amendment(job: AIJob, twin: Twin) -> Json | None:
    """The merge patch that gives the twin what its owner has asked for since it was made."""
    pause = names.PAUSE_STALL_ANNOTATION
    spec: Json = {"storageRetain": job.spec.storage_retain}
    notes = {names.CANCEL_ANNOTATION: "true"} if job.wants_cancel else {}
    if not (_is_ending(job) or twin.status.phase.is_final):
        spec |= {"suspend": job.spec.suspend, "priority": job.spec.priority}
        notes[pause] = job.metadata.annotations.get(pause, "")
    patch = {
        "metadata": {"uid": twin.uid, "annotations": _changes(twin.annotations, notes)},
        "spec": _changes(twin.spec, spec),
    }
    return patch if patch["spec"] or patch["metadata"]["annotations"] else None


def _changes(present: Json, wanted: Json) -> Json:
    """Absent, false and 0 mean the same."""
    return {k: v or None for k, v in wanted.items() if (v or None) != (present.get(k) or None)}


def _is_ending(job: AIJob) -> bool:
    return job.is_deleting or job.wants_cancel or job.status.phase.is_final
