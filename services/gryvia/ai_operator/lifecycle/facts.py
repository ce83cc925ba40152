"""What the lifecycle knows besides the job itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.scheduling.liveness import Pulse
from gryvia.scheduling.planner import Verdict
from gryvia.schema.attempt import Attempt
from gryvia.schema.checkpoint import CheckpointSlice
from gryvia.schema.checkpoint import Verdict as GuardVerdict
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Hold, Reservation
from gryvia.schema.pod import Pod
from gryvia.schema.slices import QuotaSlice


@dataclass(frozen=True)
class Member:
    """A pod of the active attempt as it was last seen. It is remembered after it is gone."""

    rank: int
    pod: Pod
    seen: datetime
    gone: bool = False

    @property
    def is_live(self) -> bool:
        return not (self.gone or self.pod.is_finished)

    @property
    def was_deleted(self) -> bool:
        """Such a pod has not done its work, even if it exits with 0 on SIGTERM."""
        return self.pod.terminating or (self.gone and not self.pod.is_finished)

    @property
    def has_succeeded(self) -> bool:
        return self.pod.phase == "Succeeded" and not self.was_deleted

    @property
    def has_failed(self) -> bool:
        return self.pod.phase == "Failed" or self.pod.crashed or self.was_deleted


@dataclass(frozen=True)
class StartReport:
    """What Kubernetes' own Events say of an attempt that is slow to start."""

    warning: str | None = None
    pulling: bool = False


@dataclass(frozen=True)
class WorkloadFacts:
    """The attempt's Jobs or StatefulSet. They recall what pods did that nobody saw."""

    failed_pods: int = 0
    done_ranks: frozenset[int] = frozenset()
    complete: bool = False
    ended: datetime | None = None
    """When its last pod had ended."""
    failure: str | None = None
    """The reason that a batch Job gives for failing."""
    vanished: bool = False
    refusal: str | None = None
    """Why it can never be created."""
    stopped: bool = False
    """Whether it has been told to make no more pods."""
    report: StartReport = field(default_factory=StartReport)
    last_progress: datetime | None = None
    """When an image was last being pulled, or may have been because nobody was looking."""
    was_watched: bool = False
    """Whether this operator has been looking since the attempt was placed."""


@dataclass(frozen=True)
class Decisions:
    """The other services' word on this job, as far as it has been announced."""

    ticket: QuotaSlice | None = None
    guard: CheckpointSlice | None = None
    awaits_guard: bool = False
    guard_verdict: GuardVerdict | None = None
    nomination: int | None = None
    """The number of one that has no answer yet."""
    due: datetime | None = None
    """When a decision that is stored but unannounced takes effect all the same."""
    last_ticket_at: datetime | None = None
    """When the quota-operator was last heard, about any job."""


class Placer(Protocol):
    """Takes the planner's part for a job that asks for it."""

    def observe(self, draft: Draft, facts: "Facts") -> bool:
        """Comes first in every step. True ends the step."""

    def place(self, draft: Draft, facts: "Facts", ticket: QuotaSlice) -> None:
        """Start the next attempt of a job that is admitted, or say what it waits for."""


@dataclass(frozen=True)
class Facts:
    now: datetime
    bus_up: bool = True
    decisions: Decisions = field(default_factory=Decisions)
    problem: str | None = None
    """Why the spec is invalid."""
    reservation: Reservation | None = None
    verdict: Verdict | None = None
    verdict_since: datetime | None = None
    answer: Hold | str | None = None
    """To the nomination: the room that is now held, or the objection."""
    victims_due: datetime | None = None
    """When the last of its hold's victims must have stopped, while any is left."""
    name_is_taken: bool = False
    """Whether a pod that lingers has a name that the job's StatefulSet would need."""
    fellows: Mapping[str, AIJob] = field(default_factory=dict)
    """The jobs of its namespace, by name."""
    is_its_turn: bool = False
    """Whether its sweep has dealt it a turn, which is yet to be stored."""
    preemptor: str | None = None
    """Whom the active attempt must yield to, in words."""
    placer: Placer | None = None
    eviction: str | None = None
    """That the placer has taken the active attempt's pods away, in words."""
    members: Sequence[Member] = ()
    workload: WorkloadFacts = field(default_factory=WorkloadFacts)
    nodes: Mapping[str, Pulse] = field(default_factory=dict)
    """Those of the active attempt."""

    def pulse(self, node: str) -> Pulse:
        return self.nodes.get(node) or Pulse()

    def verdict_on(self, attempt: Attempt) -> GuardVerdict | None:
        verdict = self.decisions.guard_verdict
        return verdict if verdict and verdict.attempt == attempt.number else None
