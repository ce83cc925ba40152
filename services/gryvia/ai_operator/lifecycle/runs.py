"""When an attempt's pods ran, which is what it is charged for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from gryvia.ai_operator.lifecycle.facts import Facts, Member
from gryvia.schema.attempt import Attempt, Outcome, Run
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


def runs_of(job: AIJob, attempt: Attempt, facts: Facts) -> tuple[list[Run], bool]:
    """The runs, with equal spans merged, and whether any of them is an estimate."""
    by_rank: dict[int, list[Member]] = defaultdict(list)
    for member in facts.members:
        by_rank[member.rank].append(member)

    gpus_by_span: dict[tuple[datetime, datetime], list[float]] = defaultdict(list)
    estimated = False
    for rank, pod_set in enumerate(Demand.of(job).ranks[: len(attempt.nodes)]):
        spans = list(_spans(attempt, by_rank[rank], facts))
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


def _spans(attempt: Attempt, members: Sequence[Member], facts: Facts) -> Iterator[_Span]:
    if not members and attempt.started_at:
        # Its pod went while the operator was away, and no later than any of these.
        bounds = (facts.now, attempt.deadline, facts.workload.ended)
        yield _Span(attempt.started_at, min(filter(None, bounds)), estimated=True)
    for member in members:
        if member.pod.started:
            yield _Span(member.pod.started, *_end_of(member, attempt, facts))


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
