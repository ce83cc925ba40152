"""How quick the console's list of jobs is, in a small namespace and a large one, side by side.

docs/figures.md has the method and the figures.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import ClientSession, CookieJar

from benchmarks import footprint
from benchmarks.driving import CLIENTS, fresh_cluster
from benchmarks.scale import GPU_TYPE, manifest
from gryvia.console.jobs.index import PAGE_SIZE
from gryvia.console.live import EVENT_STREAM
from gryvia.local.cluster import LocalCluster
from gryvia.runtime.kube import Kube
from gryvia.schema import kinds
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service

PROJECTS = 10
QUERIES = {
    "the first page": "",
    "the last page": "page=999999",
    "a search": "q=run-1",
    "a label and a state": "q=project%3Dp3&state=Succeeded",
}

Trial = Callable[[int], Awaitable[float]]
"""Takes the size of a namespace, and returns seconds."""


def namespace_of(size: int) -> str:
    return f"jobs-{size}"


def finished_job(name: str, namespace: str, project: int = 0) -> Json:
    job = manifest(name, namespace, 1, gpus=1)
    job["metadata"]["labels"] = {"project": f"p{project}"}
    return job


async def status_after_a_run(kube: Kube) -> Json:
    await kube.create(kinds.AI_JOB, finished_job("model", "default"))
    async with asyncio.timeout(60):
        while True:
            status: Json = (await kube.get(kinds.AI_JOB, "default", "model")).get("status", {})
            if status.get("phase") == Phase.SUCCEEDED and status.get("cost"):
                return status
            await asyncio.sleep(0.2)


async def fill(kube: Kube, size: int, status: Json) -> None:
    namespace = namespace_of(size)
    await kube.create(kinds.NAMESPACE, kinds.NAMESPACE.manifest({"name": namespace}))

    async def client(first: int) -> None:
        for number in range(first, size, CLIENTS):
            name = f"run-{number}"
            await kube.create(kinds.AI_JOB, finished_job(name, namespace, number % PROJECTS))
            await kube.patch(
                kinds.AI_JOB, namespace, name, {"status": status}, subresource="status"
            )

    await asyncio.gather(*map(client, range(CLIENTS)))


@asynccontextmanager
async def signed_in(cluster: LocalCluster) -> AsyncIterator[tuple[ClientSession, int]]:
    """A session with `gryvia console`, and the number of its process."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gryvia.cli", "console", "--no-browser"),
        env=os.environ | cluster.env(),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        assert process.stdout
        address, path, code = (await process.stdout.readline()).decode().partition("/sign-in")
        jar = CookieJar(unsafe=True)  # which lets it keep the cookie of an IP address
        async with ClientSession(
            address, cookie_jar=jar, raise_for_status=True, read_bufsize=2**20
        ) as session:
            (await session.get(path + code.strip(), allow_redirects=False)).release()
            yield session, process.pid
    finally:
        process.terminate()
        await process.wait()


async def fetch(session: ClientSession, query: str, size: int) -> str:
    async with session.get(f"/jobs?namespace={namespace_of(size)}&{query}") as answer:
        return await answer.text()


async def open_first(session: ClientSession, size: int) -> None:
    """The console reads all the jobs once, and meanwhile answers with how far it is."""
    began = time.perf_counter()
    page = await fetch(session, "", size)
    answered = time.perf_counter() - began
    while "data-row" not in page:
        await asyncio.sleep(0.2)
        page = await fetch(session, "", size)
    whole = time.perf_counter() - began
    print(f"opening {size} jobs: a page after {answered:.1f} s, its rows after {whole:.1f} s")


async def load(session: ClientSession, query: str, size: int) -> float:
    began = time.perf_counter()
    page = await fetch(session, query, size)
    taken = time.perf_counter() - began
    assert page.count("data-row") == PAGE_SIZE, f"{query} does not fill a page"
    return taken


async def arrival(session: ClientSession, kube: Kube, size: int) -> float:
    """From sending a new job to the API server until an open page is sent its row."""
    namespace, name = namespace_of(size), f"while-open-{time.time_ns()}"
    headers = {"Accept": EVENT_STREAM}
    async with session.get(f"/jobs?namespace={namespace}", headers=headers) as stream:
        await stream.content.readuntil(b"\n\n")
        began = time.perf_counter()
        await kube.create(kinds.AI_JOB, finished_job(name, namespace))
        async for line in stream.content:
            if name.encode() in line:
                return time.perf_counter() - began
    raise TimeoutError(f"the list never showed {name}")


async def compare(title: str, trial: Trial, sizes: Sequence[int], rounds: int) -> None:
    """The sizes take turns, so that whatever else the machine does falls on both."""
    turns = [[await trial(size) * 1000 for size in sizes] for _ in range(rounds)]
    small, large = zip(*turns, strict=True)
    each = (f"{statistics.median(ms):.0f} ms (at most {max(ms):.0f})" for ms in (small, large))
    ratio = statistics.median(large) / statistics.median(small)
    print(f"{title}: {' against '.join(each)}, {ratio:.1f} times", flush=True)


async def measure(cluster: LocalCluster, sizes: Sequence[int], rounds: int) -> None:
    async with Kube.connect("benchmark", cluster.layout.kubeconfig) as kube:
        status = await status_after_a_run(kube)
        for service in Service:
            cluster.stop(service)
        for size in sizes:
            await fill(kube, size, status)
        print(f"{sizes[0]} jobs against {sizes[1]}, medians of {rounds}", flush=True)
        async with signed_in(cluster) as (session, pid):
            (await session.get("/jobs")).release()  # compiles the templates
            empty = footprint.mebibytes(pid, "Rss")
            for size in sizes:
                await open_first(session, size)
            for title, query in QUERIES.items():
                await compare(title, partial(load, session, query), sizes, rounds)
            await compare("a new job's row", partial(arrival, session, kube), sizes, rounds)
            print(f"memory: {empty:.0f} MiB, and {footprint.mebibytes(pid, 'Rss'):.0f} with both")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs=2, default=[1000, 10_000], metavar="N")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    small, large = options.jobs
    least = PROJECTS * PAGE_SIZE
    if not least <= small < large or small % PAGE_SIZE or large % PAGE_SIZE:
        parser.error(f"--jobs takes two rising multiples of {PAGE_SIZE}, from {least}")
    if options.rounds < 1:
        parser.error("--rounds is at least 1")
    with fresh_cluster(f"1x8:{GPU_TYPE}", list(Service)) as cluster:
        asyncio.run(measure(cluster, options.jobs, options.rounds))


if __name__ == "__main__":
    main()
