"""What a job waits for before it asks for quota: the jobs of `spec.after`, then its sweep's turn.

Both are stored in its status when they come. So `AIJob.is_gated` needs nothing but the job, and
stays right through a restart, and when the other jobs are long gone.
"""

from collections.abc import Mapping
from datetime import timedelta

from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.waiting import AWAITING_ADMISSION
from gryvia.schema.flow import Predecessor, cycle_in
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase, Wait
from gryvia.schema.outlook import BEHIND_OTHERS
from gryvia.schema.units import format_duration

UNKNOWN_PATIENCE = timedelta(minutes=5)
"""The jobs of one file arrive in any order, so a name may be unknown for a while."""
CLEARED = "Cleared"
_MOST_NAMED = 5


def holds_back(draft: Draft, facts: Facts) -> bool:
    """Whether an unfinished job without an attempt may not ask for quota yet."""
    job, status = draft.job, draft.status
    if job.spec.suspend or job.awaited:
        status.has_turn = None
    if job.awaited:
        _follow_predecessors(draft, facts.fellows)
    if status.phase.is_final or job.spec.suspend:
        return True
    if facts.is_its_turn:
        status.has_turn = True

    now = job.model_copy(update={"status": status})
    if now.awaited:
        _await_jobs(draft, now.awaited)
    elif now.is_gated and (sweep := job.spec.sweep):
        message = f"Waiting for its turn: sweep {sweep.name} runs {sweep.max_parallel} at a time."
        _wait(draft, Wait.AWAITING_TURN, message)
    elif job.is_gated or status.wait in BEHIND_OTHERS:
        draft.wait(Phase.PENDING, Wait.AWAITING_ADMISSION, AWAITING_ADMISSION)
        # This event is what brings the job before the quota-operator.
        draft.record(EventType.UPDATED, _way_is_clear(job), CLEARED)
    else:
        return False
    return True


def follows(job: AIJob, other: AIJob) -> bool:
    """Whether `other` is the job that its name means in this job's `spec.after`."""
    if known := job.status.predecessor(other.name):
        return known.uid == other.uid
    # One that was deleted to make way for a new one of its name is not meant.
    deleted = other.metadata.deletion_timestamp
    return deleted is None or deleted > job.created


def _follow_predecessors(draft: Draft, jobs: Mapping[str, AIJob]) -> None:
    job, status = draft.job, draft.status
    known = {it.name: it for it in status.predecessors or () if it.name in job.spec.after}
    if not known.keys() >= {*job.awaited} and (cycle := cycle_in(_reachable(job, jobs))):
        message = f"spec.after makes a cycle, so it could never start: {cycle}."
        draft.finish(Phase.REJECTED, message, "Cycle")
        return
    for name in job.awaited:
        other = jobs[name] if name in jobs and follows(job, jobs[name]) else None
        if other:
            succeeded = other.status.phase is Phase.SUCCEEDED
            known[name] = Predecessor(name=name, uid=other.uid, succeeded=succeeded)
        if name in known and (fate := _misfortune(other)):
            message = f"It was to run after {name}, which {fate}"
            draft.finish(Phase.CANCELLED, message, "PredecessorFailed")
            break
    status.predecessors = list(known.values()) or None


def _reachable(job: AIJob, jobs: Mapping[str, AIJob]) -> dict[str, list[str]]:
    """What this job waits for, what those wait for, and so on."""
    after: dict[str, list[str]] = {}
    unvisited = [job]
    while unvisited:
        each = unvisited.pop()
        if each.name not in after and not (each.status.phase.is_final or each.is_deleting):
            others = [jobs[it] for it in each.awaited if it in jobs and follows(each, jobs[it])]
            after[each.name] = [other.name for other in others]
            unvisited += others
    return after


def _misfortune(other: AIJob | None) -> str | None:
    """Why it will never succeed, if that is so."""
    match other.status.phase if other else None:
        case Phase.SUCCEEDED:
            return None
        case Phase.FAILED:
            return "has failed."
        case Phase.CANCELLED:
            return "was cancelled."
        case Phase.REJECTED if other:
            return f"was rejected: {other.status.message}"
    if other is None or (other.is_deleting and not other.status.active_attempt):
        return "was deleted before it succeeded."
    return None


def _await_jobs(draft: Draft, awaited: list[str]) -> None:
    unknown = [name for name in awaited if not draft.status.predecessor(name)]
    if not unknown:
        _wait(draft, Wait.AWAITING_JOBS, f"Waiting for {_some(awaited)} to succeed.")
        return
    lack = f"spec.after names {_some(unknown)}, and this namespace has no such job."
    advice = f"Submit it within {format_duration(UNKNOWN_PATIENCE.total_seconds())}, or mend that."
    _wait(draft, Wait.UNKNOWN_JOB, f"{lack} {advice}")
    if draft.is_past(draft.status.history[-1].time + UNKNOWN_PATIENCE):
        draft.finish(Phase.CANCELLED, lack, Wait.UNKNOWN_JOB)


def _wait(draft: Draft, reason: Wait, message: str) -> None:
    if draft.status.wait is not reason:
        draft.record(EventType.UPDATED, message, reason)
    draft.wait(Phase.PENDING, reason, message)


def _way_is_clear(job: AIJob) -> str:
    if job.awaited:
        return "The jobs that it runs after have succeeded."
    return "Its turn in the sweep has come." if job.is_gated else "It waits for no other job now."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
