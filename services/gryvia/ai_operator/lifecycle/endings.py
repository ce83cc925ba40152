"""Whether an attempt is over, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.facts import Facts, Member
from gryvia.schema.attempt import Attempt, Failure, Outcome
from gryvia.schema.checkpoint import Finding

_EVICTED = "EvictionByEvictionAPI"
_HINTS = {
    "OOMKilled": " Raise spec.resources.limits.memory, or use less.",
    "StartError": " Check that spec.command is set, and names a program that exists.",
}


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    message: str
    failure: Failure | None = None


def ending_of(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    """Finished work wins over everything, and the owner's wish over any fault."""
    return (
        success(draft, attempt, facts)
        or _owners_wish(draft)
        or _loss(attempt)
        or _eviction(facts)
        or _revocation(facts)
        or _disruption(draft, facts)
        or _timeout(draft, attempt, facts)
        or _stall(attempt, facts)
        or _failure(draft, attempt, facts)
        or _yielding(facts)
    )


def hidden_cause(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    """What has come to light since a rank failed, and counts instead."""
    # Ranks crash when rank 0 leaves with its work done, and their nodes may report that first.
    return (
        success(draft, attempt, facts)
        or _loss(attempt)
        or _revocation(facts)
        or _pod_taken(draft, facts)
        or late_kill(draft, attempt, facts)
    )


def late_kill(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    """A peer's crash can be reported ahead of the kill for memory that caused it."""
    killed = [member for member in facts.members if member.pod.exit_reason == "OOMKilled"]
    is_known = attempt.failure and attempt.failure.reason == "OOMKilled"
    return _blame(killed) if killed and draft.job.spec.restarts_whole and not is_known else None


def failed_pods(facts: Facts) -> int:
    """The failures that were the job's own."""
    were_taken = facts.eviction or any(member.pod.disruption for member in facts.members)
    if were_taken or facts.workload.failure == "PodFailurePolicy":
        return 0
    return max(sum(member.has_failed for member in facts.members), facts.workload.failed_pods)


def success(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    spec = draft.job.spec
    if spec.is_stateful:
        return None
    if all_succeeded(attempt, facts):
        return Ending(Outcome.SUCCEEDED, "Every rank exited with 0.")
    first = min(_done_ranks(facts), default=None)
    is_enough = {"all": False, "rank0": first == 0, "any": first is not None}
    if is_enough[spec.succeeds_when]:
        return Ending(Outcome.SUCCEEDED, f"Rank {first} exited with 0.")
    return None


def all_succeeded(attempt: Attempt, facts: Facts) -> bool:
    doubtful = any(m.is_live or _quit_early(m) for m in facts.members)
    is_complete = facts.workload.complete and not doubtful
    return is_complete or len(_done_ranks(facts)) == len(attempt.nodes)


def _done_ranks(facts: Facts) -> frozenset[int]:
    # The Job is trusted only on ranks whose pods were not seen.
    unseen = facts.workload.done_ranks - {member.rank for member in facts.members}
    return unseen | {member.rank for member in facts.members if member.has_succeeded}


def _quit_early(member: Member) -> bool:
    """Kubernetes counts this as a success, and will not run the rank again."""
    return member.was_deleted and member.pod.phase == "Succeeded"


def _owners_wish(draft: Draft) -> Ending | None:
    job = draft.job
    if job.is_deleting:
        return Ending(Outcome.DELETED, "The job is being deleted.")
    if job.wants_cancel:
        return Ending(Outcome.CANCELLED, "Cancelled on request.")
    if job.spec.suspend:
        return Ending(Outcome.SUSPENDED, "Suspended on request.")
    return None


def _timeout(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    spec = draft.job.spec
    if spec.timeout_seconds is None or not any(attempt.nodes):
        return None
    left = timedelta(seconds=spec.timeout_seconds - draft.status.run_seconds)
    if draft.is_past(attempt.scheduled_at + left) or facts.workload.failure == "DeadlineExceeded":
        return Ending(Outcome.TIMED_OUT, f"It ran for its whole timeout of {spec.timeout}.")
    return None


def _yielding(facts: Facts) -> Ending | None:
    ticket = facts.decisions.ticket
    if ticket and ticket.stops:
        return Ending(Outcome.HELD, ticket.message)
    if facts.preemptor:
        return Ending(Outcome.PREEMPTED, f"Preempted by {facts.preemptor}.")
    return None


def _eviction(facts: Facts) -> Ending | None:
    return Ending(Outcome.PREEMPTED, facts.eviction) if facts.eviction else None


def _revocation(facts: Facts) -> Ending | None:
    notices = (pulse.revocation for pulse in facts.nodes.values())
    return next((Ending(Outcome.DRAINED, notice) for notice in notices if notice), None)


def _loss(attempt: Attempt) -> Ending | None:
    if not attempt.lost_nodes:
        return None
    node, others = attempt.lost_nodes[0].name, len(attempt.lost_nodes) - 1
    rank = attempt.nodes.index(node) if node in attempt.nodes else 0
    more = f", and {others} more" if others else ""
    failure = Failure(rank=rank, node=node, reason="NodeLost")
    return Ending(Outcome.LOST, f"Rank {rank} lost its node, {node}{more}.", failure)


def _stall(attempt: Attempt, facts: Facts) -> Ending | None:
    verdict = facts.verdict_on(attempt)
    is_stalled = verdict and verdict.finding is Finding.STALLED
    return Ending(Outcome.STALLED, verdict.message) if verdict and is_stalled else None


def _disruption(draft: Draft, facts: Facts) -> Ending | None:
    if refusal := facts.workload.refusal:
        return Ending(Outcome.REFUSED, refusal)
    if facts.workload.vanished:
        return Ending(Outcome.DISRUPTED, "Its workload was deleted from outside.")
    if taken := _pod_taken(draft, facts):
        return taken
    if facts.workload.failure == "PodFailurePolicy":
        return Ending(Outcome.DISRUPTED, "A pod was taken off its node by the cluster.")
    return None


def _pod_taken(draft: Draft, facts: Facts) -> Ending | None:
    hit = [member for member in facts.members if member.pod.disruption]
    if draft.job.spec.is_stateful:
        # A pod is replaced on the same node, which cannot be done once that is cordoned.
        replaced = {m.rank for m in facts.members if m.is_live and m.pod.node and m not in hit}
        hit = [m for m in hit if m.rank not in replaced and facts.pulse(m.pod.node or "").cordoned]
    if not hit:
        return None
    rank, node, reason = hit[0].rank, hit[0].pod.node, hit[0].pod.disruption or ""
    failure, where = Failure(rank=rank, node=node, reason=reason), node or "its node"
    if reason == _EVICTED:
        return Ending(Outcome.DRAINED, f"Rank {rank} was evicted from {where}.", failure)
    message = f"Rank {rank} was taken off {where} by the cluster ({reason})."
    return Ending(Outcome.DISRUPTED, message, failure)


def _failure(draft: Draft, attempt: Attempt, facts: Facts) -> Ending | None:
    spec, workload = draft.job.spec, facts.workload
    if spec.is_stateful:
        return None
    failed = [member for member in facts.members if member.has_failed]
    if spec.restarts_whole:
        unseen = len({member.rank for member in facts.members}) < len(attempt.nodes)
        is_over = bool(failed or (unseen and workload.failed_pods))
    else:
        is_over = draft.status.retries > spec.retry_limit or any(map(_quit_early, failed))
        # The earlier failures were retried.
        failed = sorted(failed, key=lambda member: (member.pod.created, member.seen))[-1:]
    if not (is_over or workload.failure):
        return None
    if not failed:
        return Ending(Outcome.FAILED, "A pod failed, and was removed before it could be examined.")
    return _blame(failed)


def _blame(failed: Sequence[Member]) -> Ending:
    """Find the cause among its effects: when one rank is killed, its peers soon crash too."""

    def suspicion(member: Member) -> tuple[bool, float, bool, float, int]:
        pod = member.pod
        ended = (pod.finished or member.seen).replace(microsecond=0)
        was_killed = member.was_deleted or (pod.exit_code or 0) > 128
        is_oom = pod.exit_reason == "OOMKilled"
        return not is_oom, ended.timestamp(), not was_killed, member.seen.timestamp(), member.rank

    first = min(failed, key=suspicion)
    pod = first.pod
    where = f"Rank {first.rank} on {pod.node}" if pod.node else f"Rank {first.rank}"
    if first.was_deleted and pod.exit_reason != "OOMKilled":
        failure = Failure(rank=first.rank, node=pod.node, reason="Deleted")
        return Ending(Outcome.FAILED, f"{where} was deleted.", failure)
    reason = pod.exit_reason or "Error"
    code = "" if pod.exit_code is None else f", exit code {pod.exit_code}"
    failure = Failure(rank=first.rank, node=pod.node, reason=reason, exit_code=pod.exit_code)
    return Ending(
        Outcome.FAILED, f"{where} failed: {reason}{code}.{_HINTS.get(reason, '')}", failure
    )
