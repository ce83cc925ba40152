"""Spend as it has added up over a period, against a limit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import accumulate

from gryvia.accounting.budget_books import drawn
from gryvia.accounting.budget_periods import Forecast
from gryvia.accounting.usage import Portion, spans_within
from gryvia.console.charts import AmountAxis, TimeAxis
from gryvia.schema.budget import Use
from gryvia.schema.cost import UsageRecord

POINTS = 120


def running_total(
    records: Iterable[UsageRecord], use: Use, start: datetime, end: datetime
) -> list[float]:
    """What had counted against the limit at `start`, at `end`, and at even steps between."""
    if end <= start:
        return []
    step, slots = (end - start) / POINTS, [0.0] * POINTS
    for record in records:
        for span in spans_within(record.spec, start, end):
            amount = float(drawn(use, [Portion.of(record, span)]))
            first, last = (span.start - start) / step, (span.end - start) / step
            for slot in range(min(int(first), POINTS - 1), min(int(last) + 1, POINTS)):
                overlap = min(last, slot + 1) - max(first, slot)
                slots[slot] += amount * (overlap / (last - first) if last > first else 1)
    return [0, *accumulate(slots)]


@dataclass(frozen=True)
class Chart:
    times: TimeAxis
    now: datetime
    totals: Sequence[float]
    """From `running_total`. Empty if the viewer may not read all the records."""
    spent: Decimal
    unit: str
    limit: Decimal | None = None
    forecast: Forecast | None = None

    @property
    def amounts(self) -> AmountAxis:
        ahead = self.forecast.at_period_end if self.forecast else 0
        # A wild forecast must not flatten the rest.
        ahead = min(ahead, 2 * max(self.limit or 0, self.spent))
        return AmountAxis.reaching(float(max(self.spent, self.limit or 0, ahead)))

    @property
    def present(self) -> tuple[float, float]:
        return self.times.at(self.now), self.amounts.at(float(self.spent))

    @property
    def line(self) -> str:
        """It ends at `spent`, which also has what running jobs have not yet been metered for."""
        (x, y), amounts = self.present, self.amounts
        points = [(x * n / POINTS, amounts.at(total)) for n, total in enumerate(self.totals[:-1])]
        return " ".join(f"{x:.2f},{y}" for x, y in [*points, (x, y)])

    @property
    def ahead(self) -> tuple[float, float] | None:
        """Where the forecast ends, or leaves the chart."""
        if not self.forecast:
            return None
        (x, _), amounts = self.present, self.amounts
        spent, total = float(self.spent), float(self.forecast.at_period_end)
        top = amounts.step * amounts.steps
        part = (top - spent) / (total - spent) if total > max(top, spent) else 1
        return round(x + (100 - x) * part, 2), amounts.at(total)
