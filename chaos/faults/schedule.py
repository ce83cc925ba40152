"""Which faults there are, in what order they come, and which may overlap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

from chaos.checker.records import Source
from chaos.faults import bus, garbage, kubernetes, services
from chaos.rig.assembly import Rig
from chaos.rig.control_plane import API_SERVER
from gryvia.local.options import SERVICES
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service

AT_ONCE = 4
_BUS = "nats"
_LOOKAHEAD = 8


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    inflict: Callable[[Rig, str, float], Awaitable[Json | None]]
    claims: frozenset[str]
    """No other fault may touch these meanwhile."""
    seconds: float = 0
    """How long it lasts once it has taken effect."""


def _fault(
    kind: str,
    target: str,
    inflict: Callable[[Rig, str, float], Awaitable[Json | None]],
    *needs: str,
) -> Fault:
    return Fault(kind, target, inflict, frozenset({target, *needs}))


def deck(frozen: str, bus_size: int) -> list[Fault]:
    """Every kind of fault, once for each service that it can hit. Only one is frozen."""
    faults = [
        *(_fault("killed", it, services.kill) for it in SERVICES),
        *(_fault("killed before publishing", it, services.kill_before_publish) for it in SERVICES),
        _fault("frozen past its lease", frozen, services.freeze_leader),
        # What must work without the bus is the ai-operator's work.
        _fault("killed", _BUS, bus.kill, Service.AI_OPERATOR, API_SERVER),
        _fault("paused", _BUS, bus.pause),
        _fault("wiped", _BUS, bus.wipe),
        _fault("sent garbage", _BUS, garbage.send_garbage),
        _fault("sent oversized messages", _BUS, garbage.send_oversized),
        _fault("restarted", API_SERVER, kubernetes.restart_api_server),
        _fault("cut off", "node", kubernetes.cut_off_node),
        _fault("lost power", "node", kubernetes.power_off_node),
    ]
    return [*faults, _fault("lost a server", _BUS, bus.lose_server)] if bus_size > 1 else faults


def draw(random: Random, faults: int, bus_size: int) -> list[Fault]:
    def decks() -> Iterator[Fault]:
        while True:
            for frozen in SERVICES:
                cards = deck(frozen, bus_size)
                yield from random.sample(cards, len(cards))

    return [replace(it, seconds=random.uniform(0.5, 4)) for it in islice(decks(), faults)]


async def inflict_all(
    rig: Rig, faults: list[Fault], before_each: Callable[[], Awaitable[None]]
) -> None:
    """In order, except that one whose target is busy lets the next few pass."""
    waiting = list(faults)
    running: dict[asyncio.Task[None], Fault] = {}
    async with asyncio.TaskGroup() as tasks:
        while waiting:
            running = {task: fault for task, fault in running.items() if not task.done()}
            busy = {claim for fault in running.values() for claim in fault.claims}
            free = [fault for fault in waiting[:_LOOKAHEAD] if not fault.claims & busy]
            if free and len(running) < AT_ONCE:
                waiting.remove(free[0])
                await before_each()
                running[tasks.create_task(_inflict(rig, free[0]))] = free[0]
            else:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)


async def _inflict(rig: Rig, fault: Fault) -> None:
    began, proof = time.time(), None
    try:
        proof = await fault.inflict(rig, fault.target, fault.seconds)
    finally:
        facts = {"kind": fault.kind, "target": fault.target, "since": began, "proof": proof}
        rig.journals.note(Source.ACTIONS, "fault", **facts)
    effect = proof or "no effect"
    print(f"{fault.target} {fault.kind}, {time.time() - began:.0f} s: {effect}", flush=True)
