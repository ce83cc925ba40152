"""One step in the life of a job that runs in a colony: its next status, from the latest word."""

from datetime import timedelta

from gryvia.ai_operator.colonies.twins import Sighting, Twin, is_kept_at_home
from gryvia.ai_operator.lifecycle import decide as at_home
from gryvia.ai_operator.lifecycle.draft import Draft, Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import SCHEDULED, JobStatus, Phase, Wait
from gryvia.schema.kinds import SECRET
from gryvia.schema.posting import Posting, Stage
from gryvia.schema.submission import Submission
from gryvia.schema.words import clipped

COST_PATIENCE = timedelta(seconds=30)
"""How long an ended job waits for its cost. The colony's cost-meter may be down."""
UNREACHABLE, REACHED = "ColonyUnreachable", "ColonyReached"
_EVENTS = {Phase.RUNNING: EventType.STARTED, Phase.SUSPENDED: EventType.SUSPENDED}


def decide(job: AIJob, facts: Facts, seen: Sighting | None, settings: OperatorSettings) -> Plan:
    """`seen` is None until there is word."""
    draft = Draft(job, facts.now)
    status = draft.status
    if posting := status.colony:
        status.colony = posting = posting.model_copy()
        _follow(draft, posting, seen)
    elif job.status.phase.is_final or job.is_deleting:
        return Plan(job.status)
    elif refusal := _hindrance(job) or (seen and seen.refusal):
        draft.finish(Phase.REJECTED, refusal, "Rejected")
    elif is_kept_at_home(job):
        plan = at_home.decide(job, facts, settings)
        if plan.status.wait is not Wait.AWAITING_ADMISSION:
            return plan
        draft.status = status = plan.status  # its way is clear, and no quota-operator is asked
        draft.wait(Phase.PENDING, Wait.IN_COLONY, _sending(job))
    elif seen:
        _set_out(draft, seen)
    status.observed_generation = job.metadata.generation
    return draft.plan()


def _hindrance(job: AIJob) -> str | None:
    secret = next((name for kind, name in Submission(job).absent if kind is SECRET), None)
    return secret and (
        f"Its Secret {secret} does not travel to a colony. Make a Secret in the colony's"
        f' namespace "{job.namespace}", and name that in spec.env.'
    )


def _set_out(draft: Draft, seen: Sighting) -> None:
    if seen.namespace_uid:
        draft.status.colony = Posting(namespace_uid=seen.namespace_uid)
        _show(draft, Phase.PENDING, Wait.IN_COLONY, _sending(draft.job))
        draft.record(EventType.UPDATED, draft.status.message, Stage.SENDING)
    elif seen.problem:
        if draft.status.wait is not Wait.AWAITING_COLONY:
            draft.record(EventType.UPDATED, seen.problem, UNREACHABLE)
        _show(draft, Phase.PENDING, Wait.AWAITING_COLONY, f"{seen.problem} The job waits here.")


def _follow(draft: Draft, posting: Posting, seen: Sighting | None) -> None:
    job, status = draft.job, draft.status
    if job.wants_cancel and not (posting.uid or status.phase.is_final):
        draft.finish(Phase.CANCELLED, "Cancelled on request.", "Cancelled")  # it cannot have run
    if not seen or posting.stage is Stage.GONE:
        return
    cannot_run = posting.stage is not Stage.FOLLOWING
    if job.is_deleting and cannot_run and seen.is_given_up:
        posting.stage = Stage.GONE
        return
    problem = seen.problem or (_moved(job) if seen.namespace_uid != posting.namespace_uid else None)
    if bool(problem) != bool(posting.problem) and not status.phase.is_final:
        message = problem or f"The colony {job.spec.colony} is in reach again."
        draft.record(EventType.UPDATED, message, UNREACHABLE if problem else REACHED)
    posting.problem = problem and clipped(problem)
    if problem:
        _go_without_news(draft, posting, problem)
    elif seen.twin and seen.twin.is_of(job):
        _follow_twin(draft, posting, seen.twin, has_logs=seen.has_logs)
    else:
        _go_without_twin(draft, posting, seen)


def _go_without_news(draft: Draft, posting: Posting, problem: str) -> None:
    job, phase = draft.job, draft.status.phase
    if job.is_deleting:
        draft.show(phase, f"{problem} The deletion waits for that to pass.")
    elif not posting.uid and not phase.is_final:
        draft.wait(phase, Wait.AWAITING_COLONY, f"{problem} The job has not started.")
    elif job.wants_cancel and not phase.is_final:
        draft.show(phase, f"{problem} The job may still run; it is cancelled when that has passed.")
    elif not phase.is_final:
        draft.show(phase, f"{problem} The job was last seen {phase}, and is not started again.")


