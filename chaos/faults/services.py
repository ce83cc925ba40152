"""Services that crash or freeze."""

import asyncio
from itertools import count

from chaos.load.jobs import Order, Script, job
from chaos.load.teams import BAIT
from chaos.rig.assembly import Rig
from chaos.rig.waiting import PATIENCE, until
from gryvia.runtime.tasks import run_together
from gryvia.schema.kinds import Json

_baits = count()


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
    """Guarded jobs that preempt each other, which gives every service something to say."""
    while True:
        await asyncio.sleep(1)
        low, high = (
            job(BAIT.name, f"bait-{next(_baits)}", Script(seconds), guarded=True, priority=priority)
            for seconds, priority in ((20, 0), (1, 50))
        )
        rig.users.place(Order(low))
        try:
            await _until_started(rig, Order(low))
            rig.users.place(Order(high))
            await _until_started(rig, Order(high))
        finally:
            rig.users.place(Order(low, whim="cancel"))


async def _until_started(rig: Rig, order: Order) -> None:
    await until(lambda: rig.witness.status(order.name).get("startTime"), f"{order.name} to start")
