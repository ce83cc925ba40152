"""Has an event loop, under steady traffic, wake less often and do more each time.

A process that is woken for each message finds the CPU's caches cold, and then spends more on
waking than on the message. A service that has been quiet is woken at once.
"""

import selectors
import time
from collections.abc import Callable

TICK_SECONDS = 0.05
FREE_WAKES = 200
"""Enough for the whole lives of a few jobs. One is earned back with each tick."""


class Ticks:
    def __init__(self) -> None:
        self._next = -TICK_SECONDS * FREE_WAKES

    def take(self, now: float) -> float:
        """The seconds to sit out before the next wake."""
        self._next = max(self._next, now - TICK_SECONDS * FREE_WAKES) + TICK_SECONDS
        return max(self._next - now, 0)


class BatchingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.may_batch: Callable[[], bool] = lambda: False
        self._ticks = Ticks()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (ready := super().select(0)) or timeout == 0:
            return ready
        if pause := self.may_batch() and self._ticks.take(time.monotonic()):
            time.sleep(pause)
        return super().select(timeout and max(timeout - pause, 0))