def _go_without_twin(draft: Draft, posting: Posting, seen: Sighting) -> None:
    job, status = draft.job, draft.status
    if posting.uid or seen.is_cleared:
        posting.stage, posting.placed_at, status.replicas_ready = Stage.GONE, None, 0
    if job.is_deleting or status.phase.is_final:
        return
    if posting.uid:
        message = (
            f"It was deleted in the colony {job.spec.colony}, where it was last seen"
            f" {status.phase}. How it ended is not known, and it is not started again."
        )
        draft.finish(Phase.FAILED, message, "DeletedInColony")
    elif seen.refusal:
        draft.finish(Phase.REJECTED, seen.refusal, "Rejected")
    elif seen.twin:
        message = f"An earlier job of this name is being deleted in the colony {job.spec.colony}."
        draft.wait(Phase.PENDING, Wait.IN_COLONY, message)
    else:
        draft.wait(Phase.PENDING, Wait.IN_COLONY, _sending(job))


def _follow_twin(draft: Draft, posting: Posting, twin: Twin, *, has_logs: bool) -> None:
    job, status, there = draft.job, draft.status, twin.status
    if job.is_deleting:
        draft.show(status.phase, f"Deleted. Waiting for the colony {job.spec.colony} to remove it.")
        return
    if not posting.uid:
        if status.phase.is_final:
            return
        posting.uid, posting.stage = twin.uid, Stage.FOLLOWING
        draft.wait(Phase.PENDING, Wait.IN_COLONY, _sending(job))
    if has_logs and there.attempts:  # so that a follower of its log moves on no sooner
        posting.attempt = there.attempts[-1].number
    _copy_figures(status, posting, there)
    if not status.phase.is_final:
        _copy_phase(draft, twin)
    if there.phase.is_final and not there.active_attempt and has_logs and _has_cost(draft, there):
        posting.stage = Stage.SETTLED


def _copy_figures(status: JobStatus, posting: Posting, there: JobStatus) -> None:
    """Never the attempts: by those, home would count its room and charge it."""
    status.start_time, status.run_seconds = there.start_time, there.run_seconds
    status.retries, status.preemptions = there.retries, there.preemptions
    status.replicas_ready = there.replicas_ready
    posting.placed_at = active.scheduled_at if (active := there.active_attempt) else None
    posting.cost = there.cost and there.cost.model_copy(update={"history": []})


def _copy_phase(draft: Draft, twin: Twin) -> None:
    job, status, there = draft.job, draft.status, twin.status
    colony = job.spec.colony
    message = f"In the colony {colony}: {there.message}"
    if there.phase.is_final:
        ending = next((it for it in reversed(there.history) if it.message == there.message), None)
        draft.finish(there.phase, message, (ending and ending.reason) or there.phase)
        status.completion_time = there.completion_time or draft.now
        return
    # Until the colony has acted on the spec, its status tells of the suspension it was born in.
    is_current = there.message and there.observed_generation == twin.generation
    is_held_back = there.phase is Phase.SUSPENDED and not job.spec.suspend
    if job.wants_cancel:
        draft.show(status.phase, f"Waiting for the colony {colony} to cancel it.")
    elif is_held_back or not is_current:
        draft.show(status.phase, f"Waiting for the colony {colony} to take it up.")
    elif there.active_attempt and not there.wait:
        _show(draft, there.phase, None, message)
    else:
        reason = Wait.SUSPENDED if there.phase is Phase.SUSPENDED else Wait.IN_COLONY
        _show(draft, there.phase, reason, message)


def _show(draft: Draft, phase: Phase, reason: Wait | None, message: str) -> None:
    """And announce a change of phase."""
    if draft.status.phase is Phase.SUSPENDED and phase is not Phase.SUSPENDED:
        draft.record(EventType.RESUMED, "Resumed on request.")
    if phase is not draft.status.phase:
        draft.record(_EVENTS.get(phase, EventType.UPDATED), message, phase)
    if reason:
        draft.wait(phase, reason, message)
    else:
        draft.show(phase, message)
        draft.set_condition(SCHEDULED, "True", "PlacedInColony", "")


def _has_cost(draft: Draft, there: JobStatus) -> bool:
    if not there.attempts or (there.cost and there.attempts[-1].number in there.cost.attempts):
        return True
    return draft.is_past((there.attempts[-1].released_at or draft.now) + COST_PATIENCE)


def _sending(job: AIJob) -> str:
    return f"It is being sent to the colony {job.spec.colony}."


def _moved(job: AIJob) -> str:
    return (
        f"The colony {job.spec.colony} no longer leads to where this job was sent: it is another"
        f' cluster now, or its namespace "{job.namespace}" was made anew.'
    )
