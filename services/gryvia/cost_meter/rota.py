"""Whose running record is brought up to date next, when there are too many to do them all."""

from collections.abc import Mapping
from datetime import datetime, timedelta

A_ROUND = 60
STALEST = timedelta(hours=1)
"""Fair share counts on a running attempt's time being in its record two hours later."""


class Rota:
    def __init__(self) -> None:
        self._last: dict[str, datetime] = {}

    def due(self, started: Mapping[str, datetime], now: datetime) -> list[str]:
        """Of those that run, by when they started: the ones that have waited longest."""
        last = {key: max(at, self._last.get(key, at)) for key, at in started.items()}
        in_turn = enumerate(sorted(last, key=last.__getitem__))
        due = [key for place, key in in_turn if place < A_ROUND or now - last[key] >= STALEST]
        self._last = last | dict.fromkeys(due, now)
        return due
