"""The part of the usage records that falls into a period, each GPU-second once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Self

from gryvia.accounting.spans import clipped, spans_of
from gryvia.schema.cost import Span, Steps, UsageRecord, UsageSpec


@dataclass(frozen=True)
class Portion:
    team: str
    namespace: str
    """Where the work ran."""
    gpu_type: str | None
    gpu_hours: Decimal
    cost: Decimal | None
    """None for hours without a price."""
    currency: str | None

    @classmethod
    def of(cls, record: UsageRecord, span: Span) -> Self:
        team, gpu_type = record.spec.tenant, record.spec.gpu_type
        return cls(team, record.origin, gpu_type, span.gpu_hours, span.cost, span.currency)


def within(records: Iterable[UsageRecord], start: datetime, end: datetime) -> Iterator[Portion]:
    """Each GPU-second from `start` up to `end`, once. Unmanaged pods count for their team."""
    for record in counted(records):
        for span in spans_within(record.spec, start, end):
            yield Portion.of(record, span)


def spans_within(usage: UsageSpec, start: datetime, end: datetime) -> list[Span]:
    if max(usage.start, usage.end) < start or end <= usage.start:
        return []
    return [part for span in spans_of(usage) if (part := clipped(span, start, end))]


def counted(records: Iterable[UsageRecord]) -> list[UsageRecord]:
    """Less those that another stands for, as happens while records are moved or rolled up."""
    best: dict[tuple[str, str], UsageRecord] = {}
    for record in records:
        rival = best.setdefault(record.key, record)
        if rival is not record and supersedes(record.spec, rival.spec):
            best[record.key] = record
    replaced = {
        (record.origin, name)
        for record in best.values()
        if record.spec.roll_up
        for name in record.spec.roll_up.replaced
    }
    return [record for key, record in best.items() if key not in replaced]


def supersedes(new: UsageSpec, old: UsageSpec) -> bool:
    """Whether this version of a record knows more. Versions may come in any order."""
    return _knowledge(new) > _knowledge(old)


def _knowledge(usage: UsageSpec) -> tuple[object, ...]:
    if not usage.final:
        return 0, usage.end
    if usage.roll_up:
        return 3, usage.roll_up.records
    if not usage.outcome:  # an unmanaged pod, or an attempt whose end was never heard of
        return 1, not usage.estimated, usage.end
    steps = usage.steps or Steps(finished=-1)
    return 2, steps.finished, steps.committed
