"""What there is to say of one job."""

from datetime import datetime

from gryvia.schema import ddpjob_status, names
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import DDP_JOB
from gryvia.schema.kueue import HandOver
from gryvia.schema.outlook import NOT_YET_SEEN
from gryvia.schema.submission import SOURCE_ANNOTATION
from gryvia.schema.words import count, figure
from gryvia.wording import words


def facts(job: AIJob, now: datetime) -> dict[str, str | int | None]:
    """By name, in the order to show them. One that does not apply is None or empty."""
    spec, status = job.spec, job.status
    ran, active = words.run_time(job, now), status.active_attempt

    def when(time: datetime | None) -> str | None:
        return f"{words.clock(time)} ({words.age(time, now)} ago)" if time else None

    unseen = NOT_YET_SEEN if status.phase is Phase.PENDING else None
    return {
        "Name": job.name,
        "Namespace": job.namespace,
        "Team": status.quota.team if status.quota else None,
        "Submitter": _submitter(job),
        "Phase": status.phase,
        "Source": _source(job),
        "Message": status.message or unseen,
        "Note": status.notice,
        "Kueue": _hand_over(status.kueue) if status.kueue else None,
        "Colony": _colony(job),
        "Sweep": spec.sweep.name if spec.sweep else None,
        "After": ", ".join(spec.after),
        "Rerun of": job.metadata.annotations.get(names.RERUN_ANNOTATION),
        "Type": spec.type,
        "Model": spec.model,
        "Image": spec.image,
        "Size": words.demand(job),
        "Ready": f"{status.replicas_ready} of {len(active.nodes)}" if active else None,
        "Endpoint": status.endpoint,
        "Volume": _volume(job),
        "Guard": status.checkpoint.guard if status.checkpoint else None,
        "Step": _step(job),
        "Priority": spec.priority,
        "Retries": f"{status.retries} of {spec.retry_limit}" if spec.retry_limit else None,
        "Preempted": count(status.preemptions, "time") if status.preemptions else None,
        "Submitted": when(job.created),
        "Started": when(status.start_time),
        "Finished": when(status.completion_time),
        "Run time": f"{ran or '0s'} of {spec.timeout}" if spec.timeout else ran,
        "Cost": _cost(job),
    }


def failed_attempt(job: AIJob) -> Attempt | None:
    """The last in which a rank failed by itself, not through its node, unless all ended well."""
    if job.status.phase is Phase.SUCCEEDED:
        return None
    latest_first = reversed(job.status.attempts)
    return next(
        (it for it in latest_first if it.failure and it.outcome in (Outcome.FAILED, None)), None
    )


def _hand_over(record: HandOver) -> str:
    return f"queue {record.queue}" + (f", Workload {record.workload}" if record.workload else "")


def _submitter(job: AIJob) -> str | None:
    if not (by := job.submitter):
        return None
    # The verdict comes first, where a name cannot imitate it.
    return f"{'verified' if by.verified else 'claimed'} as {by.name}"


def _colony(job: AIJob) -> str | None:
    twin = job.status.colony
    attempt = f", attempt {twin.attempt}" if twin and twin.attempt else ""
    reach = ", out of reach" if twin and twin.problem else ""
    return job.spec.colony and f"{job.spec.colony}{attempt}{reach}"


def _source(job: AIJob) -> str | None:
    source = job.metadata.annotations.get(SOURCE_ANNOTATION)
    return f"{source}, {ddpjob_status.phase_of(job)}" if source == DDP_JOB.name else source


def _volume(job: AIJob) -> str | None:
    if not job.spec.storage:
        return None
    kept = ", retained" if job.spec.storage_retain else ""
    return f"{job.data_claim} ({job.spec.storage_request} at {names.DATA_PATH}{kept})"


def _step(job: AIJob) -> str | None:
    if not ((checkpoint := job.status.checkpoint) and checkpoint.progress):
        return None
    latest, committed = checkpoint.progress[-1], checkpoint.last_committed_step
    saved = "nothing is saved" if committed is None else f"saved up to {committed}"
    step = latest.resumed_from if latest.step is None else latest.step
    return f"{step}; {saved}" + (f": {latest.problem}" if latest.problem else "")


def _cost(job: AIJob) -> str | None:
    cost = job.status.charges
    if not cost or not words.cost_of(job):
        return None
    where = f", charged in {job.placed_by}" if job.spec.colony else ""
    so_far = ", without the present attempt" if job.status.active_attempt else ""
    return f"{words.cost_of(job)} for {figure(cost.gpu_hours)} GPU-hours{so_far}{where}"
