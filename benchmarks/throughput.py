"""Jobs a second, API writes a job and idle latency, beside bare batch Jobs in the same run.

Every measurement gets a fresh control plane, and the variants take turns, so that the ratios hold
even when the machine's speed drifts. docs/figures.md has the method and the figures.
"""

import argparse
import asyncio
import statistics
import sys
import time
from dataclasses import astuple, dataclass

from rich.console import Console
from rich.table import Table

from benchmarks import footprint
from benchmarks.driving import CLIENTS, fresh_cluster, writes_once_quiet
from benchmarks.real_kueue import Release
from benchmarks.variants import BARE, GRYVIA, Submit, Variant, kueue
from gryvia.local.cluster import LocalCluster
from gryvia.runtime.kube import Kube
from gryvia.schema import kinds

NODES = "32x8:A100-80G"
LONGEST_RUN_SECONDS = 1800


@dataclass(frozen=True)
class Figures:
    jobs_per_second: float
    writes_per_job: float
    idle_latency_ms: float
    mebibytes: float


async def current_version(kube: Kube, kind: kinds.Kind) -> str:
    page = await anext(kube.pages(kind))
    return str(page["metadata"]["resourceVersion"])


async def until_finished(kube: Kube, variant: Variant, version: str, names: set[str]) -> None:
    left = set(names)
    while left:
        async for _, raw in kube.watch(variant.kind, version):
            version = raw["metadata"]["resourceVersion"]
            if variant.has_succeeded(raw.get("status", {})):
                left.discard(raw["metadata"]["name"])
            if not left:
                return


async def idle_latency(kube: Kube, variant: Variant, submit: Submit, name: str) -> float:
    """Seconds from the submit to the pod's binding. It returns when the job has finished."""
    job_version = await current_version(kube, variant.kind)
    pod_version = await current_version(kube, kinds.POD)

    async def until_bound() -> float:
        async for _, pod in kube.watch(kinds.POD, pod_version, labels=f"job-name={name}"):
            if pod.get("spec", {}).get("nodeName"):
                return time.perf_counter()
        raise TimeoutError(f"the pod of {name} was not bound")

    bound = asyncio.create_task(until_bound())
    await asyncio.sleep(0.2)  # the watch is open, and the last job's writes are over
    began = time.perf_counter()
    await submit(name)
    ended = await bound
    await until_finished(kube, variant, job_version, {name})
    return ended - began


async def burst(kube: Kube, variant: Variant, submit: Submit, jobs: int) -> float:
    """Seconds from the first submit to the last completion."""
    names = [f"burst-{number}" for number in range(jobs)]
    version = await current_version(kube, variant.kind)

    async def client(share: list[str]) -> None:
        for name in share:
            await submit(name)

    began = time.perf_counter()
    clients = (client(names[number::CLIENTS]) for number in range(CLIENTS))
    await asyncio.gather(until_finished(kube, variant, version, set(names)), *clients)
    return time.perf_counter() - began


async def drive(cluster: LocalCluster, variant: Variant, jobs: int, probes: int) -> Figures:
    async with (
        asyncio.timeout(LONGEST_RUN_SECONDS),
        Kube.connect("benchmark", cluster.layout.kubeconfig) as kube,
        variant.connect(kube, cluster) as entrance,
    ):
        submit, pids = entrance.submit, {**footprint.pids(cluster), **entrance.pids}
        latencies = [await idle_latency(kube, variant, submit, f"idle-{n}") for n in range(probes)]
        writes_before, cpu_before = await writes_once_quiet(kube), footprint.cpu_of(pids)
        seconds = await burst(kube, variant, submit, jobs)
        writes = (await writes_once_quiet(kube) - writes_before).total()
        cpu = (footprint.cpu_of(pids) - cpu_before).most_common()
        controllers = [pids[name] for name in (*variant.services, *entrance.pids)]
        memory = sum(footprint.mebibytes(pid, "Pss") for pid in controllers)
    used = ", ".join(f"{name} {ms / jobs:.1f}" for name, ms in cpu)
    print(f"{variant.name}, ms of CPU a job: {used}", file=sys.stderr)
    return Figures(jobs / seconds, writes / jobs, statistics.median(latencies) * 1000, memory)


def measure(variant: Variant, jobs: int, probes: int) -> Figures:
    with fresh_cluster(NODES, variant.services) as cluster:
        return asyncio.run(drive(cluster, variant, jobs, probes))


def report(results: dict[str, list[Figures]]) -> Table:
    medians = {
        name: Figures(*map(statistics.median, zip(*map(astuple, runs), strict=True)))
        for name, runs in results.items()
    }
    bare = medians[BARE.name]
    table = Table(
        "", "jobs/s", "of bare", "writes/job", "idle latency", "× bare", "memory", box=None
    )
    for name, figures in medians.items():
        table.add_row(
            name,
            f"{figures.jobs_per_second:.1f}",
            f"{figures.jobs_per_second / bare.jobs_per_second:.2f}",
            f"{figures.writes_per_job:.1f}",
            f"{figures.idle_latency_ms:.0f} ms",
            f"{figures.idle_latency_ms / bare.idle_latency_ms:.1f}",
            f"{figures.mebibytes:.0f} MiB",
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="jobs in the burst")
    parser.add_argument("--probes", type=int, default=15, help="lone jobs, for the idle latency")
    parser.add_argument("--runs", type=int, default=1, help="the figures are medians of these")
    parser.add_argument("--kueue", metavar="BINARY", help="measure this Kueue controller too")
    parser.add_argument("--kueue-source", metavar="DIR", help="its checkout, if it lies outside")
    options = parser.parse_args()
    if min(options.jobs, options.probes, options.runs) < 1:
        parser.error("each number must be at least 1")
    if options.kueue_source and not options.kueue:
        parser.error("--kueue-source needs --kueue")
    try:
        peers = [kueue(Release.at(options.kueue, options.kueue_source))] if options.kueue else []
    except FileNotFoundError as error:
        parser.error(str(error))

    variants = [BARE, *GRYVIA, *peers]
    results: dict[str, list[Figures]] = {variant.name: [] for variant in variants}
    for run in range(1, options.runs + 1):
        for variant in variants:
            figures = measure(variant, options.jobs, options.probes)
            results[variant.name].append(figures)
            print(f"run {run}, {variant.name}: {figures}", file=sys.stderr)
    Console(width=100).print(report(results))


if __name__ == "__main__":
    main()
