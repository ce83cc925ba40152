"""A race that a real server cannot be made to show, as the real client library meets it."""

import asyncio
from types import SimpleNamespace

from nats.js import JetStreamManager

from gryvia.ai_operator.metrics.lag import LagWatch
from gryvia.runtime.tasks import run_together
from tests.support.lives import SETTINGS


async def test_a_consumer_that_is_listed_as_null_costs_one_reading_and_no_more():
    up, asked = asyncio.Event(), asyncio.Event()

    async def request(*_arguments, **_options):
        asked.set()
        return SimpleNamespace(data=b'{"consumers": [null]}')

    stream = JetStreamManager(SimpleNamespace(request=request))
    watch = LagWatch(SimpleNamespace(up=up, stream=stream), SETTINGS)
    up.set()

    await run_together(watch.run(), asked.wait(), until_first_ends=True)

    assert asked.is_set()
    assert watch.measure().samples == []
