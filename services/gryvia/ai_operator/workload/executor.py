"""Makes Kubernetes match a job's stored attempt: it creates, pins and stops the pods.

It acts only on what is committed, and every step can be repeated, so a crash anywhere is harmless.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar

from gryvia.ai_operator.lifecycle.consequences import has_retry_left
from gryvia.ai_operator.lifecycle.facts import Facts, Member, StartReport, WorkloadFacts
from gryvia.ai_operator.lifecycle.starting import unstarted
from gryvia.ai_operator.lifecycle.stopping import LAST_WORDS
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.workload.children import RefusedError, ensure
from gryvia.ai_operator.workload.guarding import ensure_library
from gryvia.ai_operator.workload.log_tails import save_log_tails
from gryvia.ai_operator.workload.objects import (
    Blueprint,
    host_services,
    workload_kind,
    workload_name,
)
from gryvia.ai_operator.workload.pinning import pinning_patch, shared_node, ungating_patch
from gryvia.ai_operator.workload.ranks import due_for_nodes, marks_of
from gryvia.ai_operator.workload.start_report import StartReports, absent_scheduler
from gryvia.ai_operator.workload.watch import AttemptKey, Sightings
from gryvia.runtime import clock
from gryvia.runtime.kube import STRATEGIC_PATCH, ApiError, Kube, NotFoundError
from gryvia.scheduling.nodes import Node
from gryvia.schema import names
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import POD, SERVICE, Json, Kind
from gryvia.schema.pod_sets import pod_sets
from gryvia.schema.summary import JobSummary

T = TypeVar("T")
REPORTS_BEFORE_GIVING_UP = 4
PODS_AT_ONCE = 16


def key_of(job: AIJob | JobSummary, attempt: Attempt) -> AttemptKey:
    return job.namespace, job.uid, attempt.number


@dataclass
class Progress:
    """What this process has done for an attempt. Losing it only repeats some steps."""

    created: bool = False
    logs_saved: bool = False
    hurried_for: datetime | None = None
    """The deadline that its pods have been given."""
    stopped: bool = False
    refusal: str | None = None
    report: StartReport = field(default_factory=StartReport)
    reported_at: datetime | None = None
    pulling_at: datetime | None = None
    ungated: set[str] = field(default_factory=set)


class Executor:
    def __init__(
        self,
        kube: Kube,
        sightings: Sightings,
        nodes: Mapping[str, Node],
        settings: OperatorSettings,
    ) -> None:
        self._nodes = nodes
        self._kube = kube
        self._sightings = sightings
        self._settings = settings
        self._progress: dict[AttemptKey, Progress] = {}
        self._watching_since = clock.now()
        self._pause = timedelta(seconds=settings.start_failure_seconds / REPORTS_BEFORE_GIVING_UP)
        self._reports = StartReports(
            kube,
            good_for_seconds=self._pause.total_seconds() / 2,
            longest_seconds=settings.start_timeout_seconds / 3,  # so a pull is seen in time
        )

    def facts(self, job: JobSummary, attempt: Attempt) -> WorkloadFacts:
        key = key_of(job, attempt)
        progress = self._progress.get(key) or Progress()
        workloads = self._sightings.workloads(key)
        went_unseen = bool(attempt.started_at) and not (workloads or progress.created)
        ranks = self._ranks_by_workload(job)
        ends = [workload.ended for workload in workloads if workload.ended]
        sets = sum(of_set.start < len(attempt.nodes) for of_set in ranks.values())
        return WorkloadFacts(
            done_ranks=frozenset(
                ranks[it.pod_set][index] for it in workloads for index in it.done_indexes
            ),
            ended=max(ends) if ends and len(ends) >= sets else None,
            last_progress=progress.pulling_at or self._watching_since,
            was_watched=self._watching_since <= attempt.scheduled_at,
            failed_pods=sum(workload.failed_pods for workload in workloads),
            complete=len(workloads) >= sets and all(workload.complete for workload in workloads),
            failure=next((workload.failure for workload in workloads if workload.failure), None),
            vanished=went_unseen or self._sightings.has_vanished(key),
            refusal=progress.refusal,
            stopped=progress.stopped,
            report=progress.report,
        )

    def forget(self, key: AttemptKey) -> None:
        self._progress.pop(key, None)

    async def carry_out(self, job: AIJob, attempt: Attempt, facts: Facts) -> float | None:
        """Returns the seconds after which the job should be decided on again, if it should."""
        members, guard = facts.members, facts.decisions.guard
        progress = self._progress.setdefault(key_of(job, attempt), Progress())
        if attempt.saving:
            # A pod that the cluster takes away goes, with its log, as soon as it has saved.
            if attempt.failure or any(member.pod.terminating for member in members):
                await self._save_logs(job, attempt, members, progress)
            return None
        if seconds := _last_words_left(job, attempt, members):
            await self._ungate_all(job, attempt, members, progress)
            return seconds
        if attempt.outcome:
            was_stopped = progress.stopped
            await self._stop(job, attempt, members, progress)
            return None if was_stopped else 0
        progress.created = progress.created or self._is_created(job, attempt)
        if not progress.created:
            blueprint = Blueprint(job, attempt, guard, self._settings, self._nodes)
            await self._create(blueprint, progress)
            if progress.refusal:
                return 0
        await self._ungate_all(job, attempt, members, progress)
        return await self._inquire(job, attempt, facts, progress)

    def _ranks_by_workload(self, job: JobSummary) -> Mapping[str, range]:
        return job.demand.ranks_by_set

    def _is_created(self, job: AIJob, attempt: Attempt) -> bool:
        """Workloads come last, so with them all there a restarted operator has nothing to make."""
        seen = self._sightings.workloads(key_of(job, attempt))
        return len(seen) >= len(pod_sets(job, len(attempt.nodes)))

    def _to_create(self, blueprint: Blueprint) -> list[tuple[Kind, Json]]:
        return blueprint.objects()

    def _node_to_give(self, job: AIJob, attempt: Attempt, rank: int) -> str | None:
        return None if shared_node(job.spec, attempt.nodes) else attempt.nodes[rank]

    async def _create(self, blueprint: Blueprint, progress: Progress) -> None:
        try:
            if blueprint.guard:
                await ensure_library(self._kube, blueprint.job.namespace)
            for kind, wanted in self._to_create(blueprint):
                await ensure(self._kube, kind, wanted)
        except RefusedError as error:
            progress.refusal = str(error)
        except ApiError as error:
            progress.report = StartReport(warning=error.message)
            raise
        else:
            progress.created, progress.report = True, StartReport()

    async def _ungate_all(
        self, job: AIJob, attempt: Attempt, members: Sequence[Member], progress: Progress
    ) -> None:
        due = [m for m in due_for_nodes(job.spec, members) if m.pod.uid not in progress.ungated]
        await for_each(due, lambda member: self._ungate(job, attempt, member))
        progress.ungated.update(member.pod.uid for member in due)

    async def _ungate(self, job: AIJob, attempt: Attempt, member: Member) -> None:
        pod, marks = member.pod, marks_of(job.spec, member)
        place = POD, pod.namespace, pod.name
        with suppress(NotFoundError):
            if not (node := self._node_to_give(job, attempt, member.rank)):
                patch = ungating_patch(pod.uid, marks)
                await self._kube.patch(*place, patch, content_type=STRATEGIC_PATCH)
                return
            raw = await self._kube.get(*place)
            gates = raw["spec"].get("schedulingGates", [])
            if raw["metadata"]["uid"] == pod.uid and {"name": names.PLACEMENT_GATE} in gates:
                await self._kube.patch(*place, pinning_patch(raw, node, marks))

    async def _inquire(
        self, job: AIJob, attempt: Attempt, facts: Facts, progress: Progress
    ) -> float | None:
        """While a rank has not started, ask now and then what holds it up."""
        waiting = [pod for _, pod in unstarted(attempt, facts)]
        if not waiting:
            progress.report = StartReport()
            return None
        now = clock.now()
        due = (progress.reported_at or attempt.scheduled_at) + self._pause
        if now < due:
            return (due - now).total_seconds()
        workloads = self._sightings.workloads(key_of(job, attempt))
        pods = {pod.uid for pod in waiting if pod and not pod.gated}
        uids = pods or {workload.uid for workload in workloads}
        progress.report = await self._reports.on(job.namespace, uids)
        if not (progress.report.warning or progress.report.pulling):
            progress.report = StartReport(absent_scheduler(job.spec, facts.members))
        progress.reported_at = now
        if progress.report.pulling:
            progress.pulling_at = now
        return 0

    async def _stop(
        self, job: AIJob, attempt: Attempt, members: Sequence[Member], progress: Progress
    ) -> None:
        await self._save_logs(job, attempt, members, progress)
        # Whoever deleted a pod before may have given it a longer grace.
        was_deleted = not progress.stopped and any(m.is_live and m.pod.terminating for m in members)
        if attempt.is_stuck or attempt.saving is not None or was_deleted:
            await self._hurry(attempt, members, progress)
        if not progress.stopped:
            sets, is_last = pod_sets(job), _is_last(job, attempt)
            # The last attempt keeps its finished pods, and so their whole logs.
            keep = is_last and job.spec.clean_pod_policy != "All"
            for pod_set in sets:
                await self._halt(job, workload_name(job, attempt, pod_set.name), keep=keep)
            if is_last and not keep:
                await self._remove_services(job, {name for name, *_ in host_services(job, sets)})
            progress.stopped = True
        # Not left to the garbage collector, which would miss pods that have been orphaned.
        await for_each(
            [member for member in members if member.is_live and not member.pod.terminating],
            lambda m: self._kube.delete(POD, m.pod.namespace, m.pod.name, uid=m.pod.uid),
        )

    async def _save_logs(
        self, job: AIJob, attempt: Attempt, members: Sequence[Member], progress: Progress
    ) -> None:
        if not (progress.logs_saved or job.is_deleting):
            await save_log_tails(self._kube, job, attempt, members)
        progress.logs_saved = True

    async def _hurry(self, attempt: Attempt, members: Sequence[Member], progress: Progress) -> None:
        """Give the pods until the deadline, in place of their own grace.

        This comes before their workload goes, since a kubelet keeps to the first grace it sees.
        It is never 0, which would drop a lost pod from the books while it may still be running.
        """
        if not attempt.deadline or progress.hurried_for == attempt.deadline:
            return
        grace = max(1, math.ceil((attempt.deadline - clock.now()).total_seconds()))
        await for_each(
            [member for member in members if member.is_live],
            lambda m: self._kube.delete(
                POD, m.pod.namespace, m.pod.name, uid=m.pod.uid, grace_seconds=grace
            ),
        )
        progress.hurried_for = attempt.deadline

    async def _halt(self, job: AIJob, name: str, *, keep: bool) -> None:
        kind = workload_kind(job)
        with suppress(NotFoundError):
            metadata = (await self._kube.get(kind, job.namespace, name))["metadata"]
            if metadata.get("labels", {}).get(names.JOB_UID_LABEL) != job.uid:
                return
            if keep:
                await self._kube.patch(kind, job.namespace, name, {"spec": {"suspend": True}})
            else:
                await self._kube.delete(kind, job.namespace, name, uid=metadata["uid"])

    async def _remove_services(self, job: AIJob, called: set[str]) -> None:
        for name in sorted(called):
            with suppress(NotFoundError):
                metadata = (await self._kube.get(SERVICE, job.namespace, name))["metadata"]
                if metadata.get("labels", {}).get(names.JOB_UID_LABEL) == job.uid:
                    await self._kube.delete(SERVICE, job.namespace, name, uid=metadata["uid"])


def _is_last(job: AIJob, attempt: Attempt) -> bool:
    """Whether its program has ended the job, or will have once its failure is confirmed."""
    if attempt.outcome is not Outcome.FAILED:
        return attempt.outcome is Outcome.SUCCEEDED
    is_doomed = attempt.unconfirmed and not has_retry_left(job.spec, job.status)
    return is_doomed or job.status.phase is Phase.FAILED


def _last_words_left(job: AIJob, attempt: Attempt, members: Sequence[Member]) -> float:
    """The seconds for which the ranks that a success did not wait for may still run."""
    is_patient = job.spec.clean_pod_policy == "None" and not job.is_deleting
    if not (attempt.outcome is Outcome.SUCCEEDED and attempt.stopping_at and is_patient):
        return 0
    ended = {member.rank for member in members if not member.is_live}
    if len(ended) == len(attempt.nodes):
        return 0
    return max(0, (attempt.stopping_at + LAST_WORDS - clock.now()).total_seconds())


async def for_each(pods: Sequence[T], act: Callable[[T], Awaitable[None]]) -> None:
    for start in range(0, len(pods), PODS_AT_ONCE):
        await asyncio.gather(*map(act, pods[start : start + PODS_AT_ONCE]))
