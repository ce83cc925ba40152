"""How long sessions and links last, and how many there may be."""

import asyncio

import pytest

from gryvia.console import sessions as limits
from gryvia.console.doors import LINK_SECONDS, LinkDoor
from gryvia.console.sessions import RefusalError, Sessions
from gryvia.console.viewer import Viewer
from gryvia.kubeconfig.contexts import Context

CONTEXT = Context("test", {"server": "https://cluster.invalid"}, {})


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def viewer(name="ada"):
    found = Viewer(CONTEXT)
    found.user_name = name
    return found


async def hold(sessions, session):
    """A live page's task, once it runs."""

    async def stream():
        with sessions.serving(session):
            await asyncio.Event().wait()

    task = asyncio.create_task(stream())
    await asyncio.sleep(0)
    return task


async def test_an_idle_session_ends_and_a_watched_one_lasts_until_its_day_is_over():
    sessions = Sessions(clock := Clock())
    sessions.begin("idle", viewer())
    stream = await hold(sessions, watched := sessions.begin("watched", viewer()))

    clock.now = limits.IDLE_SECONDS + 1
    assert (sessions.find("idle"), sessions.find("watched")) == (None, watched)

    clock.now = limits.LIFE_SECONDS + 1
    sessions.end_expired()
    await asyncio.wait([stream])
    assert stream.cancelled()


async def test_too_many_sessions_cost_a_user_their_own_oldest_and_nobody_else_any(monkeypatch):
    monkeypatch.setattr(limits, "MOST_SESSIONS", limits.MOST_OF_ONE_USER + 1)
    sessions = Sessions(clock := Clock())
    graces = sessions.begin("grace", viewer("grace"))
    for clock.now in range(1, limits.MOST_OF_ONE_USER + 2):
        sessions.begin(f"ada {clock.now}", viewer())

    assert (sessions.find("ada 1"), bool(sessions.find("ada 2"))) == (None, True)
    with pytest.raises(RefusalError, match="at most"):
        sessions.begin("late", viewer("late"))
    assert sessions.find("grace") is graces


async def test_a_session_has_only_so_many_requests_at_once():
    sessions = Sessions()
    session = sessions.begin("secret", viewer())
    streams = [await hold(sessions, session) for _ in range(limits.MOST_REQUESTS)]

    with pytest.raises(RefusalError, match="at once"), sessions.serving(session):
        pass
    sessions.end(session)
    await asyncio.wait(streams)


def test_a_link_expires_and_asking_for_another_does_not_spoil_a_good_one():
    codes = []
    door = LinkDoor(CONTEXT, codes.append, clock := Clock())
    door.offer()
    door.offer()
    assert codes[0] == codes[1]

    clock.now = LINK_SECONDS
    with pytest.raises(RefusalError):
        door.redeem(codes[0])
    door.offer()
    assert door.redeem(codes[2]) is CONTEXT
    with pytest.raises(RefusalError):
        door.redeem("")
