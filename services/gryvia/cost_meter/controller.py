"""Decides when each attempt and each unmanaged pod is metered."""

import asyncio
from datetime import datetime, timedelta

from gryvia.cost_meter import attempts, unmanaged
from gryvia.cost_meter.archive import Archive
from gryvia.cost_meter.catalogue import Catalogue
from gryvia.cost_meter.pods import GpuPods
from gryvia.cost_meter.records import Key, Records
from gryvia.cost_meter.rota import Rota
from gryvia.cost_meter.settings import MeterSettings
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.consumer import NotYetError
from gryvia.runtime.follower import JobFollower
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.runtime.tasks import run_together
from gryvia.schema.events import Event, SliceName
from gryvia.schema.history import EventType
from gryvia.schema.kinds import QUOTA
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.slices import CostSlice
from gryvia.schema.summary import JobSummary

CATCH_UP_SECONDS = 2
"""Any event tells of the latest attempt. The releases come first, since they are in order."""
LAST_PROGRESS_SECONDS = 3
"""How long after a release the job is read again, for what its trainer said last."""


class CostMeter:
    """A `released` event is acknowledged only once its record is backed up.

    Until then the stream can make the record again, though job and namespace be gone. What the
    stream lost is found in the jobs' status when the view is rebuilt.
    """

    def __init__(self, context: Context, settings: MeterSettings) -> None:
        self._settings = settings
        self._loaded = asyncio.Event()
        self._awaiting_backup: set[str] = set()
        """The ids of events that need nothing else."""
        self._ended = WorkQueue("unmetered-jobs", self._catch_up)
        self._reported = WorkQueue("last-progress", self._revise)
        self._running = WorkQueue("running-jobs", self._update_job)
        self._unmanaged = WorkQueue("unmanaged-pods", self._update_pod)
        self._abandoned = WorkQueue("abandoned-records", self._close_record)
        self._rota = Rota()
        self._records = Records(context)
        self._archive = Archive(context.kube, self._records, settings)
        self._catalogue = Catalogue(context)
        self._pods = GpuPods(context.kube, self._catalogue, self._unmanaged.add)
        self._quotas = Cache(context.kube, QUOTA, Quota.model_validate)
        self._follower = JobFollower(context, SliceName.COST, CostSlice, self._on_job, self._hear)
        self._attempts = attempts.Attempts(
            context, self._follower, self._records, self._catalogue, self._pods
        )

    @property
    def is_ready(self) -> bool:
        return self._follower.current.is_set() and self._loaded.is_set()

    async def run(self) -> None:
        sources = (self._records, self._catalogue, self._pods, self._quotas)
        await run_together(*(source.run() for source in sources), self._work())

    async def _work(self) -> None:
        for source in (self._records, self._catalogue, self._pods, self._quotas):
            await source.synced.wait()
        self._loaded.set()
        queues = (self._ended, self._reported, self._running, self._unmanaged, self._abandoned)
        parts = (self._follower, self._archive, *queues)
        await run_together(*(part.run() for part in parts), self._keep_time())

    async def _hear(self, event: Event) -> None:
        job, kind = event.data.job, event.short_type
        if job and kind == EventType.DELETED:
            await self._follower.current.wait()  # behind its release, if that is waiting too
            await self._attempts.revise(job)
        if job and kind == EventType.RELEASED and event.data.attempt:
            if event.id not in self._awaiting_backup:
                await self._attempts.close(job)
                if job.progress_of(event.data.attempt):
                    self._reported.add_after(job.uid, LAST_PROGRESS_SECONDS)
            if not self._archive.is_safe(attempts.key_of(job, event.data.attempt)):
                self._awaiting_backup.add(event.id)
                raise NotYetError(self._settings.backup_seconds + 1)
            self._awaiting_backup.discard(event.id)

    def _on_job(self, job: JobSummary, gone: bool) -> None:
        if not gone and (self._attempts.unmetered(job) or self._attempts.outdated(job)):
            self._ended.add_after(job.uid, CATCH_UP_SECONDS)

    async def _catch_up(self, uid: str) -> None:
        if job := self._follower.jobs.get(uid):
            await self._attempts.close(job)
            await self._attempts.revise(job)

    async def _revise(self, uid: str) -> None:
        if job := self._follower.jobs.get(uid):
            await self._attempts.revise(await self._attempts.reread(job))

    async def _keep_time(self) -> None:
        interval = timedelta(seconds=self._settings.meter_seconds)
        while True:
            await asyncio.sleep(interval.total_seconds())
            self._meter_all(started_by=clock.now() - interval)

    def _meter_all(self, started_by: datetime) -> None:
        jobs = self._follower.jobs.values()
        active = [(job, attempt) for job in jobs if (attempt := job.active_attempt)]
        self._pods.forget_all_but({attempts.pods_of(job, attempt) for job, attempt in active})
        starts = {job.uid: attempt.scheduled_at for job, attempt in active if attempt.gpus}
        starts |= {pod.uid: pod.start for pod in self._pods.unmanaged.values()}
        lasting = {uid: start for uid, start in starts.items() if start <= started_by}
        for uid in self._rota.due(lasting, clock.now()):
            (self._unmanaged if uid in self._pods.unmanaged else self._running).add(uid)
        if self._follower.current.is_set():
            alive = {unmanaged.key_of(pod) for pod in self._pods.unmanaged.values()}
            alive |= {attempts.key_of(job, attempt.number) for job, attempt in active}
            for filed in self._records.unfinished():
                if filed.key not in alive and filed.end <= started_by:
                    self._abandoned.add(filed.key)

    async def _update_job(self, uid: str) -> None:
        if job := self._follower.jobs.get(uid):
            await self._attempts.update(await self._attempts.reread(job))

    async def _update_pod(self, uid: str) -> None:
        if pod := self._pods.unmanaged.get(uid):
            teams = Teams(self._quotas.values())
            await unmanaged.meter_pod(pod, self._records, self._catalogue, teams, clock.now())
            if pod.end:
                del self._pods.unmanaged[uid]

    async def _close_record(self, key: Key) -> None:
        """Its pods went unseen, so it ends where it was last metered. The truth may still come."""
        if (filed := self._records.find(key)) and not filed.final:
            usage = filed.usage.model_copy(update={"final": True, "estimated": True})
            await self._records.keep(key, usage)
