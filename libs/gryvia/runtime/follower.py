"""How the services other than the ai-operator know the jobs.

They hear of them over NATS and do not watch them. At start-up, after every gap, and slowly all the
time, they rebuild their view from Kubernetes.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

import structlog
from pydantic import ValidationError

from gryvia.runtime.consumer import Consumer
from gryvia.runtime.kube import ApiError, NotFoundError
from gryvia.runtime.service import Context
from gryvia.runtime.slices import JobGoneError, Slices
from gryvia.runtime.tasks import run_together, wait_at_most
from gryvia.schema.compact import compact_summary
from gryvia.schema.events import CATALOGUE, Event, EventData, JobRef, SliceName
from gryvia.schema.history import EventType, Slice
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.summary import JobSummary

S = TypeVar("S", bound=Slice)
log = structlog.get_logger()

# Longer than an event can wait to be delivered again.
TOMBSTONE_SECONDS = 600


class JobFollower(Generic[S]):
    """The jobs, and the service's own slice of each.

    `on_change` is told of each job that changes or is gone, and of every job after a rebuild.
    `on_event` is awaited before an event is acknowledged, even if its job is gone.
    """

    def __init__(
        self,
        context: Context,
        name: SliceName,
        model: type[S],
        on_change: Callable[[JobSummary, bool], None],
        on_event: Callable[[Event], Awaitable[None]] | None = None,
    ) -> None:
        self.jobs: dict[str, JobSummary] = {}
        self.slices = Slices(context.kube, context.bus, name, model)
        self.current = asyncio.Event()
        """Set while the view is whole and events arrive. Decide nothing without it."""
        self._context = context
        self._name = name
        self._on_change = on_change
        self._on_event = on_event
        self._as_stored: set[str] = set()
        """The jobs that were last read from Kubernetes. An event tells less of their attempts."""
        self._tombstones: dict[str, float] = {}
        self._gap = asyncio.Event()
        self._consumer = Consumer(
            context.bus,
            CATALOGUE[name].service,
            CATALOGUE[SliceName.JOB].events,
            self._hear,
            on_gap=self._note_gap,
            # A deleted job's attempts cannot be read from Kubernetes.
            from_start=on_event is not None,
        )

    async def write(self, job: JobSummary, state: S) -> bool:
        """Store and announce the slice. False if the job is gone."""
        try:
            await self.slices.write(JobRef.of(job), state, job.resource_version)
        except JobGoneError:
            self._remove(job.uid)
            return False
        if job.uid not in self.jobs:
            self.slices.forget(job.uid)
        return True

    async def refresh(self, uid: str) -> None:
        """Read the job as it is stored, for what changes without an event."""
        if job := self.jobs.get(uid):
            with suppress(NotFoundError):
                self._take(await self._context.kube.get(AI_JOB, job.namespace, job.name))

    async def run(self) -> None:
        await run_together(self._consumer.run(), self.slices.run(), self._keep_rebuilding())

    def _note_gap(self) -> None:
        self.current.clear()
        self._gap.set()

    async def _hear(self, event: Event) -> None:
        if not self._context.kube.serves(event.data.namespace):
            return
        if event.short_type == EventType.DELETED:
            await self._bury(event.data)
        elif event.data.job:
            self._update(event.data.job)
        if self._on_event:
            await self._on_event(event)

    async def _bury(self, last: EventData) -> None:
        """Only this event still has what an earlier leader stored, and died before publishing."""
        self._remove(last.uid)
        if state := getattr(last, self._name):
            await self.slices.outbox.settle(JobRef(last.namespace, last.name, last.uid), state)

    def _update(self, job: JobSummary, *, stored: bool = False) -> None:
        """Events may come late or twice, so only a newer state replaces a known one."""
        known = self.jobs.get(job.uid)
        if job.uid in self._tombstones:
            return
        if known is None or _version(job) >= _version(known):
            self.jobs[job.uid] = compact_summary(job)
            (self._as_stored.add if stored else self._as_stored.discard)(job.uid)
        if stored or self.jobs[job.uid] != known:
            self._on_change(self.jobs[job.uid], False)

    def _remove(self, uid: str) -> None:
        self._tombstones[uid] = time.monotonic()
        self._drop(uid)

    def _drop(self, uid: str) -> None:
        self.slices.forget(uid)
        self._as_stored.discard(uid)
        if job := self.jobs.pop(uid, None):
            self._on_change(job, True)

    async def _keep_rebuilding(self) -> None:
        while True:
            # The consumer comes first, so that nothing falls between the list and the events.
            await self._consumer.attached.wait()
            self._gap.clear()
            try:
                await self._rebuild()
            except ApiError as error:
                log.warning("cannot list jobs", error=str(error))
                await asyncio.sleep(1)
                continue
            if not self._gap.is_set():
                self.current.set()
            await wait_at_most(self._context.settings.rebuild_seconds, self._gap)

    async def _rebuild(self) -> None:
        missing = set(self.jobs)
        async for raw in self._stored_jobs():
            missing.discard(raw["metadata"]["uid"])
            self._take(raw)
        for uid in missing:
            self._remove(uid)
        horizon = time.monotonic() - TOMBSTONE_SECONDS
        self._tombstones = {uid: at for uid, at in self._tombstones.items() if at > horizon}

    async def _stored_jobs(self) -> AsyncIterator[Json]:
        kube = self._context.kube
        for namespace in kube.places(AI_JOB):
            try:
                async for page in kube.pages(AI_JOB, namespace):
                    for raw in page["items"]:
                        yield raw
            except ApiError as error:
                if not await kube.went_with_namespace(error, namespace):
                    raise

    def _take(self, raw: Json) -> None:
        uid, version = raw["metadata"]["uid"], raw["metadata"]["resourceVersion"]
        if uid in self._as_stored and self.jobs[uid].resource_version == version:
            self._on_change(self.jobs[uid], False)
            return
        try:
            job = JobSummary.of(AIJob.model_validate(raw))
        except ValidationError:
            self._drop(uid)  # the ai-operator rejects it and says why
            return
        if uid not in self._tombstones:
            self.slices.adopt(JobRef.of(job), raw)
            self._update(job, stored=True)


def _version(job: JobSummary) -> tuple[int, int]:
    # A job that was removed by force has one more revision than its last stored version.
    return int(job.resource_version), job.revision
