"""The end of an attempt: ask for a checkpoint, stop the pods, and give the GPUs back."""

from datetime import timedelta

from gryvia.ai_operator.lifecycle import losses
from gryvia.ai_operator.lifecycle.consequences import draw_consequence, use_retries
from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.endings import (
    Ending,
    all_succeeded,
    hidden_cause,
    late_kill,
    success,
)
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.runs import note_pod_times, run_time, runs_of
from gryvia.schema.attempt import DEFAULT_GRACE_SECONDS, Attempt, Outcome
from gryvia.schema.checkpoint import Finding
from gryvia.schema.history import EventType
from gryvia.schema.words import clipped, count

PARTING_SECONDS = DEFAULT_GRACE_SECONDS
"""Between SIGTERM and SIGKILL, once a trainer has had its time for saving."""
HURRIED_SECONDS = 5
"""The same for ranks that are stuck, and so can save nothing."""
KILL_REPORTED = timedelta(seconds=3)
"""How long after that a lost attempt waits for its survivors' ends, to charge them exactly."""
LAST_WORDS = timedelta(seconds=30)
"""How long the other ranks may run on when a job has succeeded without them."""
DOUBT_REVIEW = timedelta(seconds=1)

_WORTH_SAVING = (
    Outcome.PREEMPTED,
    Outcome.SUSPENDED,
    Outcome.HELD,
    Outcome.DRAINED,
    Outcome.DISRUPTED,
)


def begin(draft: Draft, attempt: Attempt, ending: Ending, facts: Facts) -> None:
    status = draft.status
    attempt.stopping_at = draft.now
    status.replicas_ready, status.endpoint = 0, None
    if ending.outcome in _WORTH_SAVING and _can_save(draft, attempt, facts):
        attempt.saving = True
    grace = timedelta(seconds=attempt.grace_seconds)
    if ending.outcome is not Outcome.SUCCEEDED:
        attempt.deadline = draft.now + grace
    elif not all_succeeded(attempt, facts):
        attempt.deadline = draft.now + LAST_WORDS + grace
    _declare(draft, attempt, ending, facts)
    status.run_seconds = round(status.run_seconds + run_time(attempt, facts), 3)
    if ending.outcome is Outcome.FAILED and losses.is_in_doubt(attempt, facts):
        attempt.unconfirmed = True
        draft.show(status.phase, f"{ending.message} Stopping the other ranks.")
    else:
        draw_consequence(draft, attempt)


def proceed(draft: Draft, attempt: Attempt, facts: Facts) -> None:
    if attempt.saving and (finished := success(draft, attempt, facts)):
        # It was past its last step when it was asked to save, and must not run again.
        attempt.saving = False
        _declare(draft, attempt, finished, facts)
        draw_consequence(draft, attempt)
    if attempt.saving:
        _await_checkpoint(draft, attempt, facts)
    if attempt.unconfirmed:
        _confirm_failure(draft, attempt, facts)
    elif attempt.outcome is Outcome.FAILED and (kill := late_kill(draft, attempt, facts)):
        # The retry is decided, so only the blame moves.
        told, attempt.message = attempt.message or "", clipped(kill.message)
        attempt.failure = kill.failure
        if told and (message := draft.status.message):
            draft.status.message = message.replace(told, attempt.message, 1)


def release_when_stopped(draft: Draft, attempt: Attempt, facts: Facts) -> None:
    """Give the GPUs back once no pod runs and none can appear. Lost pods are not waited for."""
    note_pod_times(attempt, facts)
    is_done = attempt.outcome is Outcome.SUCCEEDED and all_succeeded(attempt, facts)
    needs_no_stop = is_done and draft.job.spec.clean_pod_policy != "All"
    if not (needs_no_stop or facts.workload.stopped) or attempt.unconfirmed:
        return
    if losses.reachable(attempt, facts):
        given_up = attempt.deadline if attempt.outcome is Outcome.LOST else None
        if not (given_up and draft.is_past(given_up + KILL_REPORTED)):
            return
    job, status = draft.job, draft.status
    attempt.runs, estimated = runs_of(job, attempt, facts)
    attempt.estimated, attempt.pod_times = estimated or None, None
    attempt.released_at = draft.now
    status.gpus_allocated = 0
    freed = f"its {count(attempt.gpus, 'GPU')}" if attempt.gpus else "its nodes"
    draft.record(
        EventType.RELEASED, f"Attempt {attempt.number} gave back {freed}.", attempt.outcome
    )
    if not status.phase.is_final:
        status.nodes_allocated = []
        if not (job.is_deleting or job.spec.suspend):
            draft.record(EventType.REQUEUED, attempt.message or "", attempt.outcome)


