"""What is kept for one viewer between requests. Nothing on a shelf is ever shown to another."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from aiohttp import web

from gryvia.client.outlooks import Outlooks
from gryvia.console.mirror import Mirror, Source
from gryvia.console.viewer import Act, Viewer, viewer_of

T = TypeVar("T")

IDLE_SECONDS = 300
MOST_MIRRORS = 24
"""For one viewer. Each is a thread and a connection."""
_REST = 10
"""An answer is reused for at least so many times as long as it took."""


@dataclass
class _Answer:
    value: object
    state: object
    until: float


class Shelf:
    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self.outlooks = Outlooks(viewer)
        """Kept, since it remembers that the bus is down."""
        self._mirrors: dict[tuple[Source[Any], str | None], tuple[Mirror[Any], float]] = {}
        """With when each was last used, in that order."""
        self._answers: dict[Hashable, _Answer] = {}
        self._lock = threading.Lock()

    def may_follow(self, source: Source[T], namespace: str | None) -> bool:
        return all(map(self.viewer.may, _needs(source, namespace)))

    def items(self, source: Source[T], namespace: str | None) -> list[T]:
        """As they are now, in one namespace or in all."""
        return self.mirror(source, namespace).items()

    def mirror(self, source: Source[T], namespace: str | None) -> Mirror[T]:
        """For this request only, since the rights to it are checked here."""
        self.viewer.require(*_needs(source, namespace))
        with self._lock:
            known = self._mirrors.pop((source, namespace), None)
            mirror = known[0] if known else Mirror(self.viewer.api, source, namespace)
            self._mirrors[source, namespace] = mirror, time.monotonic()
            if len(self._mirrors) > MOST_MIRRORS:
                self._mirrors.pop(next(iter(self._mirrors)))[0].close()
        return mirror

    def revision(self, source: Source[T], namespace: str | None) -> int | None:
        """It does not block."""
        known = self._mirrors.get((source, namespace))
        return known[0].revision if known else None

    def recent(
        self, key: Hashable, ask: Callable[[], T], seconds: float, state: object = None
    ) -> T:
        """Asks again after so long, or for another `state`. The caller checks the rights to it."""
        began, known = time.monotonic(), self._answers.get(key)
        if known and known.state == state and began < known.until:
            return cast(T, known.value)
        value, now = ask(), time.monotonic()
        with self._lock:
            self._answers[key] = _Answer(
                value, state, now + max(seconds, min(_REST * (now - began), 30))
            )
        return value

    def tidy(self, unused_since: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._answers = {key: it for key, it in self._answers.items() if it.until > now}
            for key, (mirror, used_at) in list(self._mirrors.items()):
                if used_at <= unused_since:
                    mirror.close()
                    del self._mirrors[key]


def _needs(source: Source[T], namespace: str | None) -> list[Act]:
    return [Act(verb, source.kind, namespace) for verb in ("list", "watch")]


_SHELVES = web.AppKey("shelves", dict[Viewer, Shelf])


def shelf_of(request: web.Request) -> Shelf:
    """Call it on the event loop."""
    shelves, viewer = request.app[_SHELVES], viewer_of(request)
    if viewer not in shelves:
        shelves[viewer] = Shelf(viewer)
    return shelves[viewer]


async def kept(app: web.Application) -> AsyncIterator[None]:
    """For the application's `cleanup_ctx`."""
    shelves: dict[Viewer, Shelf] = {}
    app[_SHELVES] = shelves

    def tidy(idle_seconds: float) -> None:
        for viewer, shelf in list(shelves.items()):
            unused_since = time.monotonic() - (0 if viewer.is_closed else idle_seconds)
            shelf.tidy(unused_since)
            if viewer.is_closed:
                del shelves[viewer]

    async def keep_tidy() -> None:
        while True:
            await asyncio.sleep(5)
            tidy(IDLE_SECONDS)

    task = asyncio.create_task(keep_tidy())
    yield
    task.cancel()
    tidy(0)
