"""NATS crashes, hangs, forgets, and loses a server."""

import asyncio
import time
from contextlib import suppress
from itertools import count

from chaos.checker.records import Source
from chaos.load.jobs import FOR_EVER, ON_SAFE_NODE, Order, Script, job
from chaos.load.teams import PROBES, SAFE_NODE
from chaos.rig.assembly import Rig
from chaos.rig.waiting import StuckError, until
from gryvia.schema.kinds import Json

_PROBE_SECONDS = 180
_outages = count()


async def kill(rig: Rig, _target: str, seconds: float) -> Json | None:
    """While every server is down, one job is cancelled, one crashes and one is submitted."""
    number, witness = next(_outages), rig.witness
    cancelled, retried, new = (_probe(f"{it}-{number}") for it in ("cancelled", "retried", "new"))
    await rig.users.submit(cancelled)
    uid = await rig.users.submit(retried)
    await until(
        lambda: (
            witness.status(cancelled.name).get("phase") == "Running"
            and witness.status(retried.name).get("replicasReady") == 2
        ),
        "the probes to run",
    )
    pids = await rig.plane.processes.kill(*rig.servers.names)
    began, attempts = time.time(), len(witness.status(retried.name)["attempts"])
    await rig.users.submit(new)
    await rig.users.cancel(cancelled)
    next(pod for pod in rig.machines[SAFE_NODE].running if pod.job == uid).strike("crashed")

    def has_coped() -> bool:
        return (
            witness.status(cancelled.name)["phase"] == "Cancelled"
            and len(witness.status(retried.name)["attempts"]) > attempts
            and "NATS" in witness.status(new.name).get("message", "")
        )

    with suppress(StuckError):  # that is for the checker to judge
        await until(has_coped, "the cluster to cope", _PROBE_SECONDS)
    await asyncio.sleep(max(0, began + seconds - time.time()))
    probes = {"cancelled": cancelled.name, "retried": retried.name, "new": new.name}
    rig.journals.note(Source.ACTIONS, "outage", since=began, **probes)
    rig.servers.start(*rig.servers.names)
    await rig.users.cancel(retried)
    await rig.users.cancel(new)
    await rig.bus.stream()
    return {"pids": pids} if len(pids) == len(rig.servers.names) else None


async def pause(rig: Rig, _target: str, seconds: float) -> Json | None:
    """Long enough for requests to time out, and now and then for clients to hang up."""
    await rig.bus.stream()
    with rig.plane.processes.frozen(*rig.servers.names):
        await asyncio.sleep(2 + 2 * seconds)
        answer = await rig.bus.stream_now()
    await rig.bus.stream()
    return None if answer else {"unanswered": True}


async def wipe(rig: Rig, _target: str, seconds: float) -> Json | None:
    before = await rig.bus.stream()
    # Only the stream knows a deleted job that is not metered yet: docs/development/chaos.md.
    await until(rig.has_metered_deleted_jobs, "the deleted jobs to be metered")
    await rig.plane.processes.kill(*rig.servers.names)
    rig.servers.erase()
    await asyncio.sleep(seconds)
    rig.servers.start(*rig.servers.names)
    after = await rig.bus.stream()
    return {"messages": before.state.messages} if after.created != before.created else None


async def lose_server(rig: Rig, _target: str, seconds: float) -> Json | None:
    """The one that leads the stream, until the other two have carried on without it."""
    before = (await rig.bus.stream()).cluster
    assert before
    assert before.leader
    await rig.plane.processes.kill(before.leader)
    after = (await rig.bus.stream()).cluster
    await asyncio.sleep(seconds)
    rig.servers.start(before.leader)

    async def has_rejoined() -> bool:
        cluster = (await rig.bus.stream()).cluster
        return bool(cluster and all(peer.current for peer in cluster.replicas or ()))

    await until(has_rejoined, f"{before.leader} to catch up")
    is_replaced = after and after.leader != before.leader
    return {"lost": before.leader, "successor": after.leader} if after and is_replaced else None


def _probe(name: str) -> Order:
    """It has no GPUs, so there is always room for it."""
    fields: Json = {"nodeSelector": ON_SAFE_NODE, "retryLimit": 1}
    return Order(job(PROBES.name, name, Script(FOR_EVER), pods=2, gpus=0, **fields))
