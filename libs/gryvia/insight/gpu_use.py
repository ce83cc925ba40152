"""Which series belong to which rank of an attempt, and what they add up to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from gryvia.insight.dcgm import Metric, Sample, gpu_order
from gryvia.schema import names
from gryvia.schema.attempt import Attempt
from gryvia.schema.base import Record
from gryvia.schema.job import AIJob

Query = tuple[str, Metric]
"""A function over time, and its metric."""
Readings = Mapping[Query, Sequence[Sample]]

_SUM, _COUNT, _MAX, _MIN = (f"{name}_over_time" for name in ("sum", "count", "max", "min"))
# Sums and counts, since a GPU has a new series after each restart of its pod or its exporter.
QUERIES: Sequence[Query] = (
    *((f, metric) for metric in (Metric.USE, Metric.ENGINE, Metric.TENSOR) for f in (_SUM, _COUNT)),
    (_MAX, Metric.MEMORY_USED),
    (_MIN, Metric.MEMORY_FREE),
)


class GpuUse(Record):
    """A figure that DCGM does not report is absent."""

    gpu: str
    """Its number on the node."""
    samples: int
    """Of `usePercent`."""
    use_percent: float | None = None
    """The mean share of the time in which a kernel ran."""
    tensor_percent: float | None = None
    """The mean share of the cycles in which the tensor cores worked."""
    peak_memory_mib: float | None = None
    memory_mib: float | None = None
    """What programs can have of it."""

    @property
    def memory_share(self) -> float | None:
        return (self.peak_memory_mib or 0) / self.memory_mib if self.memory_mib else None


def pod_pattern(job: AIJob, attempt: Attempt) -> str:
    """For both Python and PromQL, with the groups role and index. The pods may be long gone."""
    if job.spec.is_stateful:
        workload = names.stateful_set(job.name, attempt.number if attempt.renamed else None)
        return f"{re.escape(workload)}()-([0-9]+)"
    roles = "|".join(f"-{role.name}" for role in job.spec.roles)
    if job.status.kueue and len(job.spec.roles) > 1:
        roles = ""  # they run as one Job
    return f"{re.escape(job.name)}({roles})-([0-9]+)-[a-z0-9]{{5}}"


def _rank(job: AIJob, role: str, index: int) -> int:
    return job.spec.rank_of(role, index) if role else index


def by_rank(job: AIJob, attempt: Attempt, readings: Readings) -> dict[int, list[GpuUse]]:
    pattern = re.compile(pod_pattern(job, attempt))
    ours = [
        (rank, query, sample)
        for query, samples in readings.items()
        for sample in samples
        if (match := pattern.fullmatch(sample.pod))
        and (rank := _rank(job, match[1].removeprefix("-"), int(match[2]))) < len(attempt.nodes)
    ]
    # A pod of the same name may run elsewhere: on a node that was lost, or in another cluster.
    # Only series that name their nodes can tell.
    used_nodes = {node for each in job.status.attempts for node in each.nodes}
    if any(used_nodes.intersection(sample.hosts) for *_, sample in ours):
        ours = [
            (rank, q, sample) for rank, q, sample in ours if attempt.nodes[rank] in sample.hosts
        ]

    values: dict[tuple[int, str], dict[Query, list[float]]] = defaultdict(lambda: defaultdict(list))
    for rank, query, sample in ours:
        values[rank, sample.gpu][query].append(sample.value)
    found = defaultdict(list)
    for rank, gpu in sorted(values, key=lambda key: gpu_order(key[1])):
        found[rank].append(_use(gpu, values[rank, gpu]))
    return dict(found)


def _use(gpu: str, values: Mapping[Query, list[float]]) -> GpuUse:
    def samples(metric: Metric) -> int:
        return round(sum(values.get((_COUNT, metric), [])))

    def percent(metric: Metric) -> float | None:
        if not (samples(metric) and (sums := values.get((_SUM, metric)))):
            return None
        return round(sum(sums) / samples(metric) * (1 if metric is Metric.USE else 100), 1)

    use = Metric.USE if samples(Metric.USE) else Metric.ENGINE  # all that a MIG instance has
    peak = max(values.get((_MAX, Metric.MEMORY_USED), []), default=None)
    free = min(values.get((_MIN, Metric.MEMORY_FREE), []), default=None)
    return GpuUse(
        gpu=gpu,
        samples=samples(use),
        use_percent=percent(use),
        tensor_percent=percent(Metric.TENSOR),
        peak_memory_mib=peak,
        memory_mib=None if peak is None or free is None else peak + free,
    )


def mean(figures: Iterable[float | None]) -> float | None:
    """Of those that are known."""
    known = [figure for figure in figures if figure is not None]
    return round(fmean(known), 1) if known else None
