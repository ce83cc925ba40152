"""How far behind each durable consumer is. A dead service cannot say, so NATS is asked."""

import asyncio
from collections import Counter
from collections.abc import Mapping

import nats.errors
import structlog
from nats.js.api import ConsumerInfo
from prometheus_client import Metric

from gryvia.ai_operator.metrics.labels import Slots
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.runtime.bus import Bus
from gryvia.runtime.metrics import gauge
from gryvia.schema import subjects
from gryvia.schema.names import Service

log = structlog.get_logger()

POLL_SECONDS = 5
MAX_SUBSCRIBERS = 100
PAGE = 256  # as NATS lists them


def measure_lag(lags: Mapping[str, int]) -> Metric:
    subscribers = Slots(MAX_SUBSCRIBERS)
    events: Counter[tuple[str, str]] = Counter()
    for name, lag in sorted(lags.items()):
        if name in list(Service):
            events["service", name] += lag
        else:
            events["subscriber", subscribers.label(name)] += lag
    meaning = "Events that a durable consumer has not acknowledged."
    return gauge("gryvia_consumer_lag_events", meaning, ["kind", "consumer"], events.items())


class LagWatch:
    """Polls, so that a scrape never waits for NATS. What cannot be known is not exported."""

    def __init__(self, bus: Bus, settings: OperatorSettings) -> None:
        self._bus = bus
        # A guard that was switched off leaves its consumer behind, and nobody waits for that.
        self._retired = None if settings.checkpoint_guard else Service.CHECKPOINT_GUARD
        self._lags: dict[str, int] = {}

    def measure(self) -> Metric:
        return measure_lag(self._lags if self._bus.up.is_set() else {})

    async def run(self) -> None:
        while True:
            await self._bus.up.wait()
            try:
                self._lags = await self._read()
            except (nats.errors.Error, OSError) as error:
                log.warning("cannot read the consumers' lag", error=repr(error))
                self._lags = {}
            await asyncio.sleep(POLL_SECONDS)

    async def _read(self) -> dict[str, int]:
        consumers = page = await self._page(0)
        while len(page) == PAGE:
            page = await self._page(len(consumers))
            consumers = consumers + page
        return {
            # The cost-meter leaves events unacknowledged on purpose, until its next backup.
            consumer.name: (consumer.num_pending or 0)
            + (0 if consumer.name == Service.COST_METER else consumer.num_ack_pending or 0)
            for consumer in consumers
            if consumer.config.durable_name not in (None, self._retired)  # a replay's has none
        }

    async def _page(self, offset: int) -> list[ConsumerInfo]:
        try:
            return await self._bus.stream.consumers_info(subjects.STREAM, offset)
        except AttributeError as error:
            # NATS may list a consumer that is just going as null, which nats-py cannot read.
            raise nats.errors.Error("a consumer was listed without its state") from error
