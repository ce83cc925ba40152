"""Carries out an attempt in the Job that Kueue has resumed. It never touches `suspend`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from gryvia.ai_operator.kueue.handed import HandedJobs
from gryvia.ai_operator.kueue.objects import stamp
from gryvia.ai_operator.kueue.sights import HandedJob
from gryvia.ai_operator.lifecycle.facts import Member
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.workload.executor import Executor, Progress, for_each
from gryvia.ai_operator.workload.objects import Blueprint
from gryvia.ai_operator.workload.watch import Sightings
from gryvia.runtime.kube import Kube, NotFoundError
from gryvia.schema import names
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import BATCH_JOB, POD, SERVICE, Json, Kind
from gryvia.schema.pod import Pod
from gryvia.schema.pod_sets import pod_sets
from gryvia.schema.summary import JobSummary


class KueueExecutor(Executor):
    def __init__(
        self,
        kube: Kube,
        sightings: Sightings,
        settings: OperatorSettings,
        handed: HandedJobs,
    ) -> None:
        super().__init__(kube, sightings, {}, settings)
        self._handed = handed

    async def adopt(self, job: AIJob, attempt: Attempt, pods: Sequence[Pod]) -> None:
        """Give the Job and its new pods the attempt's number. They are then ranks like any."""
        if (handed := self._handed.get(job.uid)) and handed.attempt != attempt.number:
            labels = {names.ATTEMPT_LABEL: str(attempt.number)}
            await self._amend(BATCH_JOB, handed, {"metadata": {"labels": labels}})
        if pods:
            sets = pod_sets(job)
            await for_each(
                pods, lambda it: self._amend(POD, it, stamp(job, attempt, sets, it.index))
            )

    def _ranks_by_workload(self, job: JobSummary) -> Mapping[str, range]:
        return {job.demand.pod_sets[0].name: range(len(job.demand.ranks))}

    def _to_create(self, blueprint: Blueprint) -> list[tuple[Kind, Json]]:
        return [(kind, wanted) for kind, wanted in blueprint.objects() if kind is SERVICE]

    def _is_created(self, job: AIJob, attempt: Attempt) -> bool:
        """The Job was there before the attempt, so it says nothing of the Services."""
        return attempt.started_at is not None

    def _node_to_give(self, job: AIJob, attempt: Attempt, rank: int) -> None:
        """kube-scheduler chooses it."""

    async def _stop(
        self, job: AIJob, attempt: Attempt, members: Sequence[Member], progress: Progress
    ) -> None:
        handed = self._handed.get(job.uid)
        stay = [member for member in members if member.is_live and not member.pod.terminating]
        if attempt.outcome is not Outcome.PREEMPTED or (stay and not (handed and handed.suspended)):
            await super()._stop(job, attempt, members, progress)
            return
        # An evicted Job keeps its place in Kueue's line, and removes its pods itself. It would
        # count one that was deleted from here as failed.
        await self._save_logs(job, attempt, members, progress)
        await self._hurry(attempt, [m for m in members if m.pod.terminating], progress)
        progress.stopped = True

    async def _halt(self, job: AIJob, name: str, *, keep: bool) -> None:
        """Kueue would resume a suspended Job, but frees the quota of one past its deadline."""
        if not keep:
            await self._handed.delete(job.uid)
        elif (handed := self._handed.get(job.uid)) and not handed.is_over:
            await self._amend(BATCH_JOB, handed, {"spec": {"activeDeadlineSeconds": 1}})

    async def _amend(self, kind: Kind, target: HandedJob | Pod, patch: Json) -> None:
        """The uid keeps the patch off a later object of the same name."""
        patch = patch | {"metadata": patch.get("metadata", {}) | {"uid": target.uid}}
        with suppress(NotFoundError):
            await self._kube.patch(kind, target.namespace, target.name, patch)
