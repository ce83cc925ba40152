"""The arithmetic of charts. Positions are percentages, so that text keeps its size at any width."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from gryvia.wording import words

MOST_TICKS = 6
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 7, 14, 28, 91, 182, 364)),
)


class Tick(NamedTuple):
    at: float
    label: str


def percent(part: float, whole: float) -> float:
    return round(min(max(100 * part / whole, 0), 100), 2) if whole > 0 else 0


@dataclass(frozen=True)
class TimeAxis:
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()

    def at(self, time: datetime) -> float:
        return percent((time - self.start).total_seconds(), self.seconds)

    @property
    def ticks(self) -> list[Tick]:
        """At round times of the reader's clock."""
        least = self.seconds / MOST_TICKS
        step = next((it for it in _STEPS if it >= least), math.ceil(least / _DAY) * _DAY)
        form = "%H:%M:%S" if step < _MINUTE else "%H:%M" if step < _DAY else "%b %d"
        form = "%a %H:%M" if step < _DAY < self.seconds else form
        start = words.local(self.start)
        midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
        unit = min(step, _DAY)
        first = math.ceil((start - midnight).total_seconds() / unit) * unit
        times = (midnight + timedelta(seconds=first + n * step) for n in range(MOST_TICKS + 1))
        return [Tick(self.at(time), f"{time:{form}}") for time in times if time <= self.end]


@dataclass(frozen=True)
class AmountAxis:
    """From nothing at the bottom to a round number at the top."""

    step: float
    steps: int

    @classmethod
    def reaching(cls, most: float) -> "AmountAxis":
        most = most or 1
        magnitude = 10 ** math.floor(math.log10(most / 4))
        step = next(n * magnitude for n in (1, 2, 2.5, 5, 10) if 4 * n * magnitude >= most)
        return cls(step, math.ceil(round(most / step, 9)))

    def at(self, amount: float) -> float:
        return round(100 - percent(amount, self.step * self.steps), 2)

    @property
    def ticks(self) -> list[Tick]:
        amounts = (n * self.step for n in range(self.steps + 1))
        return [Tick(self.at(amount), _short(amount)) for amount in amounts]


def _short(amount: float) -> str:
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if amount >= size:
            return f"{amount / size:g}{suffix}"
    return f"{amount:g}"
