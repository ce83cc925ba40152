"""Prepares the rerun of a stored job."""

from gryvia.client import errors, jobs, waiting
from gryvia.client.jobs import JobHandle
from gryvia.client.link import Link
from gryvia.client.reading import Values, as_invalid, texts_of
from gryvia.formats.parameters.reruns import rerun_name, rerun_of
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.posting import Stage
from gryvia.schema.submission import Submission


def prepared(link: Link, job: AIJob, name: str | None, values: Values | None) -> Submission:
    texts = texts_of(values)
    job = _at_rest(link, job)
    name = name or rerun_name(job, jobs.job_names(link.api, job.namespace))
    with as_invalid():
        found = rerun_of(job, name, texts)
    (new,) = found.submissions
    if new.job.namespace != job.namespace:
        raise errors.InvalidError("a rerun stays in its job's namespace, where the volume is")
    for notice in found.notices:
        link.notify(str(notice))
    return new


def _has_stopped(job: AIJob) -> bool:
    status, twin = job.status, job.status.colony
    if twin and twin.stage is Stage.FOLLOWING:
        return not twin.placed_at and (status.phase.is_final or status.phase is Phase.SUSPENDED)
    return not status.active_attempt


def _at_rest(link: Link, job: AIJob) -> AIJob:
    """Once its pods are gone, so that its last commit is there and nothing else is written."""
    if job.is_deleting:
        raise errors.ConflictError(f"{job.name} is being deleted, with its volume")
    if not (job.status.phase.is_final or job.wants_cancel or job.spec.suspend):
        raise errors.ConflictError(
            f"{job.name} is still {job.status.phase}, and its rerun would work on the same files;"
            f" wait for it, or first run: gryvia cancel {job.name}"
        )
    if not _has_stopped(job):
        link.notify(f"waiting for the pods of {job.name} to stop.")
        handle = JobHandle.of(job.to_json())
        *_, job = waiting.watch(link, [handle], _has_stopped, None)
    return job
