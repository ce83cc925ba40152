"""The state of the GPU nodes, from Kubernetes, Gryvia's record of faults, and DCGM."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import Field

from gryvia.insight.dcgm import Metric, Sample, Source, gpu_order
from gryvia.insight.health_rules import (
    FIGURES,
    Condition,
    GpuFigures,
    Problem,
    gpu_problems,
    node_problems,
    standing_problems,
)
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.standing import standings
from gryvia.schema.base import Record
from gryvia.schema.gpu_offer import CARDS_LABEL
from gryvia.schema.gpus import devices_in
from gryvia.schema.kinds import Json
from gryvia.schema.names import HOST_NAME_LABEL
from gryvia.schema.node_faults import Fault, Standing
from gryvia.schema.requests import amounts


class Health(StrEnum):
    FAILING = "Failing"
    WARNING = "Warning"
    UNKNOWN = "Unknown"  # nothing is seen to be wrong, and DCGM says nothing
    INCOMPLETE = "Incomplete"  # nothing is seen to be wrong, and some figures are missing
    HEALTHY = "Healthy"


class NodeHealth(Record):
    name: str
    health: Health
    gpu_type: str | None = None
    gpus: int
    usable_gpus: int
    """Those that the device plugin offers to pods."""
    cordoned: bool
    conditions: list[Condition]
    standing: Standing
    faults: list[Fault]
    """The failures that its standing rests on."""
    figures: list[GpuFigures]
    """For each GPU that DCGM reports."""
    missing: list[Metric]
    """The metrics that are lacking for at least one GPU."""
    problems: list[Problem]


class HealthReport(Record):
    metrics: Source
    nodes: list[NodeHealth]
    unmatched_hosts: list[str] = Field(default_factory=list)
    """Those that DCGM's metrics name, and that are no node of this cluster."""


def report(
    raw_nodes: Sequence[Json],
    present: Iterable[Sample],
    past_xids: Iterable[Sample],
    source: Source,
    now: datetime,
) -> HealthReport:
    """It takes all of the cluster's nodes, since each one's standing depends on the others."""
    nodes = [Node.parse(raw) for raw in raw_nodes]
    known_as = {node.labels.get(HOST_NAME_LABEL): node.name for node in nodes}
    known_as |= {node.name: node.name for node in nodes}
    figures: dict[str, dict[str, GpuFigures]] = defaultdict(dict)
    unmatched = set()

    def gpu_of(sample: Sample) -> GpuFigures | None:
        name = next((known_as[host] for host in sample.hosts if host in known_as), None)
        blank = GpuFigures(gpu=sample.gpu, uuid=sample.labels.get("UUID"))
        return figures[name].setdefault(sample.gpu, blank) if name else None

    for sample in present:
        if gpu := gpu_of(sample):
            gpu.take(Metric(sample.labels["__name__"]), sample.value)
        else:
            unmatched.add(next(iter(sample.hosts), sample.labels.get("instance", "?")))
    for sample in past_xids:
        code = round(sample.value)
        if code and (gpu := gpu_of(sample)) and code != gpu.xid:
            gpu.earlier_xids = sorted({*gpu.earlier_xids, code})

    ranked = standings(nodes, now)
    judged = [
        _judge(raw, node, ranked.get(node.name, Standing.GOOD), figures[node.name].values(), now)
        for raw, node in zip(raw_nodes, nodes, strict=True)
        if node.gpu_type or _gpus(raw, node, "capacity") or figures[node.name]
    ]
    return HealthReport(metrics=source, nodes=judged, unmatched_hosts=sorted(unmatched))


def _judge(
    raw: Json, node: Node, standing: Standing, reported: Iterable[GpuFigures], now: datetime
) -> NodeHealth:
    conditions = [Condition.model_validate(c) for c in raw.get("status", {}).get("conditions", [])]
    faults = node.faults.current(now) if node.faults else []
    figures = sorted(reported, key=lambda gpu: gpu_order(gpu.gpu))
    total, usable = _gpus(raw, node, "capacity"), _gpus(raw, node, "allocatable")
    # DCGM also reports the GPUs that the device plugin has never offered.
    counted = node.labels.get(CARDS_LABEL, "")
    devices = int(counted) if counted.isdecimal() else total
    live = sum(gpu.is_reported for gpu in figures)

    problems = [
        *node_problems(node.name, conditions, total, usable, unreported=live and devices - live),
        *standing_problems(node.name, standing, faults),
        *gpu_problems(node.name, figures),
    ]
    missing = [
        metric
        for metric, field in FIGURES.items()
        if live < max(devices, 1) or any(getattr(gpu, field) is None for gpu in figures)
    ]
    if problems:
        health = Health.FAILING if any(it.is_failure for it in problems) else Health.WARNING
    else:
        health = Health.UNKNOWN if not live else Health.INCOMPLETE if missing else Health.HEALTHY
    return NodeHealth(
        name=node.name,
        health=health,
        gpu_type=node.gpu_type,
        gpus=total,
        usable_gpus=usable,
        cordoned=node.cordoned,
        conditions=conditions,
        standing=standing,
        faults=faults,
        figures=figures,
        missing=missing,
        problems=sorted(problems, key=lambda problem: not problem.is_failure),
    )


def _gpus(raw: Json, node: Node, field: str) -> int:
    """Whole GPUs and MIG instances."""
    return devices_in(node.offer.supply(amounts(raw.get("status", {}).get(field, {}))))
