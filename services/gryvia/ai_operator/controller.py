"""Brings each job one step on: gather the facts, decide, commit, and only then act."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import structlog

from gryvia.ai_operator.colonies.controller import Colonies
from gryvia.ai_operator.copy_pods import CopyPods
from gryvia.ai_operator.desk import Desk
from gryvia.ai_operator.fault_records import FaultRecords
from gryvia.ai_operator.gpu_nodes.controller import GpuNodes
from gryvia.ai_operator.hearing import Hearing
from gryvia.ai_operator.kube_events import KubeEvents
from gryvia.ai_operator.kueue.seam import Kueue
from gryvia.ai_operator.lifecycle.decide import decide
from gryvia.ai_operator.lifecycle.draft import Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.removed import last_word
from gryvia.ai_operator.lifecycle.reports import only_reports
from gryvia.ai_operator.lifecycle.waiting import could_use_room
from gryvia.ai_operator.metrics.exporter import Exporter
from gryvia.ai_operator.pools.controller import Pools
from gryvia.ai_operator.reporter import Reporter
from gryvia.ai_operator.scheduler import Bid, Scheduler
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored, read_job
from gryvia.ai_operator.subscriptions import Subscriptions
from gryvia.ai_operator.templates import Templates
from gryvia.ai_operator.ties.chains import Chains
from gryvia.ai_operator.ties.heirlooms import Heirlooms
from gryvia.ai_operator.ties.turns import Turns
from gryvia.ai_operator.workload.executor import Executor, key_of
from gryvia.ai_operator.workload.objects import name_is_taken
from gryvia.ai_operator.workload.watch import AttemptKey, Sightings
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ConflictError, NotFoundError
from gryvia.runtime.outbox import Outbox
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.runtime.slices import apply_status
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.placement import Placement
from gryvia.schema.events import JobRef, SliceName, final_slices
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.names import FINALIZER
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary

log = structlog.get_logger()

WORKERS = 32
IN_CASE_IT_FAILS_SECONDS = 1.0
DELETION_WAITS = "Deleted. The object stays until NATS is back and has its last events."


class AIOperator:
    def __init__(self, context: Context, settings: OperatorSettings) -> None:
        self._kube, self._bus, self._settings = context.kube, context.bus, settings
        self._is_working = False
        self._queue = WorkQueue("jobs", self._reconcile, workers=WORKERS)
        self._reporter = Reporter(context.kube, self._report)
        self._being_replaced: set[str] = set()
        """The versions of jobs over which a status is being written."""
        self._jobs: Cache[Stored] = Cache(context.kube, AI_JOB, self._read)
        self._scheduler = Scheduler(context, self._queue.add)
        self._hearing = Hearing(context, settings, self._jobs.__contains__, self._reconsider)
        pods, nodes = self._scheduler.inventory.pods, self._scheduler.inventory.nodes
        self._sightings = Sightings(context.kube, pods, self._is_active, self._queue.add)
        self._executor = Executor(context.kube, self._sightings, nodes, settings)
        inventory, wake = self._scheduler.inventory, self._queue.add
        self._kueue = Kueue(context.kube, settings, self._jobs, inventory, self._sightings, wake)
        self._pools = Pools(context.kube, self._jobs, self._scheduler, settings, wake)
        self._outbox = Outbox(context.bus, SliceName.JOB, self._on_published)
        self._kube_events = KubeEvents(context.kube)
        self._faults = FaultRecords(context.kube, nodes, settings)
        self._chains, self._turns = Chains(self._queue.add), Turns(self._queue.add)
        self._heirlooms = Heirlooms(context.kube)
        self._templates = Templates(context.kube)
        self._gpu_nodes = GpuNodes(context.kube, self._scheduler.inventory)
        self._colonies = Colonies(context.kube, self._jobs, self._queue.add, settings)
        self._desk = Desk(context)
        self._copy_pods = CopyPods(context.kube, self._jobs)
        self._subscriptions = Subscriptions(context, settings)
        self._exporter = Exporter(context.bus, self._jobs, self._scheduler.inventory, settings)
        self._jobs.listen(self._on_job)
        self._hearing.guards.listen(lambda _guard, _gone: self._reconsider_all())
        self._bus.listen(self._reconsider_all)

    @property
    def is_ready(self) -> bool:
        return self._is_working and self._desk.is_open

    async def run(self) -> None:
        parts = (self._jobs, self._desk, self._subscriptions, self._copy_pods)
        await run_together(*(part.run() for part in parts), self._observe())

    async def _observe(self) -> None:
        await self._jobs.synced.wait()  # first, so that each pod finds its attempt
        watchers = (self._scheduler.inventory, self._sightings, self._hearing, self._kueue)
        await run_together(*(watcher.run() for watcher in watchers), self._work())

    async def _work(self) -> None:
        await self._scheduler.inventory.synced()
        await self._sightings.synced()
        await self._hearing.guards.synced.wait()
        self._is_working = True
        parts = (self._scheduler, self._queue, self._reporter, self._kube_events, self._faults)
        others = (self._pools, self._heirlooms, self._templates, self._gpu_nodes, self._colonies)
        await run_together(
            *(part.run() for part in (*parts, self._outbox, self._exporter, *others))
        )

    def _read(self, raw: Json) -> Stored:
        return self._kueue.claim(read_job(raw, self._jobs.get(raw["metadata"]["uid"])))

    def _is_active(self, key: AttemptKey) -> bool:
        namespace, uid, number = key
        stored = self._jobs.get(uid)
        if not stored or stored.job.namespace != namespace:
            return False
        attempt = stored.job.status.active_attempt
        return attempt is not None and attempt.number == number

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job, summary = stored.job, stored.summary
        self._chains.track(job, gone)
        self._turns.track(job, gone)
        self._heirlooms.track(stored, gone)
        self._templates.track(job, gone)
        if gone:
            job = last_word(job, self._facts(stored, clock.now()), self._settings)
            summary = JobSummary.of(job, summary.demand)
        self._outbox.offer(JobRef.of(job), job.history, summary, final_slices(job))
        if job.status.attempts and not job.status.active_attempt:
            key = key_of(job, job.status.attempts[-1])
            self._sightings.forget(key)
            self._executor.forget(key)
        if gone:
            self._scheduler.withdraw(job.uid)
            self._outbox.forget(job.uid)
            self._hearing.forget(job.uid)
        else:
            self._reconsider(job.uid, among_all=not self._is_working)

    def _on_published(self, uid: str) -> None:
        if (stored := self._jobs.get(uid)) and stored.job.is_deleting:
            self._queue.add(uid)

    def _reconsider_all(self) -> None:
        for uid in self._jobs:
            self._reconsider(uid, among_all=True)

    def _reconsider(self, uid: str, *, among_all: bool = False) -> None:
        # The bid is renewed here and not in the queue, so that a pass sees all rivals at once.
        if stored := self._jobs.get(uid):
            self._bid(stored, clock.now())
            self._queue.add(uid, can_wait=among_all and not stored.summary.active_attempt)

    def _bid(self, stored: Stored, now: datetime) -> None:
        job, decisions = stored.job, self._hearing.decisions(stored.job, now)
        ticket, plan = decisions.ticket, job.status.preemption
        is_open = decisions.nomination and stored.summary.is_waiting and not decisions.due
        is_admitted = bool(ticket and ticket.decision is Admission.ADMITTED)
        # Without NATS no ticket comes, so room that is reserved for a queued job would stand idle.
        may_start = is_admitted or self._bus.up.is_set()
        is_planned = may_start and not (stored.problem or job.placed_by)
        bid = Bid(
            stored.summary,
            admitted=is_admitted,
            could_use_room=is_planned and could_use_room(job, decisions, now),
            awaits_word=decisions.due is not None,
            nominees=plan.victims if plan and is_open else None,
        )
        self._scheduler.update(bid)

    def _facts(self, stored: Stored, now: datetime) -> Facts:
        job, summary, inventory = stored.job, stored.summary, self._scheduler.inventory
        facts = Facts(now, self._bus.up.is_set(), self._hearing.decisions(job, now), stored.problem)
        if attempt := job.status.active_attempt:
            executor = self._kueue.executor if job.status.kueue else self._executor
            return replace(
                facts,
                preemptor=self._scheduler.preemptor_of(summary),
                members=self._sightings.members(summary, key_of(job, attempt)),
                workload=executor.facts(summary, attempt),
                nodes={name: inventory.pulse(name, now) for name in attempt.nodes if name},
            )
        case = self._scheduler.hand_out(job.uid)
        is_placed = isinstance(case.verdict, Placement)
        return replace(
            facts,
            fellows=self._chains.jobs_in(job.namespace),
            is_its_turn=self._turns.is_turn_of(job),
            reservation=case.reservation,
            verdict=case.verdict,
            verdict_since=case.verdict_since,
            answer=case.answer,
            victims_due=self._scheduler.victims_due(summary, now),
            name_is_taken=is_placed and name_is_taken(job, inventory.pods.values()),
        )

    async def _reconcile(self, uid: str) -> None:
        await self._kueue.catch_up(uid)
        if not (stored := self._jobs.get(uid)):
            return
        job = stored.job
        if job.deleted_at:
            await self._let_go(job)
        elif not (job.is_deleting or FINALIZER in job.metadata.finalizers):
            await self._set_finalizers(job, [*job.metadata.finalizers, FINALIZER])
        elif job.expires and not job.is_deleting:
            await self._expire(job, job.expires)
        else:
            await self._step(stored)

    async def _expire(self, job: AIJob, due: datetime) -> None:
        if (seconds := (due - clock.now()).total_seconds()) > 0:
            self._queue.add_after(job.uid, seconds)
        else:
            await self._kube.delete(AI_JOB, job.namespace, job.name, uid=job.uid)

    def _plan(self, stored: Stored) -> tuple[Facts, Plan]:
        job, now = stored.job, clock.now()
        self._bid(stored, now)  # time alone may have changed it
        facts = self._kueue.inform(stored, self._facts(stored, now))
        decide_on = self._colonies.decide if job.spec.colony else decide
        plan = self._pools.around(stored, facts, lambda it: decide_on(job, it, self._settings))
        if plan.wake_at:
            self._queue.add_after(job.uid, (plan.wake_at - now).total_seconds())
        return facts, plan

    async def _step(self, stored: Stored) -> None:
        job = stored.job
        facts, plan = self._plan(stored)
        if plan.status != job.status:
            if job.placed_by or not only_reports(job.status, plan.status):
                # The stored result queues the job again, and is acted on then.
                await self._commit(job, plan.status)
                return
            self._reporter.request(job.uid)
        if (again := await self._act(stored, facts)) is not None:
            self._queue.add_after(job.uid, again)

    async def _report(self, uid: str) -> None:
        """Store what there is to report by now. Anything more is `_step`'s to store."""
        if (stored := self._jobs.get(uid)) and not stored.job.status.phase.is_final:
            job, (_, plan) = stored.job, self._plan(stored)
            if not only_reports(job.status, plan.status):
                self._queue.add(uid)
            elif plan.status != job.status:
                await self._commit(job, plan.status)

    async def _act(self, stored: Stored, facts: Facts) -> float | None:
        job = stored.job
        if job.status.kueue:
            return await self._kueue.carry_out(stored, facts)
        attempt = job.status.active_attempt
        return await self._executor.carry_out(job, attempt, facts) if attempt else None

    async def _commit(self, job: AIJob, status: JobStatus) -> None:
        """If the job has changed meanwhile, nothing is stored, and the watch brings it back."""
        if (version := job.metadata.resource_version) in self._being_replaced:
            self._queue.add_after(job.uid, IN_CASE_IT_FAILS_SECONDS)
            return
        own = status.model_dump(mode="json", exclude_none=True, exclude={*map(str, SliceName)})
        self._being_replaced.add(version)
        try:
            raw = await apply_status(self._kube, JobRef.of(job), own, version)
        except (ConflictError, NotFoundError):
            return
        finally:
            self._being_replaced.remove(version)
        self._jobs.observe(raw)
        self._exporter.note(job, status)
        self._kube_events.note(job, status)
        if job.status.active_attempt and not status.active_attempt:
            self._faults.note(job.model_copy(update={"status": status}))
        log.info("job", namespace=job.namespace, job=job.name, phase=status.phase, wait=status.wait)

    async def _let_go(self, job: AIJob) -> None:
        """A deleted job's object goes once its last events are safe, and no job needs it."""
        finalizers = job.metadata.finalizers
        if FINALIZER not in finalizers or self._chains.is_awaited(job):
            return
        if self._outbox.is_flushed(job.uid):
            await self._heirlooms.bequeath(job)
            await self._set_finalizers(job, [other for other in finalizers if other != FINALIZER])
        elif not self._bus.up.is_set() and job.status.message != DELETION_WAITS:
            await self._commit(job, job.status.model_copy(update={"message": DELETION_WAITS}))

    async def _set_finalizers(self, job: AIJob, finalizers: list[str]) -> None:
        metadata = {"finalizers": finalizers, "resourceVersion": job.metadata.resource_version}
        with suppress(ConflictError, NotFoundError):
            await self._kube.patch(AI_JOB, job.namespace, job.name, {"metadata": metadata})
