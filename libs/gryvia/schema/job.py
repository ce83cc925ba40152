"""The GryviaAIJob resource."""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from gryvia.schema import kinds, names
from gryvia.schema.base import Record, Rule
from gryvia.schema.history import Entry, EventType, extended
from gryvia.schema.job_rules import is_stateful_cel
from gryvia.schema.job_spec import JobSpec
from gryvia.schema.job_status import FINAL_PHASES, JobStatus
from gryvia.schema.kinds import Json
from gryvia.schema.kueue import KUEUE
from gryvia.schema.meta import AGE, Column, Resource
from gryvia.schema.posting import Stage
from gryvia.schema.slices import Turn

MAX_NAME = 52
# A StatefulSet's own name may have 52 characters, or its pods' revision label is too long.
MAX_STATEFUL_NAME = MAX_NAME - len(names.stateful_set(""))
MAX_HOST_NAME = 63
GENERATED_SUFFIX = 5
MAX_SUBMITTER = 512
EDITABLE_AFTER_START = ("priority", "suspend", "storage_retain")
_NAME = "^[a-z]([-a-z0-9]*[a-z0-9])?$"


def _unchanged(path: str) -> str:
    # Spelled out, because the API server cannot bound the cost of comparing optionals.
    new, old = f"self.{path}", f"oldSelf.{path}"
    return f"(has({new}) ? has({old}) && {new} == {old} : !has({old}))"


class Submitter(Record):
    name: str
    verified: bool
    """True if Kubernetes authenticated that user. A name that came over the bus is a claim."""

    @property
    def annotations(self) -> dict[str, str]:
        return {
            names.SUBMITTER_ANNOTATION: self.name,
            names.SUBMITTER_VERIFIED_ANNOTATION: str(self.verified).lower(),
        }


