"""Questions about when jobs will start, and the priority-controller's answers.

An answer is worked out when it is asked for, and never stored. It names no job but those of the
namespace that asked; of all others it gives only counts.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from gryvia.schema.base import Amount, DnsLabel, Input, Record, Timestamp
from gryvia.schema.commands import Refusal
from gryvia.schema.cost import GpuSku, price_of
from gryvia.schema.gpus import Gpus, as_decimal
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase, Wait
from gryvia.schema.kinds import Json
from gryvia.schema.provisioning import Provisioning
from gryvia.schema.summary import JobSummary

NOT_YET_SEEN = "Waiting for admission."
BEHIND_OTHERS = (Wait.AWAITING_JOBS, Wait.UNKNOWN_JOB, Wait.AWAITING_TURN)
_MILLIONTH = Decimal("0.000001")


class WhyQuery(Input):
    """Asks for the outlook of a stored job."""

    version: Literal[1] = 1
    name: DnsLabel


class PreviewQuery(Input):
    """Asks for the outlook that a job would have if it were submitted now. Nothing is stored."""

    version: Literal[1] = 1
    job: Json
    """A GryviaAIJob."""


class QueueQuery(Input):
    """Asks for a page of the namespace's waiting jobs."""

    version: Literal[1] = 1
    after: str | None = Field(None, max_length=64)
    """The `next` of the previous page."""


class Basis(StrEnum):
    """What an estimate rests on."""

    FREE_ROOM = "FreeRoom"  # nothing has to end first
    PREEMPTION = "Preemption"  # jobs that must yield to it have only to stop
    BACK_OFF = "BackOff"  # it has only to sit out the pause after a failed attempt
    TIME_LIMITS = "TimeLimits"  # other jobs run until their timeouts
    HISTORY = "History"  # other jobs run as long as their teams' earlier ones did


class Start(Record):
    """When a job is expected to get its nodes. Jobs that are submitted later can delay it."""

    time: Timestamp | None = None
    """Absent if there can be no estimate."""
    basis: Basis | None = None
    """What `time` rests on."""
    backfill: bool | None = None
    """True if it would run in reserved room, and be preempted when that is due."""
    later_than: Timestamp | None = None
    """If the line was too long to work through: how far that came without the job's start.
    Any `time` is then from an earlier, longer forecast."""
    by_limits: Timestamp | None = None
    """With `History`: the start if every job runs until its timeout, where that can be told."""
    message: str | None = None
    """The basis in words, or why there is no estimate."""


class Place(Record):
    """Among the waiting jobs that could run if there were room. Each counts from 1."""

    position: int
    """In the whole cluster."""
    waiting: int
    in_team: int
    waiting_in_team: int


class NodeCount(Record):
    nodes: int
    finding: str
    """What follows the number, such as `cordoned`. A node counts under its first obstacle."""


class Price(Record):
    gpus: Gpus
    gpu_type: str | None = None
    """The type that the job has, asks for, or is expected to get."""
    dearest: bool | None = None
    """True if it may get one of several types, of which this one costs most."""
    per_hour: Amount | None = None
    """For all its GPUs. Absent if the type has no price, which does not mean that it is free."""
    at_most: Amount | None = None
    """For what is left of its timeout."""
    currency: str | None = None

    @classmethod
    def of(cls, job: JobSummary, gpu_type: str | None, skus: Iterable[GpuSku]) -> Self | None:
        """None for a job without GPUs."""
        attempt, limit = job.active_attempt, job.demand.time_limit_seconds
        if not (gpus := attempt.gpus if attempt else job.demand.gpus_on(gpu_type)):
            return None
        if not (sku := price_of(gpu_type, skus)):
            return cls(gpus=gpus, gpu_type=gpu_type)
        per_hour = sku.hourly_rate * as_decimal(gpus)
        seconds = Decimal(round(max(limit - job.run_seconds, 0))) if limit else None
        at_most = None if seconds is None else (per_hour * seconds / 3600).quantize(_MILLIONTH)
        return cls(
            gpus=gpus, gpu_type=gpu_type, per_hour=per_hour, at_most=at_most, currency=sku.currency
        )

    @classmethod
    def of_dearest(
        cls, job: JobSummary, gpu_types: Sequence[str], skus: Collection[GpuSku]
    ) -> Self | None:
        """For a job that may get any of these. It is unpriced unless their prices compare."""
        quotes = [quote for each in gpu_types if (quote := cls.of(job, each, skus))]
        if len(quotes) == 1:
            return quotes[0]
        if len({quote.currency for quote in quotes}) != 1 or not quotes[0].currency:
            return cls.of(job, None, ())
        return max(quotes, key=lambda it: it.per_hour or 0).model_copy(update={"dearest": True})


class Edit(Record):
    path: list[str]
    """The keys that lead to the field, from `spec` on."""
    value: str | int | None = None
    """Absent if the field is to be removed."""


