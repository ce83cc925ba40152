"""A job whose attempt is under way: its progress, and whether it goes on."""

from gryvia.ai_operator.lifecycle import stopping
from gryvia.ai_operator.lifecycle.consequences import use_retries
from gryvia.ai_operator.lifecycle.draft import Draft
from gryvia.ai_operator.lifecycle.endings import ending_of, failed_pods
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.lifecycle.starting import Delay, worst_delay
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.schema.attempt import Attempt
from gryvia.schema.history import EventType
from gryvia.schema.job_status import Phase


def follow(draft: Draft, attempt: Attempt, facts: Facts, settings: OperatorSettings) -> None:
    spec, status = draft.job.spec, draft.status
    ready = sum(member.is_live and member.pod.ready for member in facts.members)
    status.replicas_ready = ready
    has_run = any(m.pod.is_finished and m.pod.started for m in facts.members)
    if not attempt.started_at and (ready or has_run):
        attempt.started_at = draft.now
        status.start_time = status.start_time or draft.now
        draft.record(EventType.STARTED, f"Attempt {attempt.number} is running.")
    if not (spec.restarts_whole or spec.is_stateful):
        use_retries(draft, attempt, max(attempt.retries, failed_pods(facts)))

    delay = worst_delay(attempt, facts, settings, withdraws=not draft.job.placed_by)
    ending = ending_of(draft, attempt, facts)
    if not ending and delay and delay.deadline and draft.is_past(delay.deadline):
        ending = delay.ending()
    if ending:
        stopping.begin(draft, attempt, ending, facts)
    else:
        _show_progress(draft, attempt, _trouble(delay, facts), settings)


def _trouble(delay: Delay | None, facts: Facts) -> str | None:
    if delay and delay.cause:
        return delay.message
    for member in sorted(facts.members, key=lambda member: member.rank):
        pod = member.pod
        if member.is_live and not pod.ready and pod.restarts:
            last = f"{pod.exit_reason}, exit code {pod.exit_code}"
            return f"Rank {member.rank} on {pod.node} keeps restarting; last time: {last}."
    return None


def _show_progress(
    draft: Draft, attempt: Attempt, trouble: str | None, settings: OperatorSettings
) -> None:
    job, status = draft.job, draft.status
    is_running = bool(status.replicas_ready if job.spec.serves else attempt.started_at)
    if is_running and job.spec.ports:
        host = f"{job.name}.{job.namespace}.svc.{settings.cluster_domain}"
        status.endpoint = f"{host}:{job.spec.ports[0].container_port}"

    if trouble:
        message = trouble
    elif is_running:
        pods = len(attempt.nodes)
        size = f" with {pods} of its {job.spec.pods} nodes" if pods < job.spec.pods else ""
        place = f" at {status.endpoint}" if status.endpoint else ""
        message = f"Attempt {attempt.number} is running{size}{place}."
        if len(status.attempts) > 1:
            before = status.attempts[-2]
            message += f" Attempt {before.number}: {before.message}"
    elif attempt.started_at:
        message = "No replica is ready."
    else:
        return
    draft.show(Phase.RUNNING if is_running else Phase.SCHEDULING, message)
