"""A job without an attempt: what it waits for, and the start of the next one."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.facts import Decisions, Facts
from gryvia.scheduling.backfill import Start
from gryvia.scheduling.explain import Blocked
from gryvia.schema import names
from gryvia.schema.attempt import DEFAULT_GRACE_SECONDS, Attempt
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import SCHEDULED, Hold, Phase, Reservation, Wait
from gryvia.schema.pod_sets import Demand
from gryvia.schema.slices import Admission, QuotaSlice
from gryvia.schema.words import count

AWAITING_ADMISSION = "Waiting for the quota-operator to admit it."
# Most waits are over within this time, and then never cost a write that tells of them.
QUIET = timedelta(seconds=2)
LONGEST_QUIET = timedelta(seconds=60)
HOLD_MARGIN = timedelta(seconds=60)
"""How long room stays held after its victims should have stopped."""


def attempts_kept(job: AIJob) -> int:
    """Fewer for a very large gang, whose lists of nodes would not fit in one object."""
    return 10 if job.spec.pods <= 128 else 3


def could_use_room(job: AIJob, decisions: Decisions, now: datetime) -> bool:
    """Whether only nodes and quota stand between the job and its next attempt."""
    status = job.status
    return (
        not (status.phase.is_final or status.active_attempt)
        and not (job.is_deleting or job.wants_cancel or job.spec.suspend)
        and names.FINALIZER in job.metadata.finalizers
        and (status.not_before is None or status.not_before <= now)
        and not decisions.awaits_guard
        and decisions.ticket is not None
        and decisions.ticket.decision in (Admission.ADMITTED, Admission.QUEUED)
    )


def advance(draft: Draft, facts: Facts) -> None:
    job, status, ticket = draft.job, draft.status, facts.decisions.ticket
    if ticket and ticket.decision is Admission.REJECTED:
        draft.finish(Phase.REJECTED, ticket.message, "Rejected")
        return
    if status.not_before and not draft.is_past(status.not_before):
        return
    if ticket and could_use_room(job, facts.decisions, draft.now):
        if isinstance(facts.verdict, Start):
            _start(draft, facts, ticket, facts.verdict)
            return
        if facts.placer and job.placed_by and ticket.decision is Admission.ADMITTED:
            facts.placer.place(draft, facts, ticket)
            return

    if status.hold and _hold_is_over(draft, status.hold, facts):
        status.hold = None
    status.reservation = facts.reservation
    _answer_nomination(draft, facts)
    if blocked := _obstacle(draft, facts):
        message = blocked.message + ("" if status.hold else _promise(status.reservation))
        draft.wait(_phase(draft, blocked.reason), blocked.reason, message)
    _announce_change(draft)


def _promise(reservation: Reservation | None) -> str:
    if not reservation:
        return ""
    due = f", due by {reservation.due:%Y-%m-%d %H:%M} UTC" if reservation.due else ""
    return f" It has a reservation{due}."


def _hold_is_over(draft: Draft, hold: Hold, facts: Facts) -> bool:
    """Victims may be asked late, as when the operator was away. The hold then lasts longer."""
    ticket = facts.decisions.ticket
    if ticket and ticket.decision is Admission.HELD:
        return True
    victims_gone = facts.victims_due + HOLD_MARGIN if facts.victims_due else hold.expires
    return draft.is_past(max(hold.expires, victims_gone))


def _obstacle(draft: Draft, facts: Facts) -> Blocked | None:
    """What the job waits for. None leaves the status as it is: more is about to be known."""
    decisions, ticket = facts.decisions, facts.decisions.ticket
    if hold := draft.status.hold:
        victims = count(len(hold.victims), "job")
        return Blocked(Wait.PREEMPTING, f"Waiting for {victims} to be preempted.")
    if decisions.due and not draft.is_past(decisions.due):
        return None
    if ticket and ticket.decision is Admission.ADMITTED and not decisions.awaits_guard:
        return _lack_of_room(draft, facts)
    if ticket and ticket.decision is Admission.HELD:
        return Blocked(Wait.HELD, ticket.message)
    if not facts.bus_up:
        message = "Waiting for NATS, which cannot be reached. Until then no job is admitted."
        return Blocked(Wait.BUS_DOWN, message)
    if ticket and ticket.decision is Admission.QUEUED:
        return Blocked(Wait.QUEUED, ticket.message)
    if ticket:
        waits_on = draft.is_past(ticket.history[-1].time + QUIET)
        message = "Waiting for the checkpoint-guard's settings."
        return Blocked(Wait.AWAITING_GUARD, message) if waits_on else None
    if not draft.status.message and not draft.is_past(_answer_expected(draft.job, decisions)):
        return None
    return Blocked(Wait.AWAITING_ADMISSION, AWAITING_ADMISSION)


def _lack_of_room(draft: Draft, facts: Facts) -> Blocked | None:
    verdict = facts.verdict
    if not isinstance(verdict, Blocked):
        return None
    # A new reason is told at once, and a new figure only when it has stood for a moment.
    is_news = facts.reservation != draft.job.status.reservation
    if verdict.reason is draft.status.wait and facts.verdict_since and not is_news:
        return verdict if draft.is_past(facts.verdict_since + QUIET) else None
    return verdict


def _answer_expected(job: AIJob, decisions: Decisions) -> datetime:
    """Later while the quota-operator is working through a burst, which more writes would slow."""
    busy_until = max(job.created, decisions.last_ticket_at or job.created)
    return min(busy_until + QUIET, job.created + LONGEST_QUIET)


def _phase(draft: Draft, reason: Wait) -> Phase:
    if reason is Wait.HELD or (draft.job.placed_by and draft.status.phase is Phase.QUEUED):
        return Phase.QUEUED
    if draft.status.phase is Phase.PREEMPTED:
        return Phase.PREEMPTED
    return Phase.QUEUED if reason is Wait.QUEUED else Phase.PENDING


def _answer_nomination(draft: Draft, facts: Facts) -> None:
    if facts.answer is None or facts.decisions.nomination is None:
        return
    draft.status.answered_nomination = facts.decisions.nomination
    if isinstance(facts.answer, Hold):
        draft.status.hold = facts.answer
    else:
        draft.record(EventType.DECLINED, f"Nothing is preempted: {facts.answer}.")


def _announce_change(draft: Draft) -> None:
    """Tell the other services when the job starts or stops lacking something, or holding room."""
    old, new = draft.job.status, draft.status
    is_same = (old.wait, old.hold, old.reservation) == (new.wait, new.hold, new.reservation)
    if is_same or new.wait is None:
        return
    lacked = old.hold or old.reservation or (old.wait and old.wait.is_blocked)
    if new.wait.is_blocked or new.hold:
        draft.record(EventType.BLOCKED, new.message, new.wait)
    elif (lacked or new.wait in (Wait.QUEUED, Wait.HELD)) and not draft.has_news:
        draft.record(EventType.UPDATED, new.message, new.wait)


def open_attempt(
    draft: Draft, facts: Facts, ticket: QuotaSlice, nodes: Sequence[str], gpu_type: str | None
) -> Attempt:
    job, status, guard = draft.job, draft.status, facts.decisions.guard
    attempt = Attempt(
        number=status.attempts[-1].number + 1 if status.attempts else 1,
        team=ticket.team,
        nodes=list(nodes),
        gpus=Demand.of(job).gpus_of(len(nodes), gpu_type),
        gpu_type=gpu_type,
        scheduled_at=draft.now,
        grace_seconds=guard.grace_seconds if guard else DEFAULT_GRACE_SECONDS,
        renamed=facts.name_is_taken or None,
    )
    status.attempts = [*status.attempts, attempt][-attempts_kept(job) :]
    status.nodes_allocated = list(dict.fromkeys(filter(None, nodes)))
    status.gpus_allocated = attempt.gpus
    status.hold = status.not_before = None
    if status.preemption:
        status.answered_nomination = status.preemption.revision
    return attempt


def _start(draft: Draft, facts: Facts, ticket: QuotaSlice, placement: Start) -> None:
    attempt = open_attempt(draft, facts, ticket, placement.nodes, placement.gpu_type)
    attempt.backfill = placement.backfill or None
    job, nodes = draft.job, draft.status.nodes_allocated
    where = ", ".join(nodes) if len(nodes) <= 4 else count(len(nodes), "node")
    message = f"Attempt {attempt.number} is placed on {where}."
    if len(attempt.nodes) < job.spec.pods:
        message += f" Only {len(attempt.nodes)} of its {job.spec.pods} pods fit (elastic.minNodes)."
    if attempt.backfill:
        message += " It runs as backfill, and is preempted if a reservation there falls due first."
    draft.show(Phase.SCHEDULING, message)
    draft.set_condition(SCHEDULED, "True", "Placed", message)
    draft.record(EventType.SCHEDULED, message)
