"""Spend over a period: by team and by what else is asked for, by kind of work, and idle."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from pydantic import Field

from gryvia.accounting.capacity import offered
from gryvia.accounting.spans import clipped
from gryvia.accounting.usage import spans_within
from gryvia.schema.base import Amount, Record, Timestamp
from gryvia.schema.cost import Span, UsageRecord, Work
from gryvia.schema.cost_history import CostHistory

Dimension = Literal["job", "submitter", "project", "gpu-type"]


class Sum(Record):
    gpu_hours: Amount = Decimal(0)
    unpriced_gpu_hours: Amount = Decimal(0)
    """The part of `gpuHours` that has no price and is missing from `cost`."""
    cost: dict[str, Amount] = Field(default_factory=dict)
    """By currency."""

    def add(self, span: Span) -> None:
        self.gpu_hours += span.gpu_hours
        if span.cost is None or span.currency is None:
            self.unpriced_gpu_hours += span.gpu_hours
        else:
            self.cost[span.currency] = self.cost.get(span.currency, Decimal(0)) + span.cost


class Spend(Sum):
    work: dict[Work, Sum] = Field(default_factory=dict)
    """Its parts, which add up to it exactly."""
    job_count: int = 0
    """Of those that are not rolled up."""
    attempts: int = 0
    """Likewise."""
    running: bool = False
    """Whether some of it is still growing."""
    estimated: bool = False
    """Whether a pod ended unseen, so that its times are estimates."""
    rolled_up: bool = False
    """Whether some of it is known only by the day, and not by job."""


class Line(Spend):
    """One team's spend, narrowed by the dimensions that were asked for."""

    team: str
    unmanaged: bool = False
    """Whether it is that of pods that are not Gryvia's."""
    namespace: str | None = None
    job: str | None = None
    """Or the unmanaged pod."""
    uid: str | None = None
    submitter: str | None = None
    project: str | None = None
    gpu_type: str | None = None


class Idle(Sum):
    gpu_type: str | None = None
    since: Timestamp
    """The period's start, unless the cost-meter began later."""


class CostReport(Record):
    start: Timestamp
    end: Timestamp
    teams: list[Line]
    """For each team, its jobs and then its unmanaged pods."""
    by: list[Dimension] = Field(default_factory=list)
    lines: list[Line] = Field(default_factory=list)
    """The teams' spend again, by those dimensions."""
    total: Spend
    idle: list[Idle] | None = None
    """Absent unless the report covers the whole cluster. It is not part of `total`."""


class _Use(NamedTuple):
    record: UsageRecord
    spans: list[Span]


def report(
    records: Iterable[UsageRecord], start: datetime, end: datetime, by: Sequence[Dimension] = ()
) -> CostReport:
    """Of records that `usage.counted` has passed."""
    ordered = sorted(records, key=lambda record: (record.spec.start, record.key))
    uses = [_Use(it, spans) for it in ordered if (spans := spans_within(it.spec, start, end))]
    total = Spend()
    _fill(total, uses)
    lines = _lines(uses, by) if by else []
    return CostReport(
        start=start, end=end, teams=_lines(uses, ()), by=list(by), lines=lines, total=total
    )


def total_of(records: Sequence[UsageRecord]) -> Spend | None:
    """Whenever they were, such as those of one job."""
    if not records:
        return None
    start = min(record.spec.start for record in records)
    end = max(record.spec.end for record in records) + timedelta(seconds=1)
    return report(records, start, end).total


def _lines(uses: Iterable[_Use], by: Collection[Dimension]) -> list[Line]:
    groups: dict[tuple[tuple[str, object], ...], list[_Use]] = defaultdict(list)
    for use in uses:
        groups[tuple(_heading(use.record, by).items())].append(use)
    lines = []
    for heading, members in groups.items():
        lines.append(Line.model_validate(dict(heading)))
        _fill(lines[-1], members)
    return sorted(lines, key=lambda line: (line.team, line.unmanaged))


def _heading(record: UsageRecord, by: Collection[Dimension]) -> dict[str, object]:
    usage = record.spec
    fields: dict[Dimension, dict[str, object]] = {
        "job": {"namespace": record.origin, "job": usage.job or usage.pod, "uid": usage.job_uid},
        "submitter": {"submitter": usage.submitter},
        "project": {"project": usage.project},
        "gpu-type": {"gpu_type": usage.gpu_type},
    }
    asked = {name: value for dimension in by for name, value in fields[dimension].items()}
    return {"team": usage.tenant, "unmanaged": bool(usage.unmanaged), **asked}


def _fill(spend: Spend, uses: Sequence[_Use]) -> None:
    parts: dict[Work, Sum] = defaultdict(Sum)
    for use in uses:
        for span in use.spans:
            spend.add(span)
            if span.gpu_hours or span.cost:
                parts[span.work].add(span)
    specs = [use.record.spec for use in uses]
    spend.work = {work: parts[work] for work in Work if work in parts}
    spend.job_count = len({usage.job_uid for usage in specs if usage.job_uid})
    spend.attempts = sum(usage.attempt is not None for usage in specs)
    spend.running = not all(usage.final for usage in specs)
    spend.estimated = any(usage.estimated for usage in specs)
    spend.rolled_up = any(usage.roll_up for usage in specs)


def idle(
    history: CostHistory, records: Sequence[UsageRecord], start: datetime, end: datetime
) -> list[Idle]:
    """What the nodes offered up to `end`, which is not in the future, less what anyone used."""
    start = max(start, history.since)
    found = []
    for pool in history.pools:
        had, used = Sum(), Sum()
        for span in offered(pool, history.prices, end):
            if part := clipped(span, start, end):
                had.add(part)
        for record in records:
            if record.spec.gpu_type == pool.gpu_type:
                for span in spans_within(record.spec, start, end):
                    used.add(span)
        if had.gpu_hours:
            found.append(_left(had, used, Idle(gpu_type=pool.gpu_type, since=start)))
    return found


def _left(had: Sum, used: Sum, left: Idle) -> Idle:
    nothing = Decimal(0)
    left.gpu_hours = max(had.gpu_hours - used.gpu_hours, nothing)
    unpriced = max(had.unpriced_gpu_hours - used.unpriced_gpu_hours, nothing)
    left.unpriced_gpu_hours = min(unpriced, left.gpu_hours)
    left.cost = {unit: max(it - used.cost.get(unit, 0), nothing) for unit, it in had.cost.items()}
    return left
