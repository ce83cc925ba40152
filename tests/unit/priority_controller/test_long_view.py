"""Jobs that an answer has no time to reach get their starts from one longer forecast."""

import asyncio

import pytest

from gryvia.priority_controller.long_view import GOOD_FOR, LongView
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.forecast import Forecaster
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.run_times import History
from tests.support.world import at, cluster, node, running, waiting

HOUR = 3600
LINE = [waiting(f"j{number}", created=number, gpus=8, timeout="1h") for number in range(3)]
LAST = LINE[-1]


def forecaster(recall=None, now=10, first="1h"):
    facts = cluster(node("a"))
    planner = Planner(Ledger(nodes=facts.nodes), Policy())
    for job in (running("first", "a", gpus=8, timeout=first), *LINE):
        planner.track(job)
    return Forecaster(planner, Moment(facts, FairShare(), at(now)), History(), recall)


def no_time():
    return False


@pytest.fixture
async def recall():
    view = LongView(forecaster)
    running = asyncio.create_task(view.run())
    assert forecaster(view.recall).predict(LAST, no_time).start.time is None
    async with asyncio.timeout(30):
        while not view.recall(LAST, at(10)):  # noqa: ASYNC110
            await asyncio.sleep(0.001)
    yield view.recall
    running.cancel()


async def test_a_second_question_gets_the_start_that_the_first_had_no_time_for(recall):
    start = forecaster(recall).predict(LAST, no_time).start
    starts = forecaster(recall).predict_all([job.uid for job in LINE], no_time)

    assert (start.time, start.later_than) == (at(3 * HOUR), at(10))
    assert [it.start.time for it in starts.values()] == [at(HOUR), at(2 * HOUR), at(3 * HOUR)]


async def test_a_start_is_not_recalled_once_it_is_old_or_the_job_was_edited(recall):
    assert not recall(LAST, at(10) + GOOD_FOR)
    assert not recall(LAST.model_copy(update={"generation": 2}), at(10))


async def test_a_start_is_not_recalled_if_the_fresh_forecast_has_passed_it(recall):
    passes = iter([True, False])

    start = forecaster(recall, first="5h").predict(LAST, lambda: next(passes)).start

    assert (start.time, start.later_than) == (None, at(5 * HOUR))
