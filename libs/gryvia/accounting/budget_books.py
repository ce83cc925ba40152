"""What counts against a budget: the usage records, and the time that they do not have yet."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property

from gryvia.accounting.usage import Portion, within
from gryvia.schema import gpu_types
from gryvia.schema.attempt import Attempt
from gryvia.schema.budget import Scope, Use
from gryvia.schema.cost import GpuSku, SkuSpec, UsageRecord, UsageSpec, price_of
from gryvia.schema.gpus import as_decimal
from gryvia.schema.quota import Teams
from gryvia.schema.summary import JobSummary

CURRENCY = "USD"
HOUR = timedelta(hours=1)
AWAITS_RECORD = timedelta(hours=20)
"""How long an ended attempt is estimated for want of its record, which may have been deleted."""


def drawn(use: Use, portions: Iterable[Portion]) -> Decimal:
    """How much of this limit the portions take."""
    if use.limit == "costUSD":
        return sum((it.cost for it in portions if it.cost and it.currency == CURRENCY), Decimal(0))
    typed = (it for it in portions if gpu_types.matches(use.gpu_type, it.gpu_type))
    return sum((it.gpu_hours for it in typed), Decimal(0))


@dataclass
class Records:
    """The usage records at one moment. Sums over them are kept, since they are asked for often."""

    all: Collection[UsageRecord] = ()
    _sums: dict[tuple[datetime, datetime], list[Portion]] = field(default_factory=dict)

    @cached_property
    def by_attempt(self) -> dict[tuple[str | None, int | None], UsageSpec]:
        return {(each.spec.job_uid, each.spec.attempt): each.spec for each in self.all}

    def awaited(self, job: JobSummary, now: datetime) -> list[Attempt]:
        """The job's attempts whose final record is still to come."""
        return [
            attempt
            for attempt in job.attempts
            if now - (attempt.released_at or now) <= AWAITS_RECORD
            and not ((record := self.by_attempt.get((job.uid, attempt.number))) and record.final)
        ]

    def within(self, start: datetime, end: datetime) -> list[Portion]:
        if (start, end) not in self._sums:
            self._sums[start, end] = _merged(within(self.all, start, end))
        return self._sums[start, end]


@dataclass(frozen=True)
class Books:
    now: datetime
    records: Records = field(default_factory=Records)
    jobs: Collection[JobSummary] = ()
    """Those that run, or ended so lately that their last record may be missing."""
    prices: Collection[GpuSku] = ()
    teams: Teams = field(default_factory=Teams)

    def covers(self, scope: Scope, job: JobSummary) -> bool:
        return is_in(scope, self.teams.of(job.namespace).name, job.namespace)

    def spent(self, scope: Scope, start: datetime, end: datetime) -> list[Portion]:
        portions = [*self.records.within(start, end), *self._unrecorded(start, end)]
        return [it for it in portions if is_in(scope, it.team, it.namespace)]

    def hourly(self, scope: Scope) -> list[Portion]:
        """What the scope's running jobs take in an hour."""
        return [
            self._run(job, attempt, HOUR)
            for job in self.jobs
            if (attempt := job.active_attempt) and self.covers(scope, job)
        ]

    def at_most(self, use: Use, job: JobSummary, span: timedelta) -> Decimal:
        """The most of this limit that the job could take, on whichever GPUs it may get."""
        if (attempt := job.active_attempt) and any(attempt.nodes):  # or its type is still open
            return drawn(use, [self._run(job, attempt, span)])
        demand, team = job.demand, self.teams.of(job.namespace)
        priced = (sku.spec.gpu_type for sku in self.prices)
        possible: list[str | None] = [*demand.gpu_types] or [None]
        possible += (each for each in priced if demand.accepts(each) and team.allows(each))
        hours = {each: _gpu_hours(demand.gpus_on(each), span) for each in possible}
        if use.limit != "costUSD":
            return max(hours.values()) if may_draw(use, job) else Decimal(0)
        costs = (hours[it] * price.hourly_rate for it in possible if (price := self._price(it)))
        return max(costs, default=Decimal(0))

    def _unrecorded(self, start: datetime, end: datetime) -> Iterator[Portion]:
        for job in self.jobs:
            for attempt in self.records.awaited(job, self.now):
                record = self.records.by_attempt.get((job.uid, attempt.number))
                # A pod that is not ready yet has a record before its attempt counts as started.
                if since := record.end if record else attempt.started_at:
                    until = min(attempt.released_at or self.now, end)
                    yield self._run(job, attempt, until - max(since, start))

    def _run(self, job: JobSummary, attempt: Attempt, span: timedelta) -> Portion:
        hours, price = _gpu_hours(attempt.gpus, span), self._price(attempt.gpu_type)
        cost, currency = (hours * price.hourly_rate, CURRENCY) if price else (None, None)
        return Portion(attempt.team, job.namespace, attempt.gpu_type, hours, cost, currency)

    def _price(self, gpu_type: str | None) -> SkuSpec | None:
        price = price_of(gpu_type, self.prices)
        return price if price and price.currency == CURRENCY else None


def with_ended(job: JobSummary, known: Iterable[Attempt]) -> JobSummary:
    """An event leaves out a job's earlier attempts, whose records may still be missing."""
    ended = (attempt for attempt in known if not attempt.is_active)
    attempts = {attempt.number: attempt for attempt in (*ended, *job.attempts)}
    return job.model_copy(update={"attempts": [attempts[number] for number in sorted(attempts)]})


def may_draw(use: Use, job: JobSummary) -> bool:
    """Whether the job could get GPUs that count towards this limit."""
    if not job.demand.gpus:
        return False
    if attempt := job.active_attempt:
        return gpu_types.matches(use.gpu_type, attempt.gpu_type)
    return any(_asks_for(use, job)) or job.demand.accepts(use.gpu_type)


def must_draw(use: Use, job: JobSummary) -> bool:
    return bool(job.demand.gpus) and all(_asks_for(use, job))


def _asks_for(use: Use, job: JobSummary) -> Iterator[bool]:
    """For each type that the job names, whether the limit counts it."""
    return (gpu_types.matches(use.gpu_type, each) for each in job.demand.gpu_types or ["any"])


def is_in(scope: Scope, team: str, namespace: str) -> bool:
    return scope.name == (team if scope.type == "team" else namespace)


def _gpu_hours(gpus: float, span: timedelta) -> Decimal:
    return as_decimal(gpus) * Decimal(str(max(span.total_seconds(), 0))) / 3600


def _merged(portions: Iterable[Portion]) -> list[Portion]:
    sums: dict[tuple[str, str, str | None, str | None], tuple[Decimal, Decimal]] = {}
    for it in portions:
        key = it.team, it.namespace, it.gpu_type, None if it.cost is None else it.currency
        hours, cost = sums.get(key, (Decimal(0), Decimal(0)))
        sums[key] = hours + it.gpu_hours, cost + (it.cost or 0)
    return [
        Portion(team, namespace, gpu_type, hours, cost if currency else None, currency)
        for (team, namespace, gpu_type, currency), (hours, cost) in sums.items()
    ]
