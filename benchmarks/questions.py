"""How long the queue and a dry run take to answer on a full cluster with a long line.

The nodes are objects without machines. The jobs reach the priority-controller as events and are not
stored, which would take minutes and change nothing here. docs/figures.md has the figures.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import nats
from nats.aio.client import Client as Nats

from benchmarks import footprint
from gryvia.local.api import AdminApi
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import UpOptions
from gryvia.priority_controller.enquiries import LONG_LINE_KEPT
from gryvia.priority_controller.turns import WAITING_PER_NAMESPACE
from gryvia.schema import kinds, names, subjects
from gryvia.schema.attempt import Attempt
from gryvia.schema.events import JobRef, SliceName, make_event
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase, Wait
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service
from gryvia.schema.summary import JobSummary

LONG_LINE = "default"
OTHERS = [f"team-{number}" for number in range(19)]
TYPES = ("A100-80G", "H100")
SIZES = (1, 1, 1, 2, 4, 8, 16, 32)
RUNS = 5


def manifest(name: str, gpus: int, gpu_type: str, hours: int) -> Json:
    spec: Json = {"type": "training", "image": "train", "gpus": min(gpus, 8)}
    spec |= {"gpuType": gpu_type, "timeout": f"{hours}h", "tolerations": [{"operator": "Exists"}]}
    if gpus > 8:
        spec["distributed"] = {"enabled": True, "nodes": gpus // 8}
    return kinds.AI_JOB.manifest({"name": name}, spec=spec)


NEW_JOB = manifest("new", 32, "H100", 12)


def jobs(nodes: int, waiting: int) -> Iterator[AIJob]:
    """Two on each node. Nine in ten of those that wait are in one namespace."""
    draw, now = random.Random(0), datetime.now(UTC)
    for number in range(2 * nodes + waiting):
        runs = number < 2 * nodes
        gpu_type = TYPES[number // 2 % 2]
        raw = manifest(
            f"job-{number}", 4 if runs else draw.choice(SIZES), gpu_type, 2 + number % 47
        )
        namespace = draw.choice(OTHERS) if runs or draw.random() < 0.1 else LONG_LINE
        since = now - timedelta(seconds=draw.randrange(3600))
        raw["metadata"] |= {
            "namespace": namespace,
            "uid": f"{number:036}",
            "creationTimestamp": since,
        }
        job = AIJob.model_validate(raw)
        if runs:
            on = [f"node-{number // 2}"]
            job.status.phase = Phase.RUNNING
            job.status.attempts = [
                Attempt(
                    number=1,
                    team=namespace,
                    nodes=on,
                    gpus=4,
                    gpu_type=gpu_type,
                    scheduled_at=since,
                )
            ]
        yield job


def add_nodes(api: AdminApi, nodes: int) -> None:
    room = {names.GPU_RESOURCE: "8", "cpu": "96", "memory": "1Ti", "pods": "110"}
    status = {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    for number in range(nodes):
        metadata = {"name": f"node-{number}", "labels": {names.GPU_TYPE_LABEL: TYPES[number % 2]}}
        api.send("POST", kinds.NODE.path(None), kinds.NODE.manifest(metadata, status=status))


async def announce(url: str, nodes: int, waiting: int) -> None:
    async with await nats.connect(url) as bus:
        stream = bus.jetstream(timeout=60)
        for job in jobs(nodes, waiting):
            summary = JobSummary.of(job)
            summary.wait = Wait.NO_ROOM if summary.is_waiting else None
            event = make_event(JobRef.of(job), SliceName.JOB, job.history[0], summary)
            await stream.publish(event.bus_subject, event.encode())
        consumer = Service.PRIORITY_CONTROLLER
        while (await stream.consumer_info(subjects.STREAM, consumer)).num_pending:  # noqa: ASYNC110
            await asyncio.sleep(1)


class Asker:
    """Times questions, and reads the controller's CPU time, which other load changes little."""

    def __init__(self, bus: Nats, pid: int) -> None:
        self._bus, self._pid = bus, pid

    @property
    def cpu(self) -> float:
        return footprint.cpu_seconds(self._pid)

    async def ask(self, namespace: str, question: subjects.Question, body: Json) -> Json:
        subject = subjects.query(namespace, question)
        answer: Json = json.loads(
            (await self._bus.request(subject, json.dumps(body).encode(), 60)).data
        )
        return answer

    async def preview(self) -> Json:
        outlook: Json = (await self.ask(LONG_LINE, "preview", {"job": NEW_JOB}))["outlook"]
        return outlook

    async def queue(self, namespace: str = LONG_LINE) -> list[Json]:
        pages = [await self.ask(namespace, "queue", {})]
        while cursor := pages[-1].get("next"):
            pages.append(await self.ask(namespace, "queue", {"after": cursor}))
        return [item for page in pages for item in page["queue"]["items"]]

    async def loop_turn(self) -> Json:
        """It is refused on the event loop, which is also where nominations are made."""
        return await self.ask(OTHERS[0], "queue", {"after": "none"})

    async def flood(self) -> None:
        while True:
            await self.ask(LONG_LINE, "preview", {"job": NEW_JOB})

    async def time(self, what: str, question: Callable[[], Awaitable[object]], times: int) -> None:
        taken, before = [], self.cpu
        for _ in range(times):
            began = time.perf_counter()
            await question()
            taken.append(time.perf_counter() - began)
            await asyncio.sleep(0.02)
        print(
            f"{what}: {statistics.median(taken):.3f} s, at worst {max(taken):.3f} s;"
            f" {(self.cpu - before) / times:.3f} s of CPU"
        )

    async def await_all_starts(self) -> None:
        began, before, known = time.perf_counter(), self.cpu, -1
        while True:
            items = await self.queue()
            starts = sum("start" in item for item in items)
            print(
                f"after {time.perf_counter() - began:.0f} s and {self.cpu - before:.1f} s of CPU,"
                f" {starts} of {len(items)} jobs have a start"
            )
            if starts in (len(items), known):
                return
            known = starts
            await asyncio.sleep(2 * LONG_LINE_KEPT.total_seconds())


