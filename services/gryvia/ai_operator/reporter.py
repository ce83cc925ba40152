"""Stores the changes that only report, so that no start or stop ever waits behind them."""

import time
from collections.abc import Awaitable, Callable

from gryvia.ai_operator.lifecycle.waiting import QUIET
from gryvia.runtime.kube import Kube
from gryvia.runtime.queue import WorkQueue

WORKERS = 8
BUSY_WRITES = 4
"""With so many under way at once, the API server is what jobs are waiting for."""


class Reporter:
    """In a burst a report waits a moment, and many then merge with the job's next change."""

    def __init__(self, kube: Kube, report: Callable[[str], Awaitable[None]]) -> None:
        self._kube = kube
        self._queue = WorkQueue("job-reports", report, workers=WORKERS)
        self._busy_until = 0.0

    def request(self, uid: str) -> None:
        now, patience = time.monotonic(), QUIET.total_seconds()
        if self._kube.writes_in_flight >= BUSY_WRITES:
            self._busy_until = now + patience
        self._queue.add_after(uid, patience if now < self._busy_until else 0)

    async def run(self) -> None:
        await self._queue.run()
