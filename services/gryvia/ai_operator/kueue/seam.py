"""All that the controller calls. A job that names no queue passes through untouched."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gryvia.ai_operator.kueue import gpu_labels, objects
from gryvia.ai_operator.kueue.api import KueueApi, View
from gryvia.ai_operator.kueue.decide import Standing
from gryvia.ai_operator.kueue.executor import KueueExecutor
from gryvia.ai_operator.kueue.handed import HandedJobs
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.waiting import could_use_room
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.ai_operator.workload.children import RefusedError, ensure
from gryvia.ai_operator.workload.executor import key_of
from gryvia.ai_operator.workload.guarding import ensure_library
from gryvia.ai_operator.workload.watch import Sightings
from gryvia.runtime.cache import Cache
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.kube import ApiError, Kube
from gryvia.runtime.tasks import run_together
from gryvia.schema import hand_over
from gryvia.schema.attempt import DEFAULT_GRACE_SECONDS, UNBOUND, Attempt, Outcome
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import HANDED_OVER, Wait
from gryvia.schema.kinds import BATCH_JOB, Json
from gryvia.schema.kueue import PRIORITY_CLASS_LABEL
from gryvia.schema.pod import Pod
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary

MOST_QUEUES_NAMED = 8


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
        self._kube, self._settings, self._wake = kube, settings, wake
        self._jobs, self._inventory, self._sightings = jobs, inventory, sightings
        self._api = KueueApi(kube, self._on_kueue)
        self._handed = HandedJobs(kube, inventory.pods, wake)
        self._executor = KueueExecutor(kube, sightings, settings, self._handed.get)
        self._is_needed = asyncio.Event()
        self._unfinished: set[str] = set()
        self._setbacks: dict[str, tuple[str, ApiError | RefusedError]] = {}
        """By the job's uid: the digest of a Job that could not be made, and why not."""
        jobs.listen(self._on_job)
        inventory.listen_to_nodes(lambda _node, _gone: self._wake_unhanded())

    async def run(self) -> None:
        if self._settings.kueue:
            await run_together(self._api.run(), self._handed.cache.run())
        else:  # only to see out what was handed over before it was switched off
            await self._is_needed.wait()
            await self._handed.cache.run()

    def claim(self, stored: Stored) -> Stored:
        job = hand_over.claimed(stored.job, enabled=self._settings.kueue)
        if job is stored.job or stored.problem:
            return stored
        return Stored(job, JobSummary.of(job, stored.summary.demand))

    async def catch_up(self, uid: str) -> None:
        """Before a job is decided on: take back a Job that it has no use for, and look afresh."""
        if not (
            (stored := self._jobs.get(uid)) and (uid in self._unfinished or self._handed.get(uid))
        ):
            return
        await self._handed.cache.synced.wait()
        if self._settings.kueue:
            await self._api.has_looked.wait()
        job, summary = stored.job, stored.summary
        if not (attempt := job.status.active_attempt):
            if self._is_unwanted(job, summary):
                await self._withdraw(uid)
            return

        def casualties() -> list[Pod]:
            members = self._sightings.members(summary, key_of(job, attempt))
            return [member.pod for member in members if member.has_failed and not attempt.outcome]

        await self._handed.check(uid, casualties)
        handed, view = self._handed.get(uid), self._api.view
        is_evicted = handed and handed.suspended and not attempt.outcome
        if handed and is_evicted and isinstance(view, View):
            await view.reread(job.namespace, handed.uid)

    def inform(self, stored: Stored, facts: Facts) -> Facts:
        job, summary = stored.job, stored.summary
        if job.status.kueue:
            if attempt := job.status.active_attempt:
                facts = replace(facts, workload=self._executor.facts(summary, attempt))
            return self._standing(job, summary, facts).informed(job, facts)
        is_concerned = job.status.condition(HANDED_OVER) or hand_over.queue_of(job)
        if is_concerned or hand_over.priority_class_of(job):
            return Standing(self._settings.kueue).informed(job, facts)
        return facts

    async def carry_out(self, stored: Stored, facts: Facts) -> float | None:
        """For a job that is handed over, once its status is stored. As `Executor.carry_out`."""
        job, standing = stored.job, facts.placer
        assert isinstance(standing, Standing)
        if not (attempt := job.status.active_attempt):
            if stored.summary.wants_to_run and _has_ticket(job, facts):
                await self._hand_over(stored, standing, facts)
            return None
        if not attempt.outcome:
            await self._executor.adopt(job, attempt, self._handed.newcomers(job.uid))
            await self._follow_priority(job)
        return await self._executor.carry_out(job, attempt, facts)

    def _standing(self, job: AIJob, summary: JobSummary, facts: Facts) -> Standing:
        assert job.status.kueue
        handed, view, cluster = self._handed.get(job.uid), self._api.view, self._inventory.cluster
        workload = view.workload_of(handed.uid) if handed and isinstance(view, View) else None
        standing = Standing(self._settings.kueue, handed, workload=workload)
        if job.status.active_attempt:
            nodes = (self._inventory.nodes.get(m.pod.node or "") for m in facts.members)
            types = {node.name: node.gpu_type for node in nodes if node and node.gpu_type}
            return replace(standing, gpu_types=types, prices=cluster.prices)
        team = cluster.teams.of(job.namespace)
        digest = objects.digest(job, job.status.kueue.queue, facts.decisions.guard, team)
        request = view.request_of(workload) if workload and isinstance(view, View) else None
        if request and not request.gpu_type:
            request = request.model_copy(update={"gpu_type": summary.demand.gpu_type})
        failed, error = self._setbacks.get(job.uid, (None, None))
        error = error if failed == digest and not handed else None
        trouble = f"Kubernetes says: {error.message}" if isinstance(error, ApiError) else None
        return replace(
            standing,
            digest=digest,
            request=request,
            obstacle=self._lack(job, summary) or trouble,
            refusal=str(error) if isinstance(error, RefusedError) else None,
        )

    def _lack(self, job: AIJob, summary: JobSummary) -> str | None:
        """What an administrator must set up first."""
        view, queue = self._api.view, job.status.kueue and job.status.kueue.queue
        if isinstance(view, str):
            return view
        if queue not in (queues := view.queues_in(job.namespace)):
            others = f", or name one of {', '.join(queues[:MOST_QUEUES_NAMED])}" if queues else ""
            return f'this namespace has no LocalQueue "{queue}". Have it created{others}'
        if (named := hand_over.priority_class_of(job)) and not view.has_class(named):
            return f'there is no WorkloadPriorityClass "{named}". Have it created'
        if not self._handed.get(job.uid) and self._gpu_labels(summary, view) == []:
            return (
                "no ResourceFlavor and no node has a label that names a GPU type which the job"
                " accepts and its quota allows. Check spec.gpuType, and the flavors' nodeLabels"
            )
        return None

    def _gpu_labels(self, job: JobSummary, view: View) -> list[Json] | None:
        """None if any node will do."""
        demand, team = job.demand, self._inventory.cluster.teams.of(job.namespace)
        if not demand.gpu_types and (team.allows(None) or not demand.gpus):
            return None
        return gpu_labels.requirements(
            lambda it: demand.accepts(it) and (team.allows(it) or not demand.gpus),
            view.flavors,
            self._inventory.nodes.values(),
        )

    def _is_unwanted(self, job: AIJob, summary: JobSummary) -> bool:
        """Of the Job of a job without an attempt. Without any ticket, it keeps its place."""
        status, handed = job.status, self._handed.get(job.uid)
        last = status.attempts[-1] if status.attempts else None
        if handed and last and status.phase.is_final and handed.attempt == last.number:
            # The one that ended the job keeps its pods' logs.
            return handed.suspended or last.outcome not in (Outcome.SUCCEEDED, Outcome.FAILED)
        is_barred = status.wait in (Wait.HELD, Wait.QUEUED)
        return is_barred or not (self._settings.kueue and status.kueue and summary.wants_to_run)

    async def _hand_over(self, stored: Stored, standing: Standing, facts: Facts) -> None:
        job, view = stored.job, self._api.view
        if handed := standing.handed:
            is_held = standing.workload and not standing.workload.is_active
            if handed.digest != standing.digest or (standing.is_spent(job) and not is_held):
                await self._withdraw(job.uid)
            else:
                await self._follow_priority(job)
        elif isinstance(view, View) and not self._lack(job, stored.summary):
            try:
                await self._create(stored, standing.digest, facts, view)
            except (ApiError, RefusedError) as error:
                known, self._setbacks[job.uid] = (
                    self._setbacks.get(job.uid),
                    (standing.digest, error),
                )
                if known and known[0] == standing.digest and isinstance(error, ApiError):
                    raise  # it is told of, and is tried again with back-off
                self._wake(job.uid)
            else:
                self._setbacks.pop(job.uid, None)

    async def _create(self, stored: Stored, digest: str, facts: Facts, view: View) -> None:
        job, guard = stored.job, facts.decisions.guard
        assert job.status.kueue
        any_attempt = Attempt(
            number=objects.NO_ATTEMPT,
            team="",
            nodes=[UNBOUND] * job.spec.pods,
            gpus=0,
            scheduled_at=facts.now,
            grace_seconds=guard.grace_seconds if guard else DEFAULT_GRACE_SECONDS,
        )
        blueprint = objects.HandOverBlueprint(
            job,
            any_attempt,
            guard,
            self._settings,
            queue=job.status.kueue.queue,
            digest=digest,
            gpu_labels=self._gpu_labels(stored.summary, view) or [],
        )
        await self._ensure_class(job, view)
        if guard:
            await ensure_library(self._kube, job.namespace)
        for kind, wanted in blueprint.objects():
            await ensure(self._kube, kind, wanted)

    async def _follow_priority(self, job: AIJob) -> None:
        handed, view, wanted = (
            self._handed.get(job.uid),
            self._api.view,
            objects.priority_class(job),
        )
        if handed and handed.priority_class != wanted and isinstance(view, View):
            await self._ensure_class(job, view)
            patch = {"metadata": {"labels": {PRIORITY_CLASS_LABEL: wanted}}}
            self._handed.cache.observe(
                await self._kube.patch(BATCH_JOB, handed.namespace, handed.name, patch)
            )

    async def _ensure_class(self, job: AIJob, view: View) -> None:
        if not hand_over.priority_class_of(job):
            await view.ensure_class(objects.priority_class(job), job.spec.priority)

    async def _withdraw(self, uid: str) -> None:
        if handed := self._handed.get(uid):
            await self._kube.delete(BATCH_JOB, handed.namespace, handed.name, uid=handed.uid)

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job, status = stored.job, stored.job.status
        if status.kueue and not gone and (status.active_attempt or not status.phase.is_final):
            self._unfinished.add(job.uid)
            self._is_needed.set()
        else:
            self._unfinished.discard(job.uid)
            self._setbacks.pop(job.uid, None)
        if status.attempts and (gone or not status.active_attempt):
            self._executor.forget(key_of(job, status.attempts[-1]))

    def _on_kueue(self, batch_job: str | None) -> None:
        if batch_job is None:
            for uid in self._unfinished:
                self._wake(uid)
        elif handed := self._handed.cache.get(batch_job):
            self._wake(handed.job_uid)

    def _wake_unhanded(self) -> None:
        for uid in self._unfinished:
            if not self._handed.get(uid):
                self._wake(uid)


def _has_ticket(job: AIJob, facts: Facts) -> bool:
    ticket = facts.decisions.ticket
    is_admitted = ticket is not None and ticket.decision is Admission.ADMITTED
    return is_admitted and could_use_room(job, facts.decisions, facts.now)
