"""The slices of a job's status that belong to services other than the ai-operator."""

from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from pydantic import Field

from gryvia.schema.base import Amount, Record
from gryvia.schema.history import Slice


class Turn(NamedTuple):
    """One stay in the queue. An edit or a preemption starts another, and voids older decisions."""

    generation: int
    preemptions: int


class _Decision(Slice):
    generation: int
    """The version of the spec that this was decided for."""
    preemptions: int
    """How often the job had been preempted by then."""

    @property
    def turn(self) -> Turn:
        return Turn(self.generation, self.preemptions)


class Admission(StrEnum):
    ADMITTED = "admitted"
    QUEUED = "queued"
    REJECTED = "rejected"
    HELD = "held"  # a budget has no money for the job


class QuotaSlice(_Decision):
    """The quota-operator's ticket: whether the team may run this job now."""

    decision: Admission
    team: str
    """From the namespace's quota; without one, the namespace itself."""
    message: str
    stops: bool | None = None
    """With `held`: a running attempt stops too. Otherwise only a new one waits."""


class Victim(Record):
    """Named by uid alone, because it may be in another namespace of the team."""

    uid: str
    attempt: int


class PreemptionSlice(_Decision):
    """The priority-controller's latest plan for making room for this job."""

    victims: list[Victim]


class CostSlice(Slice):
    """The cost-meter's totals over the attempts that have ended."""

    gpu_hours: Amount = Decimal(0)
    unpriced_gpu_hours: Amount = Decimal(0)
    """The part of `gpuHours` that has no price and is missing from `total`."""
    total: Amount | None = None
    """Absent while nothing has a price."""
    currency: str | None = None
    attempts: list[int] = Field(default_factory=list)
    """The latest attempts that are counted."""
