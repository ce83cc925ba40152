"""Keeps a waiting job supplied with one Job in Kueue's queue, and takes back any other."""

from collections.abc import Callable
from typing import NamedTuple

from gryvia.ai_operator.kueue import gpu_labels, objects
from gryvia.ai_operator.kueue.api import KueueApi, View
from gryvia.ai_operator.kueue.decide import Standing
from gryvia.ai_operator.kueue.handed import HandedJobs
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.ai_operator.workload.children import RefusedError, ensure
from gryvia.ai_operator.workload.guarding import ensure_library
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.kube import ApiError, Kube
from gryvia.schema import hand_over
from gryvia.schema.attempt import Outcome
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Wait
from gryvia.schema.kinds import BATCH_JOB, Json
from gryvia.schema.kueue import PRIORITY_CLASS_LABEL
from gryvia.schema.summary import JobSummary

MOST_QUEUES_NAMED = 8
_NO_LABEL = (
    "no ResourceFlavor and no node has a label that names a GPU type which the job accepts and its"
    " quota allows. Check spec.gpuType, and the flavors' nodeLabels"
)


class _Setback(NamedTuple):
    """Why the Job with this digest could not be made."""

    digest: str
    error: ApiError | RefusedError


class Supplier:
    def __init__(
        self,
        kube: Kube,
        settings: OperatorSettings,
        inventory: Inventory,
        api: KueueApi,
        handed: HandedJobs,
        wake: Callable[[str], None],
    ) -> None:
        self._kube, self._settings, self._inventory = kube, settings, inventory
        self._api, self._handed, self._wake = api, handed, wake
        self._setbacks: dict[str, _Setback] = {}

    def standing(self, stored: Stored, queue: str, facts: Facts) -> Standing:
        job, handed, view = stored.job, self._handed.get(stored.job.uid), self._api.view
        team = self._inventory.cluster.teams.of(job.namespace)
        digest = objects.digest(job, queue, facts.decisions.guard, team)
        workload = view.workload_of(handed.uid) if view and handed else None
        request = view.request_of(workload) if view and workload else None
        if request and not request.gpu_type:
            request = request.model_copy(update={"gpu_type": stored.summary.demand.gpu_type})
        setback = self._setbacks.get(job.uid)
        error = setback.error if setback and setback.digest == digest and not handed else None
        trouble = f"Kubernetes says: {error.message}" if isinstance(error, ApiError) else None
        return Standing(
            enabled=self._settings.kueue,
            handed=handed,
            digest=digest,
            workload=workload,
            request=request,
            obstacle=self._lack(stored, queue) or trouble,
            refusal=str(error) if isinstance(error, RefusedError) else None,
        )

    async def supply(self, stored: Stored, queue: str, standing: Standing, facts: Facts) -> None:
        job, view = stored.job, self._api.view
        if handed := standing.handed:
            is_deactivated = standing.workload and not standing.workload.is_active
            if handed.digest != standing.digest or (standing.is_spent(job) and not is_deactivated):
                await self._handed.delete(job.uid)
            else:
                await self.follow_priority(job)
        elif view and not self._lack(stored, queue):
            blueprint = objects.HandOverBlueprint.of(
                job,
                facts.decisions.guard,
                self._settings,
                queue=queue,
                digest=standing.digest,
                gpu_labels=self._gpu_labels(stored.summary, view) or [],
            )
            await self._try_to_create(blueprint, view)

    async def take_back(self, stored: Stored) -> None:
        """The Job of a job that is out of line. One that only lacks a ticket keeps its place."""
        status, handed = stored.job.status, self._handed.get(stored.job.uid)
        last = status.attempts[-1] if status.attempts else None
        if handed and last and status.phase.is_final and handed.attempt == last.number:
            has_logs = last.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
            stays = has_logs and not handed.suspended
        else:
            is_handed_over = self._settings.kueue and status.kueue is not None
            is_barred = status.wait in (Wait.HELD, Wait.QUEUED)
            stays = is_handed_over and stored.summary.wants_to_run and not is_barred
        if not stays:
            await self._handed.delete(stored.job.uid)

    async def follow_priority(self, job: AIJob) -> None:
        handed, wanted = self._handed.get(job.uid), objects.priority_class(job)
        if handed and handed.priority_class != wanted and (view := self._api.view):
            await _ensure_class(job, view)
            patch = {"metadata": {"labels": {PRIORITY_CLASS_LABEL: wanted}}}
            raw = await self._kube.patch(BATCH_JOB, handed.namespace, handed.name, patch)
            self._handed.cache.observe(raw)

    def forget(self, uid: str) -> None:
        self._setbacks.pop(uid, None)

    def _lack(self, stored: Stored, queue: str) -> str | None:
        """What an administrator must set up first."""
        job = stored.job
        if not (view := self._api.view):
            return self._api.problem
        if queue not in (queues := view.queues_in(job.namespace)):
            others = f", or name one of {', '.join(queues[:MOST_QUEUES_NAMED])}" if queues else ""
            return f'this namespace has no LocalQueue "{queue}". Have it created{others}'
        if (named := hand_over.priority_class_of(job)) and not view.has_class(named):
            return f'there is no WorkloadPriorityClass "{named}". Have it created'
        if not self._handed.get(job.uid) and self._gpu_labels(stored.summary, view) == []:
            return _NO_LABEL
        return None

    def _gpu_labels(self, job: JobSummary, view: View) -> list[Json] | None:
        """None if any node will do."""
        demand, team = job.demand, self._inventory.cluster.teams.of(job.namespace)

        def accepts(gpu_type: str | None) -> bool:
            return demand.accepts(gpu_type) and (team.allows(gpu_type) or not demand.gpus)

        if accepts(None):
            return None
        return gpu_labels.requirements(accepts, view.flavors, self._inventory.nodes.values())

    async def _try_to_create(self, blueprint: objects.HandOverBlueprint, view: View) -> None:
        job = blueprint.job
        try:
            await _ensure_class(job, view)
            if blueprint.guard:
                await ensure_library(self._kube, job.namespace)
            for kind, wanted in blueprint.objects():
                await ensure(self._kube, kind, wanted)
        except (ApiError, RefusedError) as error:
            before = self._setbacks.get(job.uid)
            self._setbacks[job.uid] = _Setback(blueprint.digest, error)
            if before and before.digest == blueprint.digest and isinstance(error, ApiError):
                raise  # the status tells of it by now, and the work queue backs off
            self._wake(job.uid)
        else:
            self.forget(job.uid)


async def _ensure_class(job: AIJob, view: View) -> None:
    if not hand_over.priority_class_of(job):
        await view.ensure_class(objects.priority_class(job), job.spec.priority)
