"""Services that crash or freeze."""

import asyncio

from chaos.load import bait
from chaos.rig.assembly import Rig
from chaos.rig.waiting import PATIENCE, until
from gryvia.runtime.tasks import run_together
from gryvia.schema.kinds import Json


async def kill(rig: Rig, name: str, seconds: float) -> Json | None:
    leader = rig.services[name].leader
    pids = await rig.plane.processes.kill(leader.name)
    await asyncio.sleep(seconds)
    leader.start()
    await leader.until("leading")
    return {"pid": pids[0]} if pids else None


async def kill_before_publish(rig: Rig, name: str, seconds: float) -> Json | None:
    """The service has stored a transition, and dies while the relay holds the event of it."""
    service = rig.services[name]
    held = service.hold_next_event()
    waiting = asyncio.wait([held], timeout=PATIENCE)
    await run_together(waiting, _provoke(rig), until_first_ends=True)
    if held.cancel():
        return None
    pids = await rig.plane.processes.kill(service.leader.name)
    service.relay.cut()
    await asyncio.sleep(seconds)
    was_heard = held.result() in rig.subscriber.heard
    service.relay.mend()
    service.leader.start()
    await service.leader.until("leading")
    return {"pid": pids[0], "event": held.result()} if pids and not was_heard else None


async def freeze_leader(rig: Rig, name: str, seconds: float) -> Json | None:
    """It wakes with its old view and its requests half made, while a standby leads."""
    service, leases = rig.services[name], rig.witness.stored["Lease"]
    old, new = service.leader, service.new_replica()

    def holder() -> str:
        return str(leases[name]["spec"]["holderIdentity"])

    await new.until("standing by", "leading")
    if holder() == new.name:  # in an outage the lease may have changed hands already
        old, new = new, old
    with rig.plane.processes.frozen(old.name):
        await until(lambda: holder() == new.name, f"{new.name} to take the lease")
        await asyncio.sleep(seconds)
    await old.until("standing by", "leading")
    await rig.plane.processes.kill(old.name)
    service.leader = new
    await new.until("leading")
    return {"frozen": old.name, "successor": new.name}


async def _provoke(rig: Rig) -> None:
    while True:
        await asyncio.sleep(1)
        await bait.preempt(rig, victim_seconds=20)
