import asyncio
from collections import Counter
from contextlib import suppress

import pytest

from gryvia.runtime.backoff import Backoff
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.settings import Settings, SettingsError
from gryvia.runtime.tasks import run_together


async def work_until(queue, done):
    async with asyncio.timeout(30):
        await run_together(queue.run(), done.wait(), until_first_ends=True)


async def test_duplicates_merge_and_a_key_added_while_it_runs_runs_again_afterwards():
    calls, done = [], asyncio.Event()

    async def work(key):
        calls.append("begin")
        if len(calls) == 1:
            queue.add(key)
            queue.add(key)
        for _ in range(10):
            await asyncio.sleep(0)  # an idle worker would take the key now, if it could
        calls.append("end")
        if len(calls) == 4:
            done.set()

    queue = WorkQueue("test", work)
    for _ in range(3):
        queue.add("a")
    await work_until(queue, done)

    assert calls == ["begin", "end", "begin", "end"]


async def test_keys_that_can_wait_go_last_and_move_up_when_they_no_longer_can():
    calls, done = [], asyncio.Event()

    async def work(key):
        calls.append(key)
        if key == "last":
            done.set()

    queue = WorkQueue("test", work, workers=1)
    for key in ("patient", "moved up", "last"):
        queue.add(key, can_wait=True)
    queue.add("urgent")
    queue.add("urgent", can_wait=True)
    queue.add("moved up")
    await work_until(queue, done)

    assert calls == ["urgent", "moved up", "patient", "last"]


async def test_a_key_that_keeps_failing_is_retried_and_holds_up_no_other():
    calls, done = Counter(), asyncio.Event()

    async def work(key):
        calls[key] += 1
        if calls["poison"] == 3:
            done.set()
        if key == "poison":
            raise ConnectionError

    queue = WorkQueue("test", work, workers=1, retry=Backoff(0.001, 0.001))
    for key in ("poison", "healthy"):
        queue.add(key)
    await work_until(queue, done)

    assert calls["healthy"] == 1


async def test_the_earliest_timer_wins():
    calls, done = [], asyncio.Event()

    async def work(key):
        calls.append(key)
        done.set()

    queue = WorkQueue("test", work)
    for seconds in (3600, 0, 3600):
        queue.add_after("a", seconds)
    await work_until(queue, done)

    assert calls == ["a"]


async def test_a_loop_that_swallows_its_cancellation_is_still_ended():
    ended = []

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async def failing():
        raise LookupError

    with pytest.raises(LookupError):
        await run_together(stubborn(), failing())
    assert ended


@pytest.mark.parametrize(("failures", "seconds"), [(1, 1), (3, 4), (10, 60), (10**6, 60)])
def test_back_off_doubles_up_to_its_limit(failures, seconds):
    assert Backoff(1, 60).after(failures) == seconds


def test_a_bad_setting_is_named_without_its_value():
    environment = {"GRYVIA_NATS_URL": "http://user:secret@host", "GRYVIA_LEASE_SECONDS": "soon"}

    with pytest.raises(SettingsError, match=r"GRYVIA_NATS_URL: .*GRYVIA_LEASE_SECONDS: ") as error:
        Settings.from_environment(environment)
    assert "secret" not in str(error.value)
