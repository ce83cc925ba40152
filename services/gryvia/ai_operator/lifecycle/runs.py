"""When an attempt's pods ran, which is what it is charged for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from gryvia.ai_operator.lifecycle.facts import Facts, Member
from gryvia.schema.attempt import Attempt, Outcome, PodTimes, Run
from gryvia.schema.job import AIJob
from gryvia.schema.pod_sets import Demand


class _Span(NamedTuple):
    start: datetime
    end: datetime
    estimated: bool


def run_time(attempt: Attempt, facts: Facts) -> float:
    """Up to the pods' own end, which may be long past if the operator was away."""
    end = facts.now
    if attempt.outcome is not Outcome.TIMED_OUT:
        if not attempt.started_at:
            return 0
        ends = (_end_of(member, attempt, facts)[0] for member in facts.members)
        end = max(ends, default=facts.workload.ended or end)
    return max(0, (end - attempt.scheduled_at).total_seconds())


def note_pod_times(attempt: Attempt, facts: Facts) -> None:
    """Stopping deletes the pods, and an operator that takes over meanwhile may find none.

    Only a pod or a start that is new is worth a write. An end that goes unstored is estimated.
    """
    noted = {(rank, it.start): it.end for it in attempt.pod_times or () for rank in it.ranks}
    seen = {(m.rank, m.pod.started): None if m.is_live else m.pod.finished for m in facts.members}
    with_pods = {rank for rank, _ in [*noted, *seen]}
    for rank in range(len(attempt.nodes)):
        if rank not in with_pods and not _may_have_run_unseen(rank, facts):
            seen[rank, None] = None
    if seen.keys() - noted.keys():
        ranks = defaultdict(list)
        for (rank, start), end in (noted | seen).items():
            ranks[start, end].append(rank)
        attempt.pod_times = [
            PodTimes(ranks=sorted(each), start=start, end=end)
            for (start, end), each in ranks.items()
        ]


def runs_of(job: AIJob, attempt: Attempt, facts: Facts) -> tuple[list[Run], bool]:
    """The runs, with equal spans merged, and whether any of them is an estimate."""
    by_rank: dict[int, list[Member]] = defaultdict(list)
    for member in facts.members:
        by_rank[member.rank].append(member)
    noted: dict[int, list[PodTimes]] = defaultdict(list)
    for times in attempt.pod_times or ():
        for rank in times.ranks:
            noted[rank].append(times)

    gpus_by_span: dict[tuple[datetime, datetime], list[float]] = defaultdict(list)
    estimated = False
    for rank, pod_set in enumerate(Demand.of(job).ranks[: len(attempt.nodes)]):
        spans = list(_spans(attempt, by_rank[rank], noted[rank], facts))
        estimated |= any(_may_have_started(member, attempt) for member in by_rank[rank])
        if not (spans or by_rank[rank]) and _may_have_run_unseen(rank, facts):
            estimated = True
            if attempt.started_at and not noted[rank]:
                spans = [_Span(attempt.started_at, _latest_end(attempt, facts), estimated=True)]
        if spans and job.spec.is_stateful:
            spans = [_throughout(attempt, by_rank[rank], spans)]
        for span in spans:
            gpus = pod_set.gpus_on(attempt.gpu_type)
            gpus_by_span[span.start, max(span.start, span.end)].append(gpus)
            estimated |= span.estimated
    runs = [
        Run(start=start, end=end, pods=len(each), gpus=sum(each))
        for (start, end), each in sorted(gpus_by_span.items())
    ]
    return runs, estimated


def _may_have_started(member: Member, attempt: Attempt) -> bool:
    """Whether a pod had a node, which never said what became of it."""
    pod = member.pod
    is_beyond_reach = member.gone or pod.node in attempt.last_seen
    return bool(pod.node and is_beyond_reach and not (pod.started or pod.is_finished))


def _may_have_run_unseen(rank: int, facts: Facts) -> bool:
    return not facts.workload.was_watched or rank in facts.workload.done_ranks


def _spans(
    attempt: Attempt, members: Sequence[Member], noted: Sequence[PodTimes], facts: Facts
) -> Iterator[_Span]:
    starts = {member.pod.started for member in members} - {None}
    for member in members:
        if member.pod.started:
            yield _Span(member.pod.started, *_end_of(member, attempt, facts))
    for times in noted:
        # A rank has one live pod at a time, whose start moves if its container restarts.
        if times.start and times.start not in starts and (times.end or not starts):
            yield _Span(times.start, times.end or _latest_end(attempt, facts), not times.end)


def _latest_end(attempt: Attempt, facts: Facts) -> datetime:
    """Of a pod that went while the operator was away."""
    return min(filter(None, (facts.now, attempt.deadline, facts.workload.ended)))


def _end_of(member: Member, attempt: Attempt, facts: Facts) -> tuple[datetime, bool]:
    """When the pod ended, and whether that is an estimate."""
    pod = member.pod
    if pod.finished and not member.is_live:
        return pod.finished, False
    unreported = facts.now if member.is_live else member.seen
    return attempt.last_seen.get(pod.node or "", unreported), True


def _throughout(attempt: Attempt, members: Sequence[Member], spans: Sequence[_Span]) -> _Span:
    """A pod that restarts in place has its GPUs between its container's runs too."""
    start = min(span.start for span in spans)
    last = max(spans, key=lambda span: span.end)
    pod_ends = (
        member.seen
        for member in members
        if member.pod.restarts and member.pod.node not in attempt.last_seen
    )
    return _Span(
        min(start, attempt.started_at or start), max([last.end, *pod_ends]), last.estimated
    )
