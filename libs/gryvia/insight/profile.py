"""One attempt of a job in figures: its GPUs, its steps and its cost."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from statistics import median

from pydantic import Field

from gryvia.accounting import reports
from gryvia.accounting.reports import Spend
from gryvia.accounting.usage import counted
from gryvia.insight.dcgm import Source
from gryvia.insight.gpu_use import GpuUse, mean
from gryvia.schema import gpu_types
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.base import Amount, Record, Timestamp
from gryvia.schema.checkpoint import Progress
from gryvia.schema.cost import GpuSku, UsageRecord, price_of
from gryvia.schema.gpus import Gpus, as_decimal, devices_in
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.pod_sets import Demand

SLOW_FACTOR = 1.1
"""A rank stands out if its step takes this much of the others' median."""


class Window(Record):
    start: Timestamp
    end: Timestamp

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class Rank(Record):
    """One pod."""

    rank: int
    node: str
    devices: int = 0
    """The cards or MIG slices that it has."""
    gpus: list[GpuUse]
    """Those that have metrics."""
    use_percent: float | None = None
    step_seconds: float | None = None
    """The recent time for a step, of its slowest process."""


class Slowest(Record):
    process: int
    """The trainer's own rank number."""
    rank: int | None = None
    """Its pod. Absent unless the processes divide evenly among the pods."""
    node: str | None = None
    step_seconds: float
    others_seconds: float
    """The median of the other processes."""


class Steps(Record):
    """As the trainer reported them through `gryvia.checkpoint`."""

    step: int
    resumed_from: int
    committed_step: int | None = None
    per_second: float | None = None
    """Over the whole attempt, with the time that saving took."""
    timed_processes: int = 0
    slowest: Slowest | None = None
    """Absent if none stands out."""
    cost_per_thousand: dict[str, Amount] = Field(default_factory=dict)
    """By currency."""


class Comparison(Record):
    """The same run time on other GPUs, at today's price. It does not predict their speed."""

    gpu_type: str | None = None
    gpus: Gpus
    hourly_cost: Amount | None = None
    """Absent if no price is known."""
    cost: Amount | None = None
    currency: str | None = None
    fits_memory: bool | None = None
    """Whether the highest peak of one GPU is within the size that the type's name states."""


class Advice(Record):
    rule: str
    finding: str
    action: str


class Profile(Record):
    namespace: str
    job: str
    uid: str
    phase: Phase
    attempt: int
    outcome: Outcome | None = None
    gpu_type: str | None = None
    gpus: Gpus
    """As they are charged."""
    window: Window
    """The time that the GPUs' figures cover."""
    metrics: Source
    ranks: list[Rank]
    use_percent: float | None = None
    """The mean of the GPUs that have metrics."""
    steps: Steps | None = None
    cost: Spend | None = None
    """Of all the job's attempts. Absent until one is metered, and once they are rolled up."""
    comparison: Comparison | None = None
    advice: list[Advice] = Field(default_factory=list)

    @property
    def devices(self) -> int:
        return sum(rank.devices for rank in self.ranks)

    @property
    def measured(self) -> list[GpuUse]:
        return [gpu for rank in self.ranks for gpu in rank.gpus]


def progress_of(job: AIJob, attempt: Attempt) -> Progress | None:
    return job.status.checkpoint.progress_of(attempt.number) if job.status.checkpoint else None


def window_of(job: AIJob, attempt: Attempt, last: timedelta, now: datetime) -> Window:
    """Within the attempt, so that no other attempt or job of the same name is counted."""
    start = attempt.started_at or attempt.scheduled_at
    end = max(attempt.stopping_at or attempt.released_at or now, start)
    progress = progress_of(job, attempt)
    if progress and progress.began_at and start < progress.began_at < end:
        start = progress.began_at  # loading is not training
    return Window(start=end - min(last, end - start), end=end)


