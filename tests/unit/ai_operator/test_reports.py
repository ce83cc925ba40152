import asyncio
from types import SimpleNamespace

import pytest

from gryvia.ai_operator.lifecycle.reports import only_reports
from gryvia.ai_operator.reporter import BUSY_WRITES, Reporter
from gryvia.scheduling.explain import Blocked
from gryvia.schema.job_status import Wait
from tests.support.lives import Life, exited, up
from tests.support.loops import running, until


def blocked(life):
    return life.step(0, decisions=life.admitted, verdict=Blocked(Wait.NO_ROOM, "Full."))


def edited(**spec):
    return lambda life: life.edit(**spec) or life.step(5)


def placed(life):
    return life.place(0)


def started(life):
    return placed(life).step(1, up(0))


CHANGES = {
    "NATS is down": (lambda life: life, lambda life: life.step(5, bus_up=False), True),
    "no room": (lambda life: life, blocked, True),
    "its pod is ready": (placed, lambda life: life.step(1, up(0)), True),
    "it is placed": (blocked, placed, False),
    "it is edited": (blocked, edited(priority=7), False),
    "it is suspended": (blocked, edited(suspend=True), False),
    "it never starts": (placed, lambda life: life.step(10_000), False),
    "it is preempted": (started, lambda life: life.step(2, up(0), preemptor="urgent"), False),
    "it fails": (started, lambda life: life.step(2, exited(0, 2, 1)), False),
    "it ends before it was reported": (placed, lambda life: life.step(2, exited(0, 2)), False),
}


@pytest.mark.parametrize(("before", "change", "is_report"), CHANGES.values(), ids=CHANGES)
def test_only_a_change_that_starts_and_stops_nothing_is_a_report(before, change, is_report):
    life = before(Life())
    old = life.status

    assert change(life).status != old
    assert only_reports(old, life.status) is is_report


async def test_a_report_waits_only_while_many_writes_are_under_way():
    kube, reported = SimpleNamespace(writes_in_flight=BUSY_WRITES), []

    async def report(uid):
        reported.append(uid)
        await asyncio.sleep(0)

    busy, calm = Reporter(kube, report), Reporter(kube, report)
    async with running(busy, calm):
        busy.request("in a burst")
        kube.writes_in_flight = 0
        busy.request("in a lull of the burst")
        calm.request("alone")
        await until(lambda: len(reported) == 3)

    assert reported == ["alone", "in a burst", "in a lull of the burst"]
