"""Helpers for structured concurrency."""

import asyncio
from collections.abc import AsyncIterable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import structlog

T = TypeVar("T")
Work = Coroutine[Any, Any, Any]
log = structlog.get_logger()


async def run_together(*loops: Work, until_first_ends: bool = False) -> None:
    """Run until all have returned, or one raises. None of them outlives this call."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        when = asyncio.FIRST_COMPLETED if until_first_ends else asyncio.FIRST_EXCEPTION
        done, _ = await asyncio.wait(tasks, return_when=when)
        for task in done:
            task.result()
    finally:
        await _end(tasks)


async def _end(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel until it takes. nats-py can swallow a cancellation, and `TaskGroup` then hangs."""
    interrupted = None
    while left := [task for task in tasks if not task.done()]:
        for task in left:
            task.cancel()
        try:
            await asyncio.wait(left, timeout=1)
        except asyncio.CancelledError as error:
            interrupted = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # only the first failure is raised; the others follow from it
    if interrupted:
        raise interrupted


async def read_ahead(source: AsyncIterable[T], take: Callable[[T], None]) -> None:
    """Each item is taken once the next has been asked for, so both ends work at the same time."""
    items: asyncio.Queue[T] = asyncio.Queue(maxsize=1)

    async def fetch() -> None:
        async for item in source:
            await items.put(item)
        await items.join()

    async def work() -> None:
        while True:
            take(await items.get())
            items.task_done()

    await run_together(fetch(), work(), until_first_ends=True)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class TaskPool:
    """Runs a bounded number of independent calls. One that fails is logged, and harms no other."""

    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, call: Callable[[T], Work], argument: T) -> None:
        """Returns as soon as the call has a slot."""
        await self._slots.acquire()
        task = asyncio.create_task(call(argument))
        self._tasks.add(task)
        task.add_done_callback(self._finish)

    async def run(self) -> None:
        """Keeps the pool open. Cancelling this cancels the calls."""
        try:
            await asyncio.Event().wait()
        finally:
            await _end(list(self._tasks))

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._slots.release()
        if not task.cancelled() and (error := task.exception()):
            log.warning("task failed", error=repr(error))