def merge_patch(edits: Sequence[Edit]) -> Json:
    patch: Json = {}
    for edit in edits:
        *parents, field = edit.path
        inner = patch
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[field] = edit.value
    return patch


class Remedy(Record):
    """A change with which the job starts sooner. The scheduler was run on the changed job."""

    change: str
    """Such as `with 1 node`."""
    edits: list[Edit]
    resubmit: bool = False
    """True if the job can no longer be edited, so that this was checked for a new job."""
    start: Start
    price: Price | None = None


class Outlook(Record):
    """Why a job waits, when it will start, and what would start it sooner."""

    namespace: str
    name: str
    uid: str | None = None
    """Absent for a job that is not stored."""
    as_of: Timestamp
    live: bool = True
    """False if the priority-controller was not reached, so that only the job's status speaks."""
    phase: Phase | None = None
    """For a job that is not stored: `Rejected` if it would be, and otherwise absent."""
    reason: Wait | None = None
    """What binds. Absent if the job does not wait, or would not."""
    message: str
    notice: str | None = None
    """What the job asks for in vain."""
    nodes: list[NodeCount] = Field(default_factory=list)
    """What each of the cluster's nodes has against the job."""
    provisioning: Provisioning | None = None
    """What was asked of the cloud for it."""
    place: Place | None = None
    start: Start | None = None
    """Absent for a job that has its nodes, or has ended."""
    price: Price | None = None
    remedies: list[Remedy] = Field(default_factory=list)
    """The soonest first."""

    @classmethod
    def of_status(cls, job: AIJob, now: datetime) -> Self:
        """As much as a stored job says of itself."""
        status = job.status
        is_waiting = not (status.phase.is_final or status.active_attempt)
        message = status.message or NOT_YET_SEEN
        if asked := status.provisioning:  # a status tells no age, which would cost writes
            message = message.replace(asked.words(), asked.words(now))
        return cls(
            namespace=job.namespace,
            name=job.name,
            uid=job.uid,
            as_of=now,
            phase=status.phase,
            reason=status.wait if is_waiting else None,
            message=message,
            notice=status.notice,
            provisioning=asked,
        )

    @classmethod
    def in_colony(cls, job: AIJob, now: datetime, *, is_stored: bool = True) -> Self:
        """Of a job with `spec.colony`. Home knows neither line nor prices there."""
        start = Start(message=f"When it starts, and its price, are up to {job.placed_by}.")
        if is_stored:
            outlook = cls.of_status(job, now)
            return outlook.model_copy(update={"start": start if outlook.reason else None})
        message = f"It would be sent to {job.placed_by}."
        name = job.eventual_name
        return cls(namespace=job.namespace, name=name, as_of=now, message=message, start=start)


class Waiter(Record):
    """A job that wants to run, and does not yet."""

    namespace: str
    name: str
    uid: str
    phase: Phase
    created: Timestamp
    priority: int
    pods: int
    gpus: Gpus
    """As charged, for all its pods."""
    gpu_types: list[str] = Field(default_factory=list)
    """Empty if any will do."""
    reason: Wait | None = None
    message: str
    position: int | None = None
    """In the whole cluster's line. Absent if the job waits for something other than room."""
    start: Timestamp | None = None
    """Absent if there is no estimate."""
    basis: Basis | None = None

    @classmethod
    def of(cls, job: JobSummary, reason: Wait | None, message: str) -> Self:
        demand = job.demand
        return cls(
            namespace=job.namespace,
            name=job.name,
            uid=job.uid,
            phase=job.phase,
            created=job.created,
            priority=job.priority,
            pods=sum(pod_set.count for pod_set in demand.pod_sets),
            gpus=demand.gpus,
            gpu_types=demand.gpu_types,
            reason=reason,
            message=message,
        )


class Queue(Record):
    """The jobs that are starting, then those in line, then those that wait for something else."""

    as_of: Timestamp
    live: bool = True
    """False if the priority-controller was not reached, so that there are no places or starts."""
    waiting: int | None = None
    """The length of the whole cluster's line."""
    items: list[Waiter] = Field(default_factory=list)


class Answer(Record):
    """The priority-controller's reply to `why`, `preview` or `queue`."""

    version: Literal[1] = 1
    ok: bool = True
    error: Refusal | None = None
    message: str | None = None
    """What went wrong."""
    outlook: Outlook | None = None
    """For `why` and `preview`."""
    queue: Queue | None = None
    """For `queue`: one page of it."""
    next: str | None = None
    """Asks for the next page, if there is one. It is good for a few seconds."""
    stored: int | None = None
    """For `queue`: how many jobs the namespace has, in any phase."""

    @classmethod
    def refused(cls, error: Refusal, message: str) -> Self:
        return cls(ok=False, error=error, message=message)
