"""Gathers what a profile is made of: the job, DCGM's metrics, usage records and prices."""

from datetime import timedelta
from typing import TypeVar

from gryvia.client.errors import ForbiddenError, InvalidError, NotFoundError
from gryvia.client.jobs import at_home, parse_all
from gryvia.client.link import Link
from gryvia.client.prometheus import Prometheus, Queries, asking
from gryvia.insight import dcgm, gpu_use
from gryvia.insight.advice import advise
from gryvia.insight.dcgm import Metric, Source
from gryvia.insight.profile import Profile, Window, assemble, compare, window_of
from gryvia.schema.attempt import Attempt
from gryvia.schema.cost import GpuSku, UsageRecord
from gryvia.schema.job import AIJob
from gryvia.schema.meta import Resource
from gryvia.schema.names import JOB_UID_LABEL

R = TypeVar("R", bound=Resource)

MAX_GPUS = 100_000
_GLANCE_SECONDS = 300


def read_profile(
    link: Link,
    job: AIJob,
    number: int | None,
    last: timedelta,
    gpu_type: str | None,
    gpu_count: int | None,
    prometheus: Prometheus | str | None,
) -> Profile:
    _check(last, gpu_type, gpu_count)
    attempt = _attempt(at_home(job), number)
    window = window_of(job, attempt, last, link.api.now())
    source = Source()
    use: dict[int, list[gpu_use.GpuUse]] = {}
    with asking(link, prometheus, source) as queries:
        if not attempt.gpus:
            source.problem = "The job has no GPUs."
        elif job.spec.gpu_share:
            source.problem = "DCGM measures whole cards, and this job shares its cards with others."
        elif queries:
            use = gpu_use.by_rank(job, attempt, _readings(queries, job, attempt, window))
            source.problem = None if use else _why_none(queries, window)

    records = _read(link, UsageRecord, job.namespace, f"{JOB_UID_LABEL}={job.uid}")
    profile = assemble(job, attempt, window, source, use, records)
    if gpu_type or gpu_count:
        profile.comparison = compare(profile, gpu_type, gpu_count, _read(link, GpuSku))
    profile.advice = advise(profile, job, attempt)
    return profile


def _check(last: timedelta, gpu_type: str | None, gpu_count: int | None) -> None:
    if last <= timedelta():
        raise InvalidError("the time to look at must be longer than 0")
    if gpu_type is not None and not 0 < len(gpu_type.strip()) <= 253:
        raise InvalidError("a GPU type has 1 to 253 characters, such as A100-80G")
    if gpu_count is not None and not 0 < gpu_count <= MAX_GPUS:
        raise InvalidError(f"the number of GPUs must be from 1 to {MAX_GPUS}")


def _attempt(job: AIJob, number: int | None) -> Attempt:
    ran = {each.number: each for each in job.status.attempts if each.started_at or each.runs}
    if not ran:
        raise NotFoundError(
            f"{job.name} has not run, so there is nothing to profile. It is {job.status.phase}"
            + (f": {job.status.message}" if job.status.message else ".")
        )
    if number is not None and number not in ran:
        raise NotFoundError(
            f"{job.name} has no record of an attempt {number} that ran."
            f" Choose from: {', '.join(map(str, ran))}."
        )
    return ran[number or max(ran)]


def _readings(queries: Queries, job: AIJob, attempt: Attempt, window: Window) -> gpu_use.Readings:
    pods = gpu_use.pod_pattern(job, attempt)
    return {
        query: queries.ask(dcgm.over_pods(*query, job.namespace, pods, window.seconds), window.end)
        for query in gpu_use.QUERIES
    }


def _why_none(queries: Queries, window: Window) -> str:
    any_gpu = f"count(count_over_time({Metric.MEMORY_USED}{dcgm.span(_GLANCE_SECONDS)}))"
    if not queries.ask(any_gpu, window.end):
        return (
            f"Prometheus at {queries.url} has no DCGM metrics for that time. Check that it scrapes"
            " dcgm-exporter, and that its retention reaches back so far."
        )
    if window.seconds < 60:
        return "The attempt has run for under a minute, and no scrape has shown its pods."
    return (
        f"Prometheus at {queries.url} has DCGM metrics, but none name this attempt's pods. Check"
        " that dcgm-exporter runs on its nodes, with DCGM_EXPORTER_KUBERNETES=true."
    )


def _read(
    link: Link, model: type[R], namespace: str | None = None, labels: str | None = None
) -> list[R]:
    try:
        return parse_all(model, link.api.items(model.api, namespace, labels=labels), link.notify)
    except ForbiddenError:
        link.notify(f"you may not list {model.api.plural}, so what rests on them is left out.")
        return []
