"""A guarded job that another preempts, which gives every service something to say."""

from itertools import count

from chaos.load.jobs import Order, Script, job
from chaos.load.teams import BAIT
from chaos.rig.assembly import Rig
from chaos.rig.waiting import until

_numbers = count()


async def preempt(rig: Rig, victim_seconds: float) -> None:
    """Their team has room for one. This returns once the second has started."""
    low, high = (
        job(BAIT.name, f"bait-{next(_numbers)}", Script(seconds), guarded=True, priority=priority)
        for seconds, priority in ((victim_seconds, 0), (1, 50))
    )
    try:
        await _start(rig, Order(low))
        await _start(rig, Order(high))
    finally:
        rig.users.place(Order(low, whim="cancel"))


async def _start(rig: Rig, order: Order) -> None:
    rig.users.place(order)
    await until(lambda: rig.witness.status(order.name).get("startTime"), f"{order.name} to start")