def assemble(
    job: AIJob,
    attempt: Attempt,
    window: Window,
    source: Source,
    use: Mapping[int, list[GpuUse]],
    records: Iterable[UsageRecord],
) -> Profile:
    """Without advice, which follows from the result."""
    own = [record for record in counted(records) if record.spec.job_uid == job.uid]
    progress = progress_of(job, attempt)
    times = _by_pod(progress.step_seconds if progress else [], len(attempt.nodes))
    ranks = [
        Rank(
            rank=rank,
            node=node,
            devices=devices_in(pod_set.requests),
            gpus=use.get(rank, []),
            use_percent=mean(gpu.use_percent for gpu in use.get(rank, [])),
            step_seconds=max(times[rank]) if times else None,
        )
        for rank, (node, pod_set) in enumerate(
            zip(attempt.nodes, Demand.of(job).ranks, strict=False)
        )
    ]
    return Profile(
        namespace=job.namespace,
        job=job.name,
        uid=job.uid,
        phase=job.status.phase,
        attempt=attempt.number,
        outcome=attempt.outcome,
        gpu_type=attempt.gpu_type,
        gpus=attempt.gpus,
        window=window,
        metrics=source,
        ranks=ranks,
        use_percent=mean(gpu.use_percent for rank in ranks for gpu in rank.gpus),
        steps=_steps(progress, attempt, own) if progress else None,
        cost=reports.total_of(own),
    )


def compare(
    profile: Profile, gpu_type: str | None, gpus: int | None, skus: Iterable[GpuSku]
) -> Comparison:
    """What is not given stays as the attempt had it."""
    found = Comparison(gpu_type=gpu_type or profile.gpu_type, gpus=gpus or profile.gpus)
    if price := price_of(found.gpu_type, skus):
        found.hourly_cost = price.hourly_rate * as_decimal(found.gpus)
        found.currency = price.currency
        if profile.cost and profile.gpus:
            hours = profile.cost.gpu_hours / as_decimal(profile.gpus)
            found.cost = round(found.hourly_cost * hours, 6)
    size = re.search(r"-(\d+)G$", gpu_types.canonical(found.gpu_type or ""))
    peaks = [gpu.peak_memory_mib for gpu in profile.measured if gpu.peak_memory_mib is not None]
    if size and peaks:
        found.fits_memory = max(peaks) <= int(size[1]) * 1024
    return found


def _by_pod(times: Sequence[float], pods: int) -> list[Sequence[float]]:
    """Launchers number the processes pod by pod."""
    each, rest = divmod(len(times), pods)
    return [times[n * each : (n + 1) * each] for n in range(pods)] if each and not rest else []


def _steps(progress: Progress, attempt: Attempt, records: Sequence[UsageRecord]) -> Steps | None:
    if progress.step is None:
        return None
    steps = Steps(
        step=progress.step,
        resumed_from=progress.resumed_from,
        committed_step=progress.committed_step,
        timed_processes=len(progress.step_seconds),
        slowest=slowest_of(progress.step_seconds, attempt.nodes),
    )
    done, began, latest = steps.step - steps.resumed_from, progress.began_at, progress.step_at
    if done > 0 and began and latest and began < latest:
        steps.per_second = done / (latest - began).total_seconds()
        hours = Decimal(1000 / steps.per_second / 3600)
        steps.cost_per_thousand = {
            usage.currency: round(usage.rate * as_decimal(attempt.gpus) * hours, 6)
            for usage in (record.spec for record in records)
            if usage.attempt == attempt.number and usage.rate and usage.currency
        }
    return steps


def slowest_of(times: Sequence[float], nodes: Sequence[str]) -> Slowest | None:
    if len(times) < 2:
        return None
    process = times.index(max(times))
    others = median([*times[:process], *times[process + 1 :]])
    if not 0 < others * SLOW_FACTOR <= times[process]:
        return None
    found = Slowest(process=process, step_seconds=times[process], others_seconds=others)
    if pods := _by_pod(times, len(nodes)):
        found.rank = process // len(pods[0])
        found.node = nodes[found.rank]
    return found
