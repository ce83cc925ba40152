"""The API server crashes, and nodes go away."""

import asyncio
from contextlib import suppress
from datetime import datetime

from chaos.load.teams import SAFE_NODE
from chaos.rig.assembly import Rig
from chaos.rig.control_plane import API_SERVER
from chaos.rig.waiting import StuckError, until
from gryvia.schema.kinds import Json

_WAIT_FOR_A_POD = 15
_LONGEST_ABSENCE = 45


async def restart_api_server(rig: Rig, _target: str, seconds: float) -> Json | None:
    pids = await rig.plane.processes.kill(API_SERVER)
    await asyncio.sleep(seconds)
    await asyncio.to_thread(rig.plane.start, API_SERVER)
    return {"pid": pids[0]} if pids else None


async def cut_off_node(rig: Rig, _target: str, seconds: float) -> Json | None:
    """Its pods run on, and it returns with them."""
    return await _lose_node(rig, seconds, loses_power=False)


async def power_off_node(rig: Rig, _target: str, seconds: float) -> Json | None:
    return await _lose_node(rig, seconds, loses_power=True)


async def _lose_node(rig: Rig, seconds: float, *, loses_power: bool) -> Json | None:
    """The busiest, until Gryvia or Kubernetes has given it up."""
    machines = [it for it in rig.machines.values() if it.name != SAFE_NODE]
    with suppress(StuckError):
        await until(lambda: any(it.running for it in machines), "a pod to lose", _WAIT_FOR_A_POD)
    machine = max(machines, key=lambda it: len(it.running))

    def lost_attempts() -> int:
        return sum(
            node["name"] == machine.name and _time(attempt["releasedAt"]) > since
            for name in rig.witness.jobs
            for attempt in rig.witness.status(name).get("attempts", ())
            for node in attempt.get("lostNodes", ())
            if "releasedAt" in attempt
        )

    def is_unreachable() -> bool:
        taints = rig.witness.stored["Node"][machine.name]["spec"].get("taints", ())
        return any(taint["key"] == "node.kubernetes.io/unreachable" for taint in taints)

    await until(lambda: not is_unreachable(), f"{machine.name} to be back from its last absence")
    pods = len(machine.running)
    async with machine.away(loses_power=loses_power) as since:
        with suppress(StuckError):
            await until(lambda: lost_attempts() or is_unreachable(), "a loss", _LONGEST_ABSENCE)
        await asyncio.sleep(seconds)
        lost = lost_attempts()
        was_missed = lost or is_unreachable()
    return {"node": machine.name, "pods": pods, "lost_attempts": lost} if was_missed else None


def _time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
