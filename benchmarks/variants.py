"""The ways of running the same one-GPU, one-second job that the benchmark compares."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import nats

from benchmarks.real_kueue import CLUSTER_QUEUE, KINDS, Release, running_kueue
from gryvia.local.cluster import LocalCluster
from gryvia.runtime.kube import Kube
from gryvia.schema import kinds, subjects
from gryvia.schema.commands import Refusal, Reply
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.kueue import QUEUE_LABEL
from gryvia.schema.names import GPU_RESOURCE, Service

Submit = Callable[[str], Awaitable[None]]
NAMESPACE = "default"
TRIES = 10
PROGRAM = {"image": "busybox", "command": ["sleep", "1"]}


@dataclass(frozen=True)
class Entrance:
    submit: Submit
    pids: Mapping[str, int] = field(default_factory=dict)
    """Of programs that are not the cluster's own."""


@dataclass(frozen=True)
class Variant:
    name: str
    kind: Kind
    services: Sequence[str]
    has_succeeded: Callable[[Json], bool]
    connect: Callable[[Kube, LocalCluster], AbstractAsyncContextManager[Entrance]]


def _batch_jobs(kube: Kube, labels: Mapping[str, str]) -> Submit:
    container = {"name": "main", **PROGRAM, "resources": {"limits": {GPU_RESOURCE: 1}}}
    spec = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}

    async def submit(name: str) -> None:
        metadata = {"namespace": NAMESPACE, "name": name, "labels": labels}
        await kube.create(kinds.BATCH_JOB, kinds.BATCH_JOB.manifest(metadata, spec=spec))

    return submit


@asynccontextmanager
async def _bare(kube: Kube, _cluster: LocalCluster) -> AsyncIterator[Entrance]:
    yield Entrance(_batch_jobs(kube, {}))


@asynccontextmanager
async def _in_a_queue(
    kube: Kube, cluster: LocalCluster, *, release: Release
) -> AsyncIterator[Entrance]:
    """One ClusterQueue has all the GPUs."""
    named = {"name": "gpus"}
    quota = {"name": GPU_RESOURCE, "nominalQuota": sum(node.gpus for node in cluster.state().nodes)}
    group = {"coveredResources": [GPU_RESOURCE], "flavors": [named | {"resources": [quota]}]}
    with running_kueue(cluster, release) as pid:
        for kind, metadata, spec in (
            (KINDS.flavor, named, {}),
            (CLUSTER_QUEUE, named, {"namespaceSelector": {}, "resourceGroups": [group]}),
            (KINDS.local_queue, named | {"namespace": NAMESPACE}, {"clusterQueue": "gpus"}),
        ):
            await kube.create(kind, kind.manifest(metadata, spec=spec))
        yield Entrance(_batch_jobs(kube, {QUEUE_LABEL: "gpus"}), {"kueue": pid})


@asynccontextmanager
async def _over_nats(
    _kube: Kube, cluster: LocalCluster, *, headless: bool
) -> AsyncIterator[Entrance]:
    spec = {"type": "training", "gpus": 1, **PROGRAM, "headlessService": headless}
    async with await nats.connect(cluster.env()["GRYVIA_NATS_URL"]) as client:

        async def submit(name: str) -> None:
            command = {"key": name, "job": kinds.AI_JOB.manifest({"name": name}, spec=spec)}
            subject = subjects.command(NAMESPACE, "submit")
            for _ in range(TRIES):  # in a burst, the API server may turn the ai-operator away
                answer = await client.request(subject, json.dumps(command).encode(), timeout=60)
                reply = Reply.model_validate_json(answer.data)
                if reply.error is not Refusal.UNAVAILABLE:
                    break
            if not reply.ok:
                raise RuntimeError(f"{name} was refused: {reply.message}")

        yield Entrance(submit)


def _gryvia(name: str, *, headless: bool) -> Variant:
    return Variant(
        name,
        kinds.AI_JOB,
        list(Service),
        lambda status: status.get("phase") == "Succeeded",
        partial(_over_nats, headless=headless),
    )


def _is_complete(status: Json) -> bool:
    return "completionTime" in status


def kueue(release: Release) -> Variant:
    return Variant(
        "Kueue", kinds.BATCH_JOB, (), _is_complete, partial(_in_a_queue, release=release)
    )


BARE = Variant("bare Jobs", kinds.BATCH_JOB, (), _is_complete, _bare)
GRYVIA = (
    _gryvia("Gryvia, headlessService: false", headless=False),
    _gryvia("Gryvia, default", headless=True),
)
