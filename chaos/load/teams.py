"""The cluster that is shared, and who shares it."""

from dataclasses import dataclass

from gryvia.local.daemon import persist
from gryvia.runtime.kube import Kube
from gryvia.schema import kinds
from gryvia.schema.kinds import Json

NODES = ("5x4:A100-80G", "3x4:H100")
SAFE_NODE = "node-0"
"""It is never lost, so whatever happens to a pod there is the doing of Gryvia."""
PRICES = {"A100-80G": 2.5, "H100": 4.0}
GUARDED = {"project": "guarded"}
LOW_CAP = 8
"""The largest job, which a lowered cap must not rule out."""
PLENTY = 10**6
"""GPU-hours."""


@dataclass(frozen=True)
class Team:
    name: str
    namespaces: tuple[str, ...]
    cap: int
    guarantee: int
    budget: str | None = None
    """What its budget does when it is spent."""


TEAMS = (
    Team("vision", ("vision", "vision-lab"), cap=20, guarantee=8),
    Team("speech", ("speech",), cap=16, guarantee=8),
    Team("robotics", ("robotics",), cap=12, guarantee=4, budget="hold"),
    Team("interns", ("interns",), cap=12, guarantee=0, budget="block"),
)
# Faults submit jobs too: to give a service something to say, and to try the cluster in an outage.
BAIT = Team("bait", ("bait",), cap=1, guarantee=1)
PROBES = Team("probes", ("probes",), cap=1, guarantee=1)
NAMESPACES = tuple(each for team in (*TEAMS, BAIT, PROBES) for each in team.namespaces)


async def set_up(kube: Kube) -> None:
    for gpu_type, rate in PRICES.items():
        price = {"gpuType": gpu_type, "hourlyRate": rate}
        await _apply(kube, kinds.GPU_SKU, {"name": gpu_type.lower()}, price)
    guard = {"jobSelector": {"matchLabels": GUARDED}, "restore": {"nodeLossGraceSeconds": 15}}
    for name in NAMESPACES:
        await _apply(kube, kinds.NAMESPACE, {"name": name}, {})
        await _apply(kube, kinds.CHECKPOINT_GUARD, {"namespace": name, "name": "guard"}, guard)
    for team in (*TEAMS, BAIT, PROBES):
        await set_limits(kube, team, team.cap, PLENTY)


async def set_limits(kube: Kube, team: Team, cap: int, gpu_hours: float) -> None:
    limits = {"maxGPUs": cap, "guaranteedGPUs": team.guarantee}
    quota = {"team": team.name, "namespaces": team.namespaces, "gpuQuota": limits}
    await _apply(kube, kinds.QUOTA, {"name": team.name}, quota)
    if team.budget:
        budget = {
            "scope": {"type": "team", "name": team.name},
            "limits": {"gpuHours": gpu_hours},
            "enforcement": {"action": team.budget},
        }
        await _apply(kube, kinds.BUDGET, {"name": team.name}, budget)


async def _apply(kube: Kube, kind: kinds.Kind, metadata: Json, spec: Json) -> None:
    await persist(lambda: kube.apply(kind, kind.manifest(metadata, spec=spec)))
