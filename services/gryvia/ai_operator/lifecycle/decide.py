"""One step of a job's life. All that is due goes into one status, and so into one write."""

from gryvia.ai_operator.lifecycle import gates, losses, running, stopping, waiting
from gryvia.ai_operator.lifecycle.draft import Draft, Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase, Wait


def decide(job: AIJob, facts: Facts, settings: OperatorSettings) -> Plan:
    if not job.status.active_attempt and (job.status.phase.is_final or job.is_deleting):
        return Plan(job.status)

    draft = Draft(job, facts.now)
    status = draft.status
    status.reservation = None  # only a job that goes on waiting keeps one
    was_edited = status.observed_generation != job.metadata.generation
    if was_edited:
        status.observed_generation = job.metadata.generation
        status.hold = None

    if facts.problem:
        message = f"{facts.problem}. Mend that, and submit the job again."
        draft.finish(Phase.REJECTED, message, "Invalid")
    elif facts.placer and facts.placer.observe(draft, facts):
        return draft.plan()
    if attempt := status.active_attempt:
        if facts.decisions.due:
            draft.wake_at(facts.decisions.due)
        losses.note_losses(draft, attempt, facts, settings)
        if not attempt.outcome:
            running.follow(draft, attempt, facts, settings)
        stopping.proceed(draft, attempt, facts)
    if not (status.phase.is_final or job.is_deleting):
        _obey_owner(draft)
    if attempt and attempt.outcome:
        stopping.release_when_stopped(draft, attempt, facts)
    is_waiting = not (status.active_attempt or status.phase.is_final or job.is_deleting)
    if is_waiting and not gates.holds_back(draft, facts):
        waiting.advance(draft, facts)

    if was_edited and not draft.has_news:
        status.message = status.message or waiting.AWAITING_ADMISSION
        draft.record(EventType.UPDATED, "The spec was edited.", "Edited")
    return draft.plan()


def _obey_owner(draft: Draft) -> None:
    job, status = draft.job, draft.status
    if job.wants_cancel:
        draft.finish(Phase.CANCELLED, "Cancelled on request.", "Cancelled")
    elif job.spec.suspend and status.phase is not Phase.SUSPENDED:
        message = f"Suspended. To go on, run: gryvia resume {job.name}"
        status.hold = status.not_before = None
        draft.wait(Phase.SUSPENDED, Wait.SUSPENDED, message)
        draft.record(EventType.SUSPENDED, "Suspended on request.")
    elif not job.spec.suspend and status.phase is Phase.SUSPENDED:
        draft.wait(Phase.PENDING, Wait.AWAITING_ADMISSION, waiting.AWAITING_ADMISSION)
        draft.record(EventType.RESUMED, "Resumed on request.")
