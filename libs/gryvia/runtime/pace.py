"""Keeps work that grows with the line to a share of the time."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

SAVED_SECONDS = 10.0
"""The share of this much quiet is saved up, so that a few passes in a row need no rest."""


class Pace:
    """The longer a pass takes, the more news the next one gets, so each job costs the same."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._paid_until = -SAVED_SECONDS

    @property
    def seconds_to_rest(self) -> float:
        return max(self._paid_until - time.monotonic(), 0)

    async def rest(self) -> None:
        await asyncio.sleep(self.seconds_to_rest)

    def forgive(self) -> None:
        self._paid_until = min(self._paid_until, time.monotonic())

    @contextmanager
    def working(self) -> Iterator[None]:
        """For code that does not wait, since it counts the whole process's CPU time."""
        since, cpu = max(self._paid_until, time.monotonic() - SAVED_SECONDS), time.process_time()
        try:
            yield
        finally:
            self._paid_until = since + (time.process_time() - cpu) / self._share
