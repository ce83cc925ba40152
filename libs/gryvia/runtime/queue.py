"""A keyed work queue: it merges duplicates, backs off, and never runs one key twice at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import structlog

from gryvia.runtime import metrics
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.kube import ApiError
from gryvia.runtime.tasks import run_together

K = TypeVar("K", bound=Hashable)
log = structlog.get_logger()

RETRY = Backoff(first=0.05, longest=10.0)


class Place(NamedTuple):
    can_wait: bool
    arrival: int


class WorkQueue(Generic[K]):
    """Calls `work(key)` for each added key. A key that raises is retried alone, ever later."""

    def __init__(
        self,
        name: str,
        work: Callable[[K], Awaitable[None]],
        *,
        workers: int = 8,
        retry: Backoff = RETRY,
    ) -> None:
        self._name = name
        self._work = work
        self._workers = workers
        self._retry = retry
        self._ready: asyncio.PriorityQueue[tuple[Place, K]] = asyncio.PriorityQueue()
        self._wanted: dict[K, Place] = {}
        self._arrivals = count()
        self._running: set[K] = set()
        self._failures: dict[K, int] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}

    def add(self, key: K, *, can_wait: bool = False) -> None:
        """A key that `can_wait` is worked on when no other is wanted."""
        if key not in self._wanted or (self._wanted[key].can_wait and not can_wait):
            self._wanted[key] = Place(can_wait, next(self._arrivals))
            if key not in self._running:
                self._ready.put_nowait((self._wanted[key], key))

    def add_after(self, key: K, seconds: float) -> None:
        """Add the key later, unless it is worked on before then or has an earlier timer."""
        loop = asyncio.get_running_loop()
        when = loop.time() + max(seconds, 0)
        if key not in self._timers or when < self._timers[key].when():
            self._cancel_timer(key)
            self._timers[key] = loop.call_at(when, self.add, key)

    async def run(self) -> None:
        backlog = metrics.WORK_BACKLOG.labels(self._name)
        backlog.set_function(lambda: len(self._wanted))
        metrics.WORK_FAILURES.labels(self._name)  # from 0, so that the first one shows as a rise
        try:
            await run_together(*(self._serve() for _ in range(self._workers)))
        finally:
            backlog.set_function(lambda: 0)
            for key in list(self._timers):
                self._cancel_timer(key)

    async def _serve(self) -> None:
        while True:
            place, key = await self._ready.get()
            if self._wanted.get(key) != place:  # it has moved up since
                continue
            del self._wanted[key]
            self._running.add(key)
            self._cancel_timer(key)
            await self._attempt(key)
            self._running.discard(key)
            if key in self._wanted:
                self._ready.put_nowait((self._wanted[key], key))
            await asyncio.sleep(0)  # work that never waits must not starve the lease's renewal

    async def _attempt(self, key: K) -> None:
        began = time.perf_counter()
        try:
            await self._work(key)
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            metrics.WORK_FAILURES.labels(self._name).inc()
            expected = isinstance(error, ApiError | ConnectionError)
            log.warning(
                "work failed",
                queue=self._name,
                key=str(key),
                failures=failures,
                error=str(error),
                exc_info=not expected,
            )
            self.add_after(key, self._retry.after(failures))
        else:
            self._failures.pop(key, None)
        metrics.WORK_SECONDS.labels(self._name).observe(time.perf_counter() - began)

    def _cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
