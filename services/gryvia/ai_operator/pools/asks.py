"""The life of a job's `status.provisioning`. It is stored first, and the objects follow it."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from gryvia.ai_operator.lifecycle.draft import Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.runtime.backoff import Backoff
from gryvia.scheduling.backfill import Start
from gryvia.scheduling.explain import HOPELESS, Blocked
from gryvia.scheduling.growth import Growth
from gryvia.schema.attempt import Outcome
from gryvia.schema.history import EventType, extended
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Wait
from gryvia.schema.pools import Pool
from gryvia.schema.provisioning import Provisioning, Supply
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary

PROVIDED = (Supply.PROVISIONED, Supply.EXPIRED)
LONGEST_BOOKING = timedelta(minutes=15)
"""How long nodes that have come may take to fit the job. Drivers are installed in that time."""


def own_record(job: AIJob) -> Provisioning | None:
    """Kueue's requests are told of in the same field."""
    record = job.status.provisioning
    return record if record and record.name.startswith(_stem(job)) else None


def open_record(job: AIJob) -> Provisioning | None:
    """The one whose objects are to exist. A deleted job's status is not written again."""
    record = own_record(job)
    is_let_go = job.is_deleting and not job.status.active_attempt
    return None if not record or record.retry_at or is_let_go else record


def new_record(
    job: JobSummary, growth: Growth, before: Provisioning | None, now: datetime
) -> Provisioning:
    # A request cannot be changed, so each has a name of its own.
    suffix = hashlib.sha256(job.resource_version.encode()).hexdigest()[:5]
    return Provisioning(
        name=_stem(job) + suffix,
        pool=growth.pool.name,
        nodes=growth.nodes,
        gpu_type=growth.pool.sample.gpu_type,
        requested_at=now,
        failures=before.failures if before else None,
    )


def followed(
    record: Provisioning, word: Provisioning, job: JobSummary, now: datetime, retry: Backoff
) -> Provisioning:
    """With the autoscaler's latest word. A job that runs cares only whether its nodes stay."""
    if record.retry_at or (job.active_attempt and word.state is not Supply.REVOKED):
        return record
    since = word.since or (record.since if record.state is word.state else now)
    news = word.model_dump(include={"state", "reason", "message", "zone"})
    latest = record.model_copy(update=news | {"since": since})
    is_over = latest.state in (Supply.FAILED, Supply.REVOKED) and not job.active_attempt
    return given_up(latest, job, now, retry) if is_over else latest


def booking_ends(record: Provisioning, job: JobSummary) -> datetime | None:
    """When a job that does not fit the nodes which came for it stops waiting for them."""
    if record.state not in PROVIDED:
        return None
    is_spent = record.state is Supply.EXPIRED or was_used(record, job)
    return record.requested_at if is_spent else (record.since or job.created) + LONGEST_BOOKING


def given_up(record: Provisioning, job: JobSummary, now: datetime, retry: Backoff) -> Provisioning:
    """With a time for the next request, which is at once if this one has served an attempt."""
    state = Supply.EXPIRED if record.state in PROVIDED else record.state
    failures = None if was_used(record, job) else (record.failures or 0) + 1
    retry_at = now + timedelta(seconds=retry.after(failures) if failures else 0)
    return record.model_copy(update={"state": state, "failures": failures, "retry_at": retry_at})


def was_used(record: Provisioning, job: JobSummary | JobStatus) -> bool:
    return bool(job.attempts) and job.attempts[-1].scheduled_at >= record.requested_at


def warned(facts: Facts, revoked: Mapping[str, Provisioning]) -> Facts:
    """With the fate of those of the attempt's nodes that are being taken back, by name."""
    nodes = dict(facts.nodes)
    for name in nodes.keys() & revoked.keys():
        remark = f" ({cause.rstrip('.')})" if (cause := revoked[name].message) else ""
        nodes[name] = replace(nodes[name], revocation=f"The cloud takes its nodes back{remark}.")
    return replace(facts, nodes=nodes)


def informed(facts: Facts, record: Provisioning) -> Facts:
    """With the request as what the job waits for."""
    if not isinstance(verdict := facts.verdict, Blocked) or verdict.reason in HOPELESS:
        return facts
    if verdict.reason is Wait.NO_ROOM:
        verdict = Blocked(Wait.PROVISIONING, f"{record.words()}.")
    else:
        verdict = Blocked(verdict.reason, f"{verdict.message} {record.words()}.")
    return replace(facts, verdict=verdict, verdict_since=None)  # so that both are stored at once


def amended(
    plan: Plan, job: AIJob, facts: Facts, record: Provisioning | None, pools: Mapping[str, Pool]
) -> Plan:
    """The lifecycle's plan with the record, for as long as the job has a use for it."""
    before, pool = job.status.provisioning, pools.get(record.pool or "") if record else None
    if not (record and pool and _is_wanted(record, pool, job, plan.status, facts)):
        record = None
    if record == plan.status.provisioning:
        return plan
    status = plan.status.model_copy(update={"provisioning": record})
    is_untold = status.wait is Wait.PROVISIONING and status.revision == job.status.revision
    if record and is_untold and _gist(record) != _gist(before):
        message = f"{record.words()}."
        status.history = extended(
            status.history, EventType.BLOCKED, facts.now, message, reason=Wait.PROVISIONING
        )
    return replace(plan, status=status)


def _is_wanted(
    record: Provisioning, pool: Pool, job: AIJob, status: JobStatus, facts: Facts
) -> bool:
    if status.active_attempt and job.status.active_attempt:
        return True
    if status.active_attempt:  # a request that it consumes stays, for a retry on the same nodes
        is_provided = isinstance(facts.verdict, Start) and facts.verdict.is_provided
        return is_provided and record.state in PROVIDED and not pool.placeholders
    ticket = facts.decisions.ticket
    return not (
        status.phase.is_final
        or job.is_deleting
        or job.spec.suspend
        or job.status.observed_generation != job.metadata.generation
        or (ticket and ticket.decision is not Admission.ADMITTED)
        or (isinstance(facts.verdict, Blocked) and facts.verdict.reason in HOPELESS)
        # Its nodes are the preemptor's now.
        or (was_used(record, status) and status.attempts[-1].outcome is Outcome.PREEMPTED)
    )


def _gist(record: Provisioning | None) -> object:
    return record and (record.name, record.state, record.reason)


def _stem(job: AIJob | JobSummary) -> str:
    return f"{job.name[:40].rstrip('-')}-{job.uid[:8]}-"
