"""Keeps fair share current. It stores nothing: the usage records are read again instead."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import timedelta

import structlog
from pydantic import ValidationError

from gryvia.runtime import clock
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.kube import ApiError
from gryvia.runtime.service import Context
from gryvia.runtime.tasks import run_together, wait_at_most
from gryvia.scheduling.usage_history import Reading, UsageHistory
from gryvia.schema.cost import UsageRecord
from gryvia.schema.kinds import USAGE_RECORD, Json
from gryvia.schema.pod import Pod

log = structlog.get_logger()

RECORDS_LAG = timedelta(hours=2)
"""By then even a running attempt's time is in its record."""
NEWS_LAG = timedelta(minutes=10)
"""An attempt that is first heard of later than this counts from the next reading."""
FOLD_EVERY_SECONDS = 60
REREAD = timedelta(hours=6)
PATIENCE_SECONDS = 5
RETRY = Backoff(first=1.0, longest=300.0)


class Shares:
    """`on_change` is called when the records have been read."""

    def __init__(self, context: Context, on_change: Callable[[], None]) -> None:
        self._kube, self._on_change = context.kube, on_change
        self._places = self._kube.places(USAGE_RECORD)
        if None not in self._places:  # where those of deleted namespaces are kept
            self._places = list({*self._places, context.settings.system_namespace})
        half_life, now = timedelta(hours=context.settings.fair_share_half_life_hours), clock.now()
        self.history = UsageHistory(half_life, now, now - RECORDS_LAG)
        self._is_known = asyncio.Event()

    def track_pod(self, pod: Pod, gone: bool) -> None:
        """`pod` is in its node's terms; see `Pod.on`."""
        if pod.node and not pod.job_uid:
            gpus = 0 if gone or pod.is_finished else pod.gpus
            self.history.track_pod(pod.uid, (pod.namespace, pod.gpu_type), gpus, clock.now())

    async def synced(self) -> None:
        """A long history may put teams in the wrong order for a moment, but holds up no job."""
        await wait_at_most(PATIENCE_SECONDS, self._is_known)
        self._is_known.set()

    async def run(self) -> None:
        await run_together(self._keep_reading(), self._keep_folding())

    async def _keep_folding(self) -> None:
        while True:
            await asyncio.sleep(FOLD_EVERY_SECONDS)
            self.history.fold(clock.now() - NEWS_LAG)

    async def _keep_reading(self) -> None:
        failures = 0
        while True:
            try:
                await self._read()
            except ApiError as error:
                failures += 1
                log.warning("cannot read usage records for fair share", error=str(error))
                await asyncio.sleep(RETRY.after(failures))
            else:
                failures = 0
                await asyncio.sleep(REREAD.total_seconds())

    async def _read(self) -> None:
        reading = Reading(self.history.fading, clock.now() - RECORDS_LAG)
        async for raw in self._records():
            with suppress(ValidationError):  # the cost-meter tells of those
                reading.take(UsageRecord.model_validate(raw))
        self.history.adopt(reading)
        self._is_known.set()
        self._on_change()

    async def _records(self) -> AsyncIterator[Json]:
        for namespace in self._places:
            try:
                async for page in self._kube.pages(USAGE_RECORD, namespace):
                    for raw in page["items"]:
                        yield raw
            except ApiError as error:
                if not await self._kube.went_with_namespace(error, namespace):
                    raise
