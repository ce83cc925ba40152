"""Who is signed in. Sessions are kept in memory only, so a restart ends them all."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gryvia.console.viewer import Viewer

IDLE_SECONDS = 2 * 3600
"""A page that is in sight keeps its session from being idle."""
LIFE_SECONDS = 24 * 3600
MOST_SESSIONS = 500
MOST_OF_ONE_USER = 10
MOST_REQUESTS = 32
"""That one session may have running, live pages included."""


class RefusalError(Exception):
    """A request is turned away before any page sees it."""

    def __init__(self, status: int, title: str, text: str) -> None:
        super().__init__(text)
        self.status, self.title, self.text = status, title, text


@dataclass(eq=False)
class Session:
    viewer: Viewer
    began: float
    used: float
    identified: float
    """When the cluster last accepted the viewer's credentials."""
    requests: set[asyncio.Task[Any]] = field(default_factory=set)


class Sessions:
    """Each is found by a secret, of which only a digest is kept."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._sessions: dict[bytes, Session] = {}

    def find(self, secret: str) -> Session | None:
        session = self._sessions.get(_digest(secret))
        if session and self._has_run_out(session):
            self.end(session)
            return None
        return session

    def begin(self, secret: str, viewer: Viewer) -> Session:
        """A user with too many loses the one that was used least lately. Nobody loses another's."""
        self.end_expired()
        if session := self.find(secret):  # two first requests came at once
            _let_go(viewer)
            return session
        own = [each for each in self._sessions.values() if each.viewer.name == viewer.name]
        if len(own) >= MOST_OF_ONE_USER:
            self.end(min(own, key=lambda each: (bool(each.requests), each.used)))
        if len(self._sessions) >= MOST_SESSIONS:
            _let_go(viewer)
            text = f"It holds at most {MOST_SESSIONS} sessions. Try again later."
            raise RefusalError(503, "The console is full", text)
        now = self.clock()
        session = self._sessions[_digest(secret)] = Session(viewer, now, now, now)
        return session

    @contextmanager
    def serving(self, session: Session) -> Iterator[None]:
        """The present task is cancelled if the session ends meanwhile."""
        if len(session.requests) >= MOST_REQUESTS:
            text = f"A session may have {MOST_REQUESTS} at once. Close a few tabs, and try again."
            raise RefusalError(429, "Too many requests", text)
        task = asyncio.current_task()
        assert task
        session.requests.add(task)
        try:
            yield
        finally:
            session.requests.discard(task)
            session.used = self.clock()

    def end(self, session: Session) -> None:
        self._sessions = {key: each for key, each in self._sessions.items() if each is not session}
        for task in session.requests - {asyncio.current_task()}:
            task.cancel()
        _let_go(session.viewer)

    def end_expired(self) -> None:
        for session in filter(self._has_run_out, list(self._sessions.values())):
            self.end(session)

    def end_all(self) -> None:
        for session in list(self._sessions.values()):
            self.end(session)

    def _has_run_out(self, session: Session) -> bool:
        now = self.clock()
        is_idle = not session.requests and now - session.used > IDLE_SECONDS
        return is_idle or now - session.began > LIFE_SECONDS


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _let_go(viewer: Viewer) -> None:
    asyncio.get_running_loop().run_in_executor(None, viewer.close)
