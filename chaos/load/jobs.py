"""The seeded mix of jobs."""

import json
from dataclasses import asdict, dataclass
from random import Random
from typing import Any, Literal, Self

from chaos.load.teams import GUARDED, PRICES, SAFE_NODE, TEAMS
from gryvia.schema.kinds import AI_JOB, Json

Whim = Literal["cancel", "delete", "suspend"]
FOR_EVER = 10**6
ON_SAFE_NODE = {"kubernetes.io/hostname": SAFE_NODE}
_SHAPES = {(1, 1): 8, (1, 2): 4, (1, 4): 2, (2, 1): 2, (2, 2): 2, (3, 2): 1, (2, 4): 1}
"""Pods and the GPUs of each, with how often they occur."""
_WHIMS: dict[Whim | None, int] = {None: 75, "cancel": 10, "delete": 10, "suspend": 5}


@dataclass(frozen=True)
class Script:
    """What a job's pods do. It reaches the nodes as their argument."""

    seconds: float
    crashes: int = 0
    """So many times, rank 0 exits with 1 half way."""
    lingers: float = 0
    """The seconds that a pod takes to stop."""
    hangs: bool = False
    """In the first attempt, rank 1 never starts."""

    @classmethod
    def read(cls, args: list[str]) -> Self:
        return cls(**json.loads(args[0]))

    @property
    def args(self) -> list[str]:
        return [json.dumps(asdict(self))]


@dataclass(frozen=True)
class Order:
    manifest: Json
    over_bus: bool = False
    """Otherwise its owner talks to the API server, as kubectl does."""
    sent_twice: bool = False
    whim: Whim | None = None
    whim_after: float = 0

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])


def job(
    namespace: str,
    name: str,
    script: Script,
    *,
    pods: int = 1,
    gpus: int = 1,
    guarded: bool = False,
    **fields: Any,
) -> Json:
    spec = {"type": "training", "image": "scripted", "gpus": gpus, "args": script.args, **fields}
    if pods > 1:
        spec["distributed"] = {"enabled": True, "nodes": pods, "gpusPerNode": gpus}
    metadata = {"namespace": namespace, "name": name, "labels": GUARDED if guarded else {}}
    return AI_JOB.manifest(metadata, spec=spec)


def mix(random: Random, jobs: int) -> list[Order]:
    return [_order(random, f"job-{number}") for number in range(jobs)]


def _order(random: Random, name: str) -> Order:
    def one_in(many: int) -> bool:
        return random.randrange(many) == 0

    ((pods, gpus),) = random.choices(list(_SHAPES), list(_SHAPES.values()))
    script = Script(
        seconds=round(random.uniform(1, 8), 1),
        # Kubernetes itself replaces a lone pod, and would wait 20 s after its second crash.
        crashes=random.randint(1, min(pods, 2)) if one_in(8) else 0,
        lingers=random.choice([0, 0, 1, 3]),
        hangs=pods > 1 and one_in(8),
    )
    fields: Json = {"priority": random.choice([0, 0, 0, 10, 50, 90])}
    fields["retryLimit"] = random.choice([0, 1, 2])
    if one_in(2):
        fields["gpuType"] = random.choice(list(PRICES))
    if one_in(4):
        fields["timeout"] = random.choice(["3s", "60s", "60s", "10m"])
    namespace = random.choice(random.choice(TEAMS).namespaces)
    return Order(
        job(namespace, name, script, pods=pods, gpus=gpus, guarded=one_in(4), **fields),
        over_bus=not one_in(3),
        sent_twice=one_in(5),
        whim=random.choices(list(_WHIMS), list(_WHIMS.values()))[0],
        whim_after=random.uniform(0, 12),
    )