def _declare(draft: Draft, attempt: Attempt, ending: Ending, facts: Facts) -> None:
    attempt.outcome, attempt.failure = ending.outcome, ending.failure
    attempt.message = clipped(ending.message)
    if ending.outcome in (Outcome.LOST, Outcome.DISRUPTED, Outcome.DRAINED):
        _refund_retries(draft, attempt, facts)
    if checkpoint := draft.status.checkpoint:
        attempt.committed_step = checkpoint.last_committed_step
    if attempt.is_stuck and attempt.deadline:
        attempt.deadline = min(attempt.deadline, draft.now + timedelta(seconds=HURRIED_SECONDS))
    if ending.outcome is not Outcome.SUCCEEDED and any(m.is_live for m in facts.members):
        asking = " Its trainer is asked for a checkpoint first." if attempt.saving else ""
        draft.record(EventType.STOPPING, ending.message + asking, ending.outcome)


def _can_save(draft: Draft, attempt: Attempt, facts: Facts) -> bool:
    """The request travels over NATS, and a commit takes every rank."""
    checkpoint = draft.status.checkpoint
    live = {member.rank for member in facts.members if member.is_live}
    return bool(
        checkpoint
        and checkpoint.is_listening(attempt.number)
        and facts.bus_up
        and len(live) == len(attempt.nodes)
        and not (attempt.lost_nodes or facts.workload.vanished)
    )


def _await_checkpoint(draft: Draft, attempt: Attempt, facts: Facts) -> None:
    job, verdict, deadline = draft.job, facts.verdict_on(attempt), attempt.deadline or draft.now
    parting = draft.now + timedelta(seconds=min(attempt.grace_seconds, PARTING_SECONDS))
    # A trainer stops listening when it has saved, which may be stored and not yet announced.
    is_vain = not (facts.decisions.due or _can_save(draft, attempt, facts))
    if verdict and verdict.finding is Finding.CHECKPOINTED:
        attempt.deadline, result = parting, verdict.message
    elif verdict or attempt.lost_nodes:
        attempt.deadline = draft.now + timedelta(seconds=HURRIED_SECONDS)
        result = "Its trainer could not save."
    elif draft.is_past(deadline):
        attempt.deadline = parting
        result = f"No checkpoint was committed within {attempt.grace_seconds} s."
    elif job.is_deleting or job.wants_cancel or is_vain:
        # A save that is under way may still finish after SIGTERM.
        attempt.deadline, result = max(deadline, parting), ""
    else:
        return
    attempt.saving = False
    attempt.message = clipped(f"{attempt.message} {result}".rstrip())
    if checkpoint := draft.status.checkpoint:
        attempt.committed_step = checkpoint.last_committed_step


def _confirm_failure(draft: Draft, attempt: Attempt, facts: Facts) -> None:
    if cause := hidden_cause(draft, attempt, facts):
        _declare(draft, attempt, cause, facts)
    elif losses.is_in_doubt(attempt, facts):
        draft.wake_at(draft.now + DOUBT_REVIEW)  # heartbeats wake no job
        return
    attempt.unconfirmed = None
    if not (draft.status.phase.is_final or draft.job.is_deleting):
        draw_consequence(draft, attempt)


def _refund_retries(draft: Draft, attempt: Attempt, facts: Facts) -> None:
    """Pods that are retried one by one may have failed only because their peer had died."""
    taken = (m.pod.finished or m.seen for m in facts.members if m.pod.disruption)
    death = min([*attempt.last_seen.values(), *taken], default=draft.now)
    ends = [m.pod.finished or m.seen for m in facts.members if m.has_failed and not m.is_live]
    later = sum(end >= death.replace(microsecond=0) for end in ends)  # pods tell whole seconds
    earlier = max(len(ends), facts.workload.failed_pods) - later
    use_retries(draft, attempt, min(attempt.retries, earlier))
