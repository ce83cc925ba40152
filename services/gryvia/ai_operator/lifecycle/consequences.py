"""What the outcome of an attempt means for its job."""

from datetime import timedelta
from itertools import takewhile

from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.runtime.backoff import Backoff
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.history import EventType
from gryvia.schema.job_spec import JobSpec
from gryvia.schema.job_status import JobStatus, Phase, Wait
from gryvia.schema.roles import Role

TRIES = 3
"""For what uses no retry, and yet would go the same way for ever."""
RESTART_DELAY = Backoff(first=1, longest=300)

_FREE_RESTART = "It will be placed again, without using a retry."


def draw_consequence(draft: Draft, attempt: Attempt) -> None:
    status, outcome, message = draft.status, attempt.outcome, attempt.message or ""
    if attempt.was_healthy:
        status.setbacks = None
    match outcome:
        case Outcome.SUCCEEDED:
            draft.finish(Phase.SUCCEEDED, message, outcome)
        case Outcome.TIMED_OUT | Outcome.REFUSED:
            draft.finish(Phase.FAILED, message, outcome)
        case Outcome.FAILED:
            _retry(draft, attempt, message)
        case Outcome.START_FAILED | Outcome.STALLED if futility := _futility(draft, attempt):
            draft.finish(Phase.FAILED, f"{message} {futility}", outcome)
        case Outcome.START_FAILED | Outcome.STALLED | Outcome.WITHDRAWN | Outcome.DISRUPTED:
            _back_off(draft, f"{message} {_FREE_RESTART}")
        case Outcome.LOST | Outcome.DRAINED:
            _restart(draft, f"{message} {_FREE_RESTART}")
        case Outcome.PREEMPTED:
            status.preemptions += 1
            phase = Phase.QUEUED if draft.job.placed_by else Phase.PREEMPTED
            draft.wait(phase, Wait.AWAITING_ADMISSION, f"{message} It will run again.")
            draft.record(EventType.PREEMPTED, message)
        case Outcome.HELD:
            draft.wait(Phase.QUEUED, Wait.HELD, message)
        case Outcome.DELETED | Outcome.CANCELLED | Outcome.SUSPENDED:
            status.message = message


def has_retry_left(spec: JobSpec, status: JobStatus) -> bool:
    """After a failure. A gang has yet to count it, and single pods are counted as they fail."""
    is_covered = not _unretried_role(spec, status.attempts[-1])
    return is_covered and status.retries + spec.restarts_whole <= spec.retry_limit


def _unretried_role(spec: JobSpec, attempt: Attempt) -> Role | None:
    """The role that failed, if its restartPolicy makes that the end."""
    failure = attempt.failure
    role = spec.role_of(failure.rank) if failure else None
    return role if failure and role and not role.is_retried_after(failure.exit_code) else None


def use_retries(draft: Draft, attempt: Attempt, retries: int) -> None:
    draft.status.retries += retries - attempt.retries
    attempt.retries = retries


def _retry(draft: Draft, attempt: Attempt, message: str) -> None:
    spec, status = draft.job.spec, draft.status
    if not has_retry_left(spec, status):
        if role := _unretried_role(spec, attempt):
            message += f" That is not retried ({role.name}'s restartPolicy: {role.restart_policy})."
        else:
            message += f" No retries are left (retryLimit: {spec.retry_limit})."
        draft.finish(Phase.FAILED, message, Outcome.FAILED)
        return
    if spec.restarts_whole:
        use_retries(draft, attempt, 1)
        message += f" Retry {status.retries} of {spec.retry_limit} follows."
    _back_off(draft, message)


def _back_off(draft: Draft, message: str) -> None:
    status = draft.status
    status.setbacks = (status.setbacks or 0) + 1
    status.not_before = draft.now + timedelta(seconds=RESTART_DELAY.after(status.setbacks))
    _restart(draft, message)


def _restart(draft: Draft, message: str) -> None:
    if draft.status.phase is not Phase.SUSPENDED:  # as it may be since the attempt failed
        draft.wait(Phase.PENDING, Wait.BACKING_OFF, message)


def _futility(draft: Draft, attempt: Attempt) -> str | None:
    """Why another try is pointless, if the last few have all gone the same way."""
    is_stall = attempt.outcome is Outcome.STALLED

    def is_alike(other: Attempt) -> bool:
        got_on = other.committed_step != attempt.committed_step if is_stall else other.was_healthy
        return other.outcome is attempt.outcome and not got_on

    if len(list(takewhile(is_alike, reversed(draft.status.attempts)))) < TRIES:
        return None
    if is_stall:
        return f"It has stalled {TRIES} times without a new checkpoint."
    return f"It was tried {TRIES} times."
