"""A job as the ai-operator describes it to everyone else, so that listeners need no API read."""

import math
from datetime import datetime
from typing import Self

from pydantic import Field

from gryvia.schema.attempt import Attempt
from gryvia.schema.base import Record, Timestamp
from gryvia.schema.checkpoint import Progress
from gryvia.schema.job import AIJob, Submitter
from gryvia.schema.job_status import Hold, Phase, Reservation, Wait
from gryvia.schema.names import JOB_LABEL
from gryvia.schema.pod_sets import Demand
from gryvia.schema.slices import Turn

_NAME_LABELS = (JOB_LABEL, "job-name", "batch.kubernetes.io/job-name")


class JobSummary(Record):
    """The job as it stood when the event was published, which may be after later transitions."""

    namespace: str
    name: str
    uid: str
    resource_version: str = Field(pattern=r"^[0-9]+$")
    labels: dict[str, str] = Field(default_factory=dict)
    created: Timestamp
    submitter: Submitter | None = None
    revision: int
    """The number of the ai-operator's latest event for this job."""
    generation: int = 1
    preemptions: int = 0
    run_seconds: float = 0
    """The run time of the attempts that have ended, which counts against the time limit."""
    priority: int = 0
    may_preempt: bool = True
    """False while it keeps crashing."""
    is_inference: bool = False
    demand: Demand
    phase: Phase = Phase.PENDING
    wait: Wait | None = None
    """Why it has no nodes."""
    wants_to_run: bool = True
    """False once it has finished, and while it is suspended, is being cancelled or deleted, or
    waits for `spec.after` or for its turn in a sweep. Always false for a job of a colony."""
    placed_by: str | None = None
    """Who decides when and where it runs, if not Gryvia's planner, such as `Kueue`. It is then in
    no line, waits for no cap and yields to no job. Budgets and never-allowed rules still hold."""
    attempts: list[Attempt] = Field(default_factory=list)
    """In an event: the latest attempt, and the one that the event is about."""
    progress: list[Progress] | None = None
    """As `status.checkpoint.progress`, less the ranks' step times."""
    hold: Hold | None = None
    reservation: Reservation | None = None
    answered_nomination: int | None = None

    @classmethod
    def of(cls, job: AIJob, demand: Demand | None = None) -> Self:
        status = job.status
        ending = status.phase.is_final or job.is_deleting or job.wants_cancel
        wants_to_run = not (ending or job.spec.suspend or job.is_gated or job.spec.colony)
        progress = status.checkpoint.progress if status.checkpoint else []
        return cls(
            namespace=job.namespace,
            name=job.name,
            uid=job.uid,
            resource_version=job.metadata.resource_version or "0",
            labels=job.metadata.labels,
            created=job.created,
            submitter=job.submitter,
            revision=job.history[-1].number,
            generation=job.metadata.generation,
            preemptions=status.preemptions,
            run_seconds=status.run_seconds,
            priority=job.spec.priority,
            may_preempt=not status.keeps_crashing,
            is_inference=job.spec.type == "inference",
            demand=demand or Demand.of(job),
            phase=status.phase,
            wait=status.wait,
            wants_to_run=wants_to_run,
            placed_by=job.placed_by,
            attempts=status.attempts,
            progress=[it.model_copy(update={"step_seconds": []}) for it in progress] or None,
            hold=status.hold if wants_to_run else None,
            reservation=status.reservation if wants_to_run else None,
            answered_nomination=status.answered_nomination,
        )

    def progress_of(self, attempt: int) -> Progress | None:
        return next((it for it in self.progress or () if it.attempt == attempt), None)

    @property
    def turn(self) -> Turn:
        return Turn(self.generation, self.preemptions)

    @property
    def active_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].is_active else None

    @property
    def is_waiting(self) -> bool:
        return self.wants_to_run and self.active_attempt is None

    @property
    def waiting_since(self) -> datetime:
        return (self.attempts and self.attempts[-1].released_at) or self.created

    @property
    def seconds_left(self) -> float:
        """Of its time limit, after the attempts that have ended. Infinite without one."""
        limit = self.demand.time_limit_seconds
        return max(limit - self.run_seconds, 0) if limit else math.inf

    def latest_end(self, start: datetime) -> float:
        """As a timestamp, for an attempt that is placed at `start`."""
        return start.timestamp() + self.seconds_left

    @property
    def least(self) -> Demand:
        """The least that its next attempt can do with. Only a restart may be smaller."""
        fewest = self.demand.min_pods
        return self.demand.sized(fewest) if fewest and self.attempts else self.demand

    def asking(self, demand: Demand) -> Self:
        return self if demand is self.demand else self.model_copy(update={"demand": demand})

    @property
    def pod_labels(self) -> dict[str, str]:
        """Those that an affinity term may know its pods by."""
        return self.labels | dict.fromkeys(_NAME_LABELS, self.name)

    @property
    def shape(self) -> tuple[str, str]:
        """Equal for jobs that fit in the same places."""
        is_unique = self.demand.minds_neighbours or self.least is not self.demand
        return self.namespace, self.uid if is_unique else self.demand.shape

    @property
    def place_in_line(self) -> tuple[bool, int, datetime, str, str]:
        """Sorts who goes first: a job that room is held for, then by priority, then by age."""
        return self.hold is None, -self.priority, self.created, self.name, self.uid
