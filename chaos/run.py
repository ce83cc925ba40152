"""One run: jobs and faults together, then calm until all is done, and last the planted errors."""

import asyncio
import time
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

import structlog

from chaos import plants
from chaos.checker.records import Source
from chaos.faults import schedule
from chaos.load import bait, jobs, teams
from chaos.load.jobs import FOR_EVER, ON_SAFE_NODE, Order, Script
from chaos.rig.assembly import Rig, assembled
from chaos.rig.control_plane import START_SECONDS, ControlPlane, running_control_plane
from chaos.rig.journals import Journals
from chaos.rig.waiting import StuckError, until
from gryvia.runtime.tasks import run_together
from gryvia.schema.job_status import FINAL_PHASES
from gryvia.schema.kinds import AI_JOB, Json

STALL_SECONDS = 90
"""Once the faults are over, the run gives up when nothing has moved for this long."""
SECONDS_A_JOB = 5
"""And after this long for each job, if things keep moving and never end."""
_SLICES = ("quota", "preemption", "checkpoint", "cost")


@dataclass(frozen=True)
class Size:
    jobs: int
    faults: int
    seed: int
    nats_servers: int


def run(size: Size, folder: Path) -> None:
    # The nodes and users complain of every outage.
    with (folder / "rig.log").open("w", buffering=1) as log, closing(Journals(folder)) as journals:
        structlog.configure(logger_factory=structlog.WriteLoggerFactory(log))
        journals.note(Source.ACTIONS, "began", **asdict(size), start_seconds=START_SECONDS)
        with running_control_plane(folder / "logs") as plane:
            asyncio.run(_conduct(plane, journals, size, folder))


async def _conduct(plane: ControlPlane, journals: Journals, size: Size, folder: Path) -> None:
    async with assembled(plane, journals, size.nats_servers) as rig:
        # It runs through every fault, and none may touch it.
        steady = jobs.job(teams.PROBES.name, "steady", Script(FOR_EVER), nodeSelector=ON_SAFE_NODE)
        await rig.users.submit(Order(steady))
        await until(lambda: rig.witness.status("steady").get("startTime"), "the first job to run")
        # In a short run, the mix alone may give the check of preemption nothing to examine.
        await run_together(_storm(rig, size), bait.preempt(rig, FOR_EVER))
        await rig.users.cancel(Order(steady))
        for team in teams.TEAMS:
            await teams.set_limits(rig.kube, team, team.cap, teams.PLENTY)
        await _calm(rig, size)
        journals.note(Source.ACTIONS, "ended", unanswered=[it.get_name() for it in rig.users.busy])
        journals.branch(folder / plants.PLANTED)
        await plants.plant(rig)


async def _storm(rig: Rig, size: Size) -> None:
    """Each fault comes with its share of the jobs, so they meet at any speed of the machine."""
    random = Random(size.seed)
    orders = jobs.mix(random, size.jobs)
    faults = schedule.draw(random, size.faults, size.nats_servers)
    shares = (orders[turn :: size.faults] for turn in range(size.faults))
    tight: list[teams.Team] = []

    async def next_share() -> None:
        for order in next(shares):
            rig.users.place(order)
        if tight:
            team = tight.pop()
            await teams.set_limits(rig.kube, team, team.cap, teams.PLENTY)
        elif random.random() < 0.5:
            tight.append(random.choice(teams.TEAMS))
            await teams.set_limits(rig.kube, tight[0], teams.LOW_CAP, gpu_hours=0.001)
        await asyncio.sleep(0.5)  # for the fault to find work under way

    await schedule.inflict_all(rig, faults, next_share)


async def _calm(rig: Rig, size: Size) -> None:
    """Until nothing is left to do. If something always is, the checker will say what."""
    progress, moved = (0.0, 0), time.time()

    def is_over() -> bool:
        nonlocal progress, moved
        now = rig.witness.last_change[AI_JOB.name], len(rig.subscriber.heard)
        if now != progress:
            progress, moved = now, time.time()
        quiet = time.time() - moved
        return quiet > STALL_SECONDS or (quiet > 3 and _is_done(rig))

    with suppress(StuckError):
        await until(is_over, "the end", 3 * STALL_SECONDS + SECONDS_A_JOB * size.jobs)


def _is_done(rig: Rig) -> bool:
    records = rig.witness.stored["GryviaUsageRecord"].values()
    return (
        not rig.users.busy
        and not any(machine.running for machine in rig.machines.values())
        and all(record["spec"]["final"] for record in records)
        and all(_is_settled(job, rig.subscriber.heard) for job in rig.witness.jobs.values())
        and rig.has_metered_deleted_jobs()
    )


def _is_settled(job: Json, heard: set[str]) -> bool:
    status, uid = job.get("status", {}), job["metadata"]["uid"]
    metered = status.get("cost", {}).get("attempts", [])
    slices = {"job": status} | {name: status[name] for name in _SLICES if name in status}
    return (
        status.get("phase") in FINAL_PHASES
        and "deletionTimestamp" not in job["metadata"]
        and all(attempt["number"] in metered for attempt in status.get("attempts", ()))
        and all(
            f"{uid}.{name}.{it['history'][-1]['number']}" in heard for name, it in slices.items()
        )
    )
