"""Each node's GPUs: whose they are, and whether the rest is free, reserved or out of use."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gryvia.insight import health
from gryvia.insight.dcgm import Source
from gryvia.insight.health import Health, NodeHealth
from gryvia.scheduling.nodes import Node
from gryvia.schema.gpus import gpu_count
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.pod import Pod
from gryvia.schema.pod_sets import Demand

USED, RESERVED, FREE, UNSEEN = "used", "reserved", "free", "not visible"
CORDONED, UNHEALTHY = "cordoned", "unhealthy"


class Run(NamedTuple):
    """GPUs that are alike. Shares and MIG slices are the fractions that they are charged as."""

    state: str
    team: str | None
    start: float
    gpus: float


@dataclass(frozen=True)
class Tile:
    name: str
    gpu_type: str | None
    cells: int
    runs: list[Run]
    trouble: str | None
    """In a word or two."""
    is_failing: bool
    findings: list[str]


def tiles(
    raw_nodes: Sequence[Json],
    pods: Iterable[Pod],
    waiting: Iterable[AIJob],
    team_of: Callable[[str], str],
    now: datetime,
    *,
    sees_all: bool,
) -> list[Tile]:
    """Unless the viewer `sees_all` pods, what they do not see taken is not known to be free."""
    nodes = {node.name: node for node in map(Node.parse, raw_nodes)}
    held: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for pod in pods:
        if (node := nodes.get(pod.node or "")) and (gpus := pod.on(node.offer, node.gpu_type).gpus):
            held[node.name][team_of(pod.namespace)] += gpus
    kept = _kept(waiting, nodes)
    judged = health.report(raw_nodes, (), (), Source(), now).nodes
    return [
        _tile(nodes[it.name], it, held[it.name], kept[it.name], FREE if sees_all else UNSEEN)
        for it in sorted(judged, key=lambda it: _naturally(it.name))
    ]


def totals(shown: Iterable[Tile]) -> dict[tuple[str, str | None], float]:
    """By state and team: first the teams, by name."""
    sums: dict[tuple[str, str | None], float] = defaultdict(float)
    for tile in shown:
        for run in tile.runs:
            sums[run.state, run.team] += run.gpus
    order = (USED, RESERVED, FREE, UNSEEN, CORDONED, UNHEALTHY)
    keys = sorted(sums, key=lambda key: (order.index(key[0]), key[1] or ""))
    return {key: gpu_count(sums[key]) for key in keys}


def _kept(waiting: Iterable[AIJob], nodes: dict[str, Node]) -> dict[str, float]:
    """By node. A reservation does not say how its ranks are spread, so evenly."""
    kept: dict[str, float] = defaultdict(float)
    for job in waiting:
        room, demand = job.status.hold or job.status.reservation, Demand.of(job)
        for name in room.nodes if room else ():
            if room and (node := nodes.get(name)):
                kept[name] += demand.gpus_on(node.gpu_type) / len(room.nodes)
    return kept


def _tile(node: Node, judged: NodeHealth, held: dict[str, float], kept: float, rest: str) -> Tile:
    is_failing = judged.health is Health.FAILING
    # The device plugin takes a faulty GPU out of what the node offers.
    withdrawn = max(judged.gpus - judged.usable_gpus, 0) if node.offer.whole else 0
    used = sum(held.values())
    left = max(node.gpus - used, 0)
    reserved = 0 if is_failing or node.cordoned else min(kept, left)
    rest = UNHEALTHY if is_failing else CORDONED if node.cordoned else rest
    amounts: dict[tuple[str, str | None], float] = defaultdict(float)
    amounts |= {(USED, team): held[team] for team in sorted(held)}
    amounts[RESERVED, None] = reserved
    amounts[rest, None] = left - reserved
    amounts[UNHEALTHY, None] += max(withdrawn - max(used - node.gpus, 0), 0)
    runs, start = [], 0.0
    for (state, team), amount in amounts.items():
        if gpus := gpu_count(amount):
            runs.append(Run(state, team, gpu_count(start), gpus))
            start += gpus
    return Tile(
        name=node.name,
        gpu_type=node.gpu_type,
        cells=max(math.ceil(round(start, 3)), 1),
        runs=runs,
        trouble=_trouble(node, judged),
        is_failing=is_failing,
        findings=[f"{problem.finding} {problem.action}" for problem in judged.problems],
    )


def _trouble(node: Node, judged: NodeHealth) -> str | None:
    if not node.ready:
        return "Not ready"
    if judged.problems:
        return str(judged.health)
    return "Cordoned" if node.cordoned else None


def _naturally(name: str) -> list[str]:
    """Puts node-9 before node-10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
