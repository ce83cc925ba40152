from types import SimpleNamespace

import pytest

from gryvia.runtime import pace
from gryvia.runtime.batching import FREE_WAKES, TICK_SECONDS, Ticks


@pytest.fixture
def clocks(monkeypatch):
    now = SimpleNamespace(wall=100.0, cpu=0.0)
    fake = SimpleNamespace(monotonic=lambda: now.wall, process_time=lambda: now.cpu)
    monkeypatch.setattr(pace, "time", fake)
    return now


def work(paced, clocks, seconds):
    with paced.working():
        clocks.wall += seconds
        clocks.cpu += seconds


@pytest.mark.parametrize("seconds_a_pass", [0.001, 0.05, 2])
def test_passes_take_their_share_however_long_each_is(clocks, seconds_a_pass):
    paced, began = pace.Pace(0.05), clocks.wall
    while clocks.wall < began + 1000:
        work(paced, clocks, seconds_a_pass)
        clocks.wall += paced.seconds_to_rest

    assert clocks.cpu / (clocks.wall - began) == pytest.approx(0.05, rel=0.02)


def test_a_quiet_spell_saves_up_for_a_few_passes_and_no_more(clocks):
    paced = pace.Pace(0.05)
    clocks.wall += 3600

    work(paced, clocks, 0.4)
    assert paced.seconds_to_rest == 0
    work(paced, clocks, 0.4)
    assert paced.seconds_to_rest > 0
    paced.forgive()
    assert paced.seconds_to_rest == 0


def test_a_quiet_loop_wakes_at_once_and_a_busy_one_once_a_tick():
    ticks, now = Ticks(), 50.0
    for _ in range(2):
        assert [ticks.take(now) for _ in range(FREE_WAKES - 1)] == [0] * (FREE_WAKES - 1)
        now += ticks.take(now)
        for _ in range(20):
            now += (pause := ticks.take(now))
            assert pause == pytest.approx(TICK_SECONDS)
        now += 3600