async def ask_all(url: str, pid: int) -> None:
    async with await nats.connect(url) as bus:
        asker = Asker(bus, pid)
        await asker.time("a dry run", asker.preview, RUNS)
        await asker.await_all_starts()
        await asker.time("the long queue", asker.queue, RUNS)
        await asker.time("a short queue", lambda: asker.queue(OTHERS[0]), RUNS)
        await asker.time("a turn of the event loop", asker.loop_turn, 200)
        floods = [asyncio.create_task(asker.flood()) for _ in range(WAITING_PER_NAMESPACE)]
        await asker.time("the same beside a flood of dry runs", asker.loop_turn, 200)
        for task in floods:
            task.cancel()


def measure(cluster: LocalCluster, nodes: int, waiting: int) -> None:
    url = cluster.state().nats_url
    # The first would take the nodes for dead, and the second has made the stream.
    for component in ("kube-controller-manager", Service.AI_OPERATOR):
        cluster.stop(component)
    add_nodes(AdminApi(cluster.layout, cluster.state()), nodes)
    asyncio.run(announce(url, nodes, waiting))
    asyncio.run(ask_all(url, footprint.pids(cluster)[Service.PRIORITY_CONTROLLER]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000, help="each has 8 GPUs")
    parser.add_argument("--waiting", type=int, default=10_000, help="jobs in line")
    options = parser.parse_args()
    if options.nodes < 8 or options.waiting < 1000:
        parser.error("it needs at least 8 nodes and 1000 waiting jobs")
    services = [Service.AI_OPERATOR, Service.PRIORITY_CONTROLLER]
    never = {"GRYVIA_REBUILD_SECONDS": "1e9"}  # a rebuild would find that no job is stored
    with tempfile.TemporaryDirectory() as home:
        cluster = LocalCluster(Path(home))
        try:
            cluster.up(UpOptions(nodes=["none"], services=services, env=never))
            measure(cluster, options.nodes, options.waiting)
        finally:
            cluster.down(purge=True)


if __name__ == "__main__":
    main()
