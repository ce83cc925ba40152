"""All that the controller calls. A job that names no queue passes through untouched."""

import asyncio
from collections.abc import Callable

from gryvia.ai_operator.kueue.api import KueueApi
from gryvia.ai_operator.kueue.decide import Standing
from gryvia.ai_operator.kueue.executor import KueueExecutor
from gryvia.ai_operator.kueue.handed import HandedJobs
from gryvia.ai_operator.kueue.supplier import Supplier
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.waiting import could_use_room
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.ai_operator.workload.executor import key_of
from gryvia.ai_operator.workload.watch import Sightings
from gryvia.runtime.cache import Cache
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.kube import Kube
from gryvia.runtime.tasks import run_together
from gryvia.schema import hand_over
from gryvia.schema.attempt import Attempt
from gryvia.schema.job import AIJob
from gryvia.schema.pod import Pod
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary


class Kueue:
    def __init__(
        self,
        kube: Kube,
        settings: OperatorSettings,
        jobs: Cache[Stored],
        inventory: Inventory,
        sightings: Sightings,
        wake: Callable[[str], None],
    ) -> None:
        self._enabled, self._wake = settings.kueue, wake
        self._jobs, self._inventory, self._sightings = jobs, inventory, sightings
        self._api = KueueApi(kube, self._on_kueue)
        self._handed = HandedJobs(kube, inventory.pods, wake)
        self._supplier = Supplier(kube, settings, inventory, self._api, self._handed, wake)
        self.executor = KueueExecutor(kube, sightings, settings, self._handed)
        self._is_needed = asyncio.Event()
        self._unfinished: set[str] = set()
        jobs.listen(self._on_job)
        inventory.listen_to_nodes(lambda _node, _gone: self._wake_unsupplied())

    async def run(self) -> None:
        if self._enabled:
            await run_together(self._api.run(), self._handed.cache.run())
        else:  # only to see out what was handed over before it was switched off
            await self._is_needed.wait()
            await self._handed.cache.run()

    def claim(self, stored: Stored) -> Stored:
        job = hand_over.claimed(stored.job, enabled=self._enabled)
        if job is stored.job or stored.problem:
            return stored
        return Stored(job, JobSummary.of(job, stored.summary.demand))

    async def catch_up(self, uid: str) -> None:
        """Comes before each decision on a job."""
        if not (uid in self._unfinished or self._handed.get(uid)):
            return
        await self._handed.cache.synced.wait()
        if self._enabled:
            await self._api.has_looked.wait()
        if not (stored := self._jobs.get(uid)):
            return
        if not (attempt := stored.job.status.active_attempt):
            await self._supplier.take_back(stored)
        elif not attempt.outcome:
            await self._look_for_eviction(stored, attempt)

    def inform(self, stored: Stored, facts: Facts) -> Facts:
        job, record = stored.job, stored.job.status.kueue
        if record and job.status.active_attempt:
            return self._running(job, facts).informed(job, facts)
        if record:
            return self._supplier.standing(stored, record.queue, facts).informed(job, facts)
        if job.status.notice or hand_over.queue_of(job) or hand_over.priority_class_of(job):
            return Standing(self._enabled).informed(job, facts)
        return facts

    async def carry_out(self, stored: Stored, facts: Facts) -> float | None:
        """For a job that is handed over, once its status is stored. As `Executor.carry_out`."""
        job, record, standing = stored.job, stored.job.status.kueue, facts.placer
        assert record
        assert isinstance(standing, Standing)
        if not (attempt := job.status.active_attempt):
            if stored.summary.wants_to_run and _has_ticket(job, facts):
                await self._supplier.supply(stored, record.queue, standing, facts)
            return None
        if not attempt.outcome:
            await self.executor.adopt(job, attempt, self._handed.newcomers(job.uid))
        again = await self.executor.carry_out(job, attempt, facts)
        if not attempt.outcome:
            await self._supplier.follow_priority(job)
        return again

    async def _look_for_eviction(self, stored: Stored, attempt: Attempt) -> None:
        job, record = stored.job, stored.job.status.kueue

        def casualties() -> list[Pod]:
            members = self._sightings.members(stored.summary, key_of(job, attempt))
            return [member.pod for member in members if member.has_failed]

        await self._handed.check(job.uid, casualties)
        handed, view = self._handed.get(job.uid), self._api.view
        if view and handed and record and handed.admission != record.admission:
            await view.reread(job.namespace, handed.uid)

    def _running(self, job: AIJob, facts: Facts) -> Standing:
        handed, view, inventory = self._handed.get(job.uid), self._api.view, self._inventory
        nodes = (inventory.nodes.get(member.pod.node or "") for member in facts.members)
        return Standing(
            handed=handed,
            workload=view.workload_of(handed.uid) if view and handed else None,
            gpu_types={node.name: node.gpu_type for node in nodes if node and node.gpu_type},
            prices=inventory.cluster.prices,
        )

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job, status = stored.job, stored.job.status
        if status.kueue and not gone and (status.active_attempt or not status.phase.is_final):
            self._unfinished.add(job.uid)
            self._is_needed.set()
        else:
            self._unfinished.discard(job.uid)
            self._supplier.forget(job.uid)
        if status.attempts and (gone or not status.active_attempt):
            self.executor.forget(key_of(job, status.attempts[-1]))

    def _on_kueue(self, batch_job: str | None) -> None:
        if batch_job is None:
            for uid in self._unfinished:
                self._wake(uid)
        elif handed := self._handed.cache.get(batch_job):
            self._wake(handed.job_uid)

    def _wake_unsupplied(self) -> None:
        for uid in self._unfinished:
            if not self._handed.get(uid):
                self._wake(uid)


def _has_ticket(job: AIJob, facts: Facts) -> bool:
    ticket = facts.decisions.ticket
    is_admitted = ticket is not None and ticket.decision is Admission.ADMITTED
    return is_admitted and could_use_room(job, facts.decisions, facts.now)
