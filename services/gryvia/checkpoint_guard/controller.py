"""Keeps each guarded job's slice in step with its guard, its trainer and its nodes."""

from dataclasses import replace
from datetime import datetime, timedelta

from gryvia.checkpoint_guard import decide
from gryvia.checkpoint_guard.decide import Trainer
from gryvia.checkpoint_guard.endpoint import Endpoint
from gryvia.checkpoint_guard.identity import Caller, Identities
from gryvia.checkpoint_guard.reports import Order, Report, advanced, order_for
from gryvia.checkpoint_guard.settings import GuardSettings
from gryvia.checkpoint_guard.vigil import Vigil
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.follower import JobFollower
from gryvia.runtime.kube import NotFoundError
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.runtime.tasks import run_together
from gryvia.schema.checkpoint import CheckpointSlice, Finding, Verdict
from gryvia.schema.events import SliceName
from gryvia.schema.guard import CheckpointGuard, guard_of
from gryvia.schema.kinds import AI_JOB, CHECKPOINT_GUARD
from gryvia.schema.names import PAUSE_STALL_ANNOTATION
from gryvia.schema.summary import JobSummary


class GuardController:
    def __init__(self, context: Context, settings: GuardSettings) -> None:
        self._kube = context.kube
        self._settings = settings
        self._queue = WorkQueue("guarded-jobs", self._reconcile)
        self._follower = JobFollower(context, SliceName.CHECKPOINT, CheckpointSlice, self._on_job)
        self._guards = Cache(context.kube, CHECKPOINT_GUARD, CheckpointGuard.model_validate)
        self._guards.listen(self._on_guard)
        self._endpoint = Endpoint(Identities(context.kube), self._take_report)
        self._running: dict[str, CheckpointGuard] = {}
        """By the uid of each guarded job that has an attempt."""
        self._vigil = Vigil(context.kube, lambda: bool(self._running), self._review)
        self._trainers: dict[str, Trainer] = {}
        self._written_at: dict[str, datetime] = {}

    @property
    def is_ready(self) -> bool:
        return self._follower.current.is_set() and self._guards.synced.is_set()

    async def run(self) -> None:
        await run_together(
            self._follower.run(),
            self._guards.run(),
            self._queue.run(),
            self._vigil.run(),
            self._endpoint.serve(self._settings.trainer_address),
        )

    def _on_job(self, job: JobSummary, _gone: bool) -> None:
        self._queue.add(job.uid)

    def _on_guard(self, guard: CheckpointGuard, _gone: bool) -> None:
        for job in self._follower.jobs.values():
            if job.namespace == guard.namespace:
                self._queue.add(job.uid)

    def _take_report(self, caller: Caller, report: Report) -> Order | None:
        job = self._follower.jobs.get(caller.job_uid)
        if not (job and job.namespace == caller.namespace and job.attempts):
            return None
        if caller.attempt > job.attempts[-1].number:
            return None  # the pod has been quicker than its event
        order = order_for(job, caller.attempt)
        if order is not Order.QUIT:
            now, known = clock.now(), self._trainer_of(job)
            progress = advanced(known.progress if known else None, caller.attempt, report, now)
            moved_at = known.moved_at if known and known.has_not_moved_by(progress) else now
            self._trainers[job.uid] = Trainer(progress, moved_at, report.stopped)
            self._queue.add(job.uid)
        return order

    def _trainer_of(self, job: JobSummary) -> Trainer | None:
        """One that only an earlier leader has heard gets its whole time to be heard again."""
        number = job.attempts[-1].number if job.attempts else 0
        if (trainer := self._trainers.get(job.uid)) and trainer.progress.attempt == number:
            return trainer
        stored = self._follower.slices.get(job.uid)
        if job.active_attempt and stored and (progress := stored.progress_of(number)):
            self._trainers[job.uid] = Trainer(progress, clock.now())
            return self._trainers[job.uid]
        return None

    def _review(self) -> None:
        for uid, guard in self._running.items():
            if (job := self._follower.jobs.get(uid)) and self._judge(job, guard):
                self._queue.add(uid)

    def _judge(self, job: JobSummary, guard: CheckpointGuard | None) -> Verdict | None:
        if not (attempt := job.active_attempt):
            return None
        now, stored = clock.now(), self._follower.slices.get(job.uid)
        return decide.judge(
            attempt,
            stored.verdict_on(attempt.number) if stored else None,
            guard.spec if guard else None,
            self._trainer_of(job),
            self._vigil.nodes,
            calm_since=self._vigil.calm_since(now),
            now=now,
        )

    async def _reconcile(self, uid: str) -> None:
        await self._guards.synced.wait()
        await self._follower.current.wait()
        job = self._follower.jobs.get(uid)
        guard = guard_of(job.namespace, job.labels, self._guards.values()) if job else None
        if job and guard and job.active_attempt:
            self._running[uid] = guard
            self._vigil.wake()
        else:
            self._running.pop(uid, None)
        if job:
            await self._update(job, guard)
        # One that ended during the write is queued again, and its last report is still to store.
        if _is_over(job) and _is_over(self._follower.jobs.get(uid)):
            self._trainers.pop(uid, None)
            self._written_at.pop(uid, None)

    async def _update(self, job: JobSummary, guard: CheckpointGuard | None) -> None:
        verdict = self._judge(job, guard)
        if verdict and verdict.finding is Finding.STALLED and await self._is_being_debugged(job):
            self._trainers[job.uid] = replace(self._trainers[job.uid], moved_at=clock.now())
            verdict = None
        now = clock.now()
        wanted = stored = self._follower.slices.get(job.uid)
        if guard and (job.wants_to_run or (verdict and not stored)):
            wanted = decide.with_settings(stored, guard, now)
        if not wanted:
            return
        if trainer := self._trainers.get(job.uid):
            wanted = decide.with_progress(wanted, trainer.progress)
        if verdict:
            wanted = decide.with_verdict(wanted, verdict)
        if wanted == stored:
            return
        usual = timedelta(seconds=self._settings.progress_seconds)
        delay = decide.write_delay(stored, wanted, usual, ending=not job.active_attempt)
        if (last := self._written_at.get(job.uid)) and now < last + delay:
            self._queue.add_after(job.uid, (last + delay - now).total_seconds())
        elif await self._follower.write(job, wanted):
            self._written_at[job.uid] = now

    async def _is_being_debugged(self, job: JobSummary) -> bool:
        """Annotations are in no event. Reading them here also heeds one set a moment ago."""
        try:
            metadata = (await self._kube.get(AI_JOB, job.namespace, job.name))["metadata"]
        except NotFoundError:
            return False
        value: str = metadata.get("annotations", {}).get(PAUSE_STALL_ANNOTATION, "false")
        return value.lower() != "false"


def _is_over(job: JobSummary | None) -> bool:
    return not (job and (job.wants_to_run or job.active_attempt))