class AIJob(Resource):
    """A training, fine-tuning, evaluation or inference job."""

    api = kinds.AI_JOB
    short_names = ("aijob", "gjob")
    columns = (
        Column("Type", ".spec.type"),
        Column("Phase", ".status.phase"),
        Column("GPUs", ".spec.gpus", "integer"),
        Column("Nodes", ".spec.distributed.nodes", "integer"),
        Column("GPU-Type", ".spec.gpuType"),
        Column("Cost", ".status.cost.total", "number"),
        AGE,
        Column("Retries", ".status.retries", "integer", wide=True),
        Column("Priority", ".spec.priority", "integer", wide=True),
        Column("Model", ".spec.model", wide=True),
        Column("Message", ".status.message", wide=True),
    )
    rules = (
        Rule["AIJob"](
            "metadata.name",
            "a job needs a name of lower-case letters, digits and hyphens,"
            " with a letter first and no hyphen last",
            f"self.metadata.name.matches('{_NAME}')",
            lambda job: re.fullmatch(_NAME, job.eventual_name),
        ),
        Rule["AIJob"](
            "metadata.name",
            f"a job's name has at most {MAX_NAME} characters, so that the names of its Service"
            " and pods fit; shorten it",
            f"size(self.metadata.name) <= {MAX_NAME}",
            lambda job: len(job.eventual_name) <= MAX_NAME,
        ),
        Rule["AIJob"](
            "metadata.name",
            f"the name of a job that runs as a StatefulSet has at most {MAX_STATEFUL_NAME}"
            " characters, so that its pods' labels fit; shorten it",
            f"size(self.metadata.name) <= {MAX_STATEFUL_NAME} || !({is_stateful_cel('self.spec')})",
            lambda job: len(job.eventual_name) <= MAX_STATEFUL_NAME or not job.spec.is_stateful,
        ),
        Rule["AIJob"](
            "metadata.name",
            f"a pod's host name, <job>-<role>-<index>, has at most {MAX_HOST_NAME} characters;"
            " shorten the job's name or the role's",
            "!has(self.spec.roles) || self.spec.roles.all(role, size(self.metadata.name)"
            " + size(role.name) + size(string(role.?replicas.orValue(1) - 1)) + 2"
            f" <= {MAX_HOST_NAME})",
            lambda job: all(
                len(f"{job.eventual_name}-{role.name}-{role.replicas - 1}") <= MAX_HOST_NAME
                for role in job.spec.roles
            ),
        ),
    )

    kind: Literal["GryviaAIJob"]
    spec: JobSpec
    status: JobStatus = Field(default_factory=JobStatus)

    @classmethod
    def server_rules(cls) -> list[Json]:
        frozen = [
            to_camel(name) for name in JobSpec.model_fields if name not in EDITABLE_AFTER_START
        ]
        unchanged = " && ".join(_unchanged(f"spec.{name}") for name in frozen)
        final = [str(phase) for phase in FINAL_PHASES]
        return [
            {
                # Every status write runs this too, so the cheap test comes first.
                "rule": "self.spec == oldSelf.spec"
                " || oldSelf.?status.?attempts.orValue([]).size() == 0"
                f" && !oldSelf.?status.?colony.hasValue() || {unchanged}",
                "message": "this job has started, so only priority and suspend can change, and"
                " storageRetain; use gryvia rerun, or submit the new spec under another name",
                "fieldPath": ".spec",
            },
            {
                "rule": "has(self.spec.colony) == has(oldSelf.spec.colony)",
                "message": "a stored job cannot move to a colony, or back; submit it again",
                "fieldPath": ".spec.colony",
            },
            {
                "rule": f"!(oldSelf.?status.?phase.orValue('') in {final})"
                f" || has(self.status) && {_unchanged('status.phase')}",
                "message": "a final phase cannot change",
                "fieldPath": ".status.phase",
            },
        ]

    @property
    def eventual_name(self) -> str:
        """The name, or one like that which `generateName` will give."""
        prefix = self.metadata.generate_name
        return self.name or (prefix + "x" * GENERATED_SUFFIX if prefix else "")

    @property
    def created(self) -> datetime:
        return self.metadata.creation_timestamp or datetime.fromtimestamp(0, UTC)

    @property
    def is_deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def deleted_at(self) -> datetime | None:
        """None while the deletion must wait. From then on, `deleted` ends its history."""
        asked = self.metadata.deletion_timestamp
        return asked if asked and not self.status.holds_on else None

    @property
    def expires(self) -> datetime | None:
        """When its time to live is over. It is not before its last attempt is released."""
        ttl, status = self.spec.ttl_seconds_after_finished, self.status
        if ttl is None or not status.completion_time or status.active_attempt:
            return None
        if status.colony and status.colony.stage is Stage.FOLLOWING:
            return None
        return status.completion_time + timedelta(seconds=ttl)

    @property
    def wants_cancel(self) -> bool:
        return self.metadata.annotations.get(names.CANCEL_ANNOTATION, "").lower() == "true"

    @property
    def data_claim(self) -> str | None:
        """The claim that is mounted at `/data`."""
        own = names.data_claim(self.name) if self.spec.storage else None
        return self.spec.storage_claim or own

    @property
    def awaited(self) -> list[str]:
        """The jobs of `spec.after` that are not known to have succeeded."""
        done = {it.name for it in self.status.predecessors or () if it.succeeded}
        return [name for name in dict.fromkeys(self.spec.after) if name not in done]

    @property
    def is_gated(self) -> bool:
        """Whether it waits for other jobs or for its turn in a sweep, and so asks for nothing."""
        sweep = self.spec.sweep
        return bool(self.awaited or (sweep and sweep.max_parallel and not self.status.has_turn))

    @property
    def placed_by(self) -> str | None:
        """Who decides when and where it runs, if not Gryvia's planner. Worded for a sentence."""
        if self.spec.colony:
            return f"the colony {self.spec.colony}"
        return KUEUE if self.status.kueue else None

    @property
    def submitter(self) -> Submitter | None:
        annotations = self.metadata.annotations
        if not (name := annotations.get(names.SUBMITTER_ANNOTATION)):
            return None
        verified = annotations.get(names.SUBMITTER_VERIFIED_ANNOTATION) == "true"
        return Submitter(name=name[:MAX_SUBMITTER], verified=verified)

    @property
    def turn(self) -> Turn:
        return Turn(self.metadata.generation, self.status.preemptions)

    @property
    def history(self) -> list[Entry]:
        """The ai-operator's history.

        The object's creation and deletion are entries that need no write of their own.
        """
        history = self.status.history or extended(
            [], EventType.SUBMITTED, self.created, "The job is stored."
        )
        if deleted := self.deleted_at:
            time = max(deleted, history[-1].time)
            return extended(history, EventType.DELETED, time, "The job is deleted.")
        return history
