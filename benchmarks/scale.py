"""The five services on a large, full cluster with a long line, and over many finished jobs.

Every job is stored, admitted and blocked as usual. docs/figures.md has the method and figures.
"""

import argparse
import asyncio
import math
import random
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from os import environ

from benchmarks import footprint
from benchmarks.driving import CLIENTS, fresh_cluster, writes_once_quiet, writes_so_far
from gryvia.local.cluster import LocalCluster
from gryvia.runtime.kube import Kube
from gryvia.runtime.settings import Settings
from gryvia.schema import kinds
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service

GPU_TYPE = "A100-80G"
TEAMS = [f"team-{number}" for number in range(10)]
ROUND = 1000
"""Jobs between two readings."""
IDLE_MS_A_SECOND = 200

IsSettled = Callable[[str, Json], bool]


def manifest(name: str, namespace: str, seconds: int, **spec: object) -> Json:
    # No two have the same command, as no two of a sweep do.
    program = {"image": "train", "command": ["sh", "-c", f"sleep {seconds} # {name}"]}
    spec = {"type": "training", "gpuType": GPU_TYPE, **program, **spec}
    return kinds.AI_JOB.manifest({"namespace": namespace, "name": name}, spec=spec)


def waiting_job(number: int) -> Json:
    """Half of them are one team's. Sizes, priorities and time limits are mixed."""
    draw = random.Random(number)
    gpus = draw.choice((1, 1, 1, 2, 4, 8, 16, 32))
    return manifest(
        f"waits-{number}",
        draw.choice([TEAMS[0], draw.choice(TEAMS)]),
        3600,
        gpus=min(gpus, 8),
        priority=draw.choice((0, 10, 50)),
        timeout=f"{draw.choice((1, 4, 12, 24, 72))}h",
        **({"distributed": {"enabled": True, "nodes": gpus // 8}} if gpus > 8 else {}),
    )


def is_running(_change: str, job: Json) -> bool:
    return bool(job.get("status", {}).get("phase") == Phase.RUNNING)


def is_told_why(_change: str, job: Json) -> bool:
    status = job.get("status", {})
    return "quota" in status and status.get("history", [{}])[-1].get("type") in (
        "blocked",
        "updated",
    )


def is_gone(change: str, _job: Json) -> bool:
    return change == "DELETED"


class Bench:
    def __init__(self, cluster: LocalCluster, kube: Kube) -> None:
        self._cluster, self._kube = cluster, kube

    async def add_teams(self, cap: int) -> None:
        for team in TEAMS:
            await self._kube.create(kinds.NAMESPACE, kinds.NAMESPACE.manifest({"name": team}))
            spec = {"team": team, "namespaces": [team], "gpuQuota": {"maxGPUs": cap}}
            await self._kube.create(kinds.QUOTA, kinds.QUOTA.manifest({"name": team}, spec=spec))

    async def submit(self, title: str, jobs: Sequence[Json], is_settled: IsSettled) -> None:
        """Until all have settled. It reports what each took, and the memory afterwards."""
        began, cpu = time.perf_counter(), self._cpu()
        await self._settle(jobs, is_settled)
        taken = (time.perf_counter() - began) * 1000 / len(jobs)
        used = {name: (now - cpu[name]) / len(jobs) for name, now in self._cpu().items()}
        each = ", ".join(f"{name} {ms:.1f}" for name, ms in used.items())
        print(f"{title}: {taken:.0f} ms a job, {sum(used.values()):.1f} ms of CPU ({each})")
        print(f"  {self._memory()}", flush=True)

    async def _settle(self, jobs: Sequence[Json], is_settled: IsSettled) -> None:
        page = await anext(self._kube.pages(kinds.AI_JOB, "kube-system"))  # for its version

        async def client(share: Sequence[Json]) -> None:
            for job in share:
                await self._kube.create(kinds.AI_JOB, job)

        async def watch(version: str) -> None:
            left = {job["metadata"]["name"] for job in jobs}
            while left:
                async for change, raw in self._kube.watch(kinds.AI_JOB, version):
                    version = raw["metadata"]["resourceVersion"]
                    if is_settled(change, raw):
                        left.discard(raw["metadata"].get("name"))
                    if not left:
                        break

        clients = (client(jobs[number::CLIENTS]) for number in range(CLIENTS))
        await asyncio.gather(watch(page["metadata"]["resourceVersion"]), *clients)

    async def rest(self, seconds: float) -> None:
        await self._until_idle()
        writes, cpu = await writes_once_quiet(self._kube), self._cpu()
        await asyncio.sleep(seconds)
        used = {name: (now - cpu[name]) / 1000 / seconds for name, now in self._cpu().items()}
        each = ", ".join(f"{name} {share:.1%}" for name, share in used.items())
        writes = await writes_so_far(self._kube) - writes
        print(f"at rest for {seconds:.0f} s: {sum(used.values()):.1%} of a core ({each})")
        print(f"  writes: {dict(writes) or 'none'}")
        print(f"  {self._memory()}", flush=True)

    def time_queue(self) -> None:
        command = [sys.executable, "-m", "gryvia.cli", "queue", "--namespace", TEAMS[0]]
        for nth in ("first", "second"):
            began = time.perf_counter()
            subprocess.run(
                command, env=environ | self._cluster.env(), capture_output=True, check=True
            )
            print(f"gryvia queue, {nth} call: {time.perf_counter() - began:.1f} s")

    async def time_restarts(self) -> None:
        """Until it has read the cluster and hears the bus, and then until a new job is answered."""
        for service in Service:
            self._cluster.stop(service)
            began = time.perf_counter()
            self._cluster.start(service)
            ready = time.perf_counter() - began
            job = manifest(f"after-{service}-{time.time_ns()}", TEAMS[0], 3600, gpus=1)
            await self._settle([job], is_told_why)
            answered = time.perf_counter() - began
            print(
                f"{service} is ready after {ready:.1f} s, a new job answered after {answered:.1f}"
            )
            await self._until_idle()

    async def _until_idle(self) -> None:
        before, now = -math.inf, sum(self._cpu().values())
        while now - before > IDLE_MS_A_SECOND:
            await asyncio.sleep(1)
            before, now = now, sum(self._cpu().values())

    def _cpu(self) -> dict[str, int]:
        used = footprint.cpu_of(footprint.pids(self._cluster))
        return {service: used[service] for service in Service}

    def _memory(self) -> str:
        pids = footprint.pids(self._cluster)
        own = {service: footprint.mebibytes(pids[service], "Pss") for service in Service}
        resident = sum(footprint.mebibytes(pids[service], "Rss") for service in Service)
        each = ", ".join(f"{service} {size:.0f}" for service, size in own.items())
        return f"{sum(own.values()):.0f} MiB ({each}); resident sizes add up to {resident:.0f}"


@asynccontextmanager
async def bench(nodes: int) -> AsyncIterator[Bench]:
    # The local cluster shortens these for its tutorials.
    shipped = ("min_run_seconds", "reserve_gang_after_seconds", "reserve_after_seconds")
    env = {f"GRYVIA_{name.upper()}": str(Settings.model_fields[name].default) for name in shipped}
    with fresh_cluster(f"{nodes}x8:{GPU_TYPE}", list(Service), env) as cluster:
        async with Kube.connect("benchmark", cluster.layout.kubeconfig) as kube:
            ready = Bench(cluster, kube)
            await ready.add_teams(cap=2 * nodes)
            yield ready


async def long_line(nodes: int, waiting: int, rest: float) -> None:
    async with bench(nodes) as it:
        residents = [
            manifest(f"runs-{n}", TEAMS[n % len(TEAMS)], 10**6, gpus=8, priority=100)
            for n in range(nodes)
        ]
        await it.submit(f"{nodes} running", residents, is_running)
        for first in range(0, waiting, ROUND):
            last = min(first + ROUND, waiting)
            await it.submit(f"{last} waiting", [*map(waiting_job, range(first, last))], is_told_why)
        await it.rest(rest)
        it.time_queue()
        await it.time_restarts()


async def turnover(jobs: int) -> None:
    async with bench(32) as it:
        for first in range(0, jobs, ROUND):
            last = min(first + ROUND, jobs)
            batch = [
                manifest(f"ends-{n}", TEAMS[n % len(TEAMS)], 1, gpus=1, ttlSecondsAfterFinished=0)
                for n in range(first, last)
            ]
            await it.submit(f"{last} finished and deleted", batch, is_gone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    trials = parser.add_subparsers(required=True)
    line = trials.add_parser("line", help="a full cluster with a long line")
    line.add_argument("--nodes", type=int, default=1000, help="each has 8 GPUs, and one job")
    line.add_argument("--waiting", type=int, default=10_000, help="jobs in line")
    line.add_argument("--rest", type=float, default=300, help="seconds; a rebuild comes every 300")
    line.set_defaults(trial=lambda it: long_line(it.nodes, it.waiting, it.rest))
    ends = trials.add_parser("turnover", help="jobs that finish and are deleted")
    ends.add_argument("--jobs", type=int, default=20_000)
    ends.set_defaults(trial=lambda it: turnover(it.jobs))
    options = parser.parse_args()
    asyncio.run(options.trial(options))


if __name__ == "__main__":
    main()
