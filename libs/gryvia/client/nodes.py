"""What the nodes offer, and how much of it is taken."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from gryvia.client.errors import ForbiddenError
from gryvia.client.link import Link
from gryvia.scheduling.gpu_pods import GpuPods
from gryvia.scheduling.idle import idle_gpus
from gryvia.scheduling.nodes import Node as KubernetesNode
from gryvia.schema import names
from gryvia.schema.base import Record
from gryvia.schema.gpus import MIG_PREFIX, Gpus, gpu_count, slices_in
from gryvia.schema.kinds import NODE, POD
from gryvia.schema.pod import Pod

if TYPE_CHECKING:
    from gryvia.scheduling.ledger import Usage

HOLDS_ROOM = "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="


class Supply(Record):
    total: int
    free: int | None = None
    """Absent if this user may not see all pods."""


class GpuSupply(Record):
    """Shares and MIG slices count as the fractions that they are charged as."""

    total: Gpus
    free: Gpus | None = None


class Node(Record):
    name: str
    state: Literal["Ready", "NotReady", "Cordoned"]
    gpu_type: str | None = None
    gpus: GpuSupply
    cards: Supply
    """Those that can be had whole."""
    shared: bool = False
    """Whether it takes jobs with `gpuShare`."""
    slices: dict[str, Supply] = Field(default_factory=dict)
    """By MIG profile."""
    millicpus: Supply
    memory_bytes: Supply
    networks: list[str] = Field(default_factory=list)
    taints: list[str] = Field(default_factory=list)
    """The keys of the taints that a job has to tolerate."""


class Capacity(Record):
    """The GPUs of one type. Use is absent if this user may not see all pods."""

    gpu_type: str | None = None
    nodes: int
    total: Gpus
    unavailable: Gpus
    """On nodes that are cordoned or not ready."""
    used: Gpus | None = None
    free: Gpus | None = None
    most_free_on_one_node: int | None = None
    """The most whole cards that a pod could have now."""


def read_nodes(link: Link, selector: str | None = None) -> list[Node]:
    from gryvia.scheduling.ledger import Ledger  # with numpy, which is slow to import

    try:
        nodes = [KubernetesNode.parse(raw) for raw in link.api.items(NODE, labels=selector)]
    except ForbiddenError as error:
        raise ForbiddenError(f"this needs the right to list nodes: {error}") from error
    try:
        pods = link.api.items(POD, fields=HOLDS_ROOM)
    except ForbiddenError:
        link.notify("you may not list the pods of all namespaces, so what is free is unknown.")
        return [describe(node, None) for node in nodes]
    ledger = Ledger(nodes=nodes)
    gpu_pods = GpuPods(ledger.track_pod)
    for node in nodes:
        gpu_pods.track_node(node)
    for pod in pods:
        gpu_pods.track_pod(Pod.parse(pod))
    return [describe(node, ledger.usage()) for node in nodes]


def describe(node: KubernetesNode, usage: "Usage | None") -> Node:
    free = usage.free(node) if usage else None

    def supply(resource: str) -> Supply:
        return Supply(
            total=node.allocatable[resource], free=None if free is None else free[resource]
        )

    return Node(
        name=node.name,
        state="NotReady" if not node.ready else "Cordoned" if node.cordoned else "Ready",
        gpu_type=node.gpu_type,
        gpus=GpuSupply(total=node.gpus, free=idle_gpus(node, usage) if usage else None),
        cards=supply(names.GPU_RESOURCE) if node.offer.whole else Supply(total=0, free=0),
        shared=node.offer.shared is not None,
        slices={profile: supply(MIG_PREFIX + profile) for profile in slices_in(node.allocatable)},
        millicpus=supply("cpu"),
        memory_bytes=supply("memory"),
        networks=[
            name for name, label in names.NETWORK_LABELS.items() if node.labels.get(label) == "true"
        ],
        taints=[taint.key for taint in node.taints if taint.effect != "PreferNoSchedule"],
    )


def capacity_of(nodes: Iterable[Node]) -> list[Capacity]:
    by_type: dict[str | None, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.gpus.total:
            by_type[node.gpu_type].append(node)
    return [_sum(key, by_type[key]) for key in sorted(by_type, key=lambda key: key or "~")]


def _sum(gpu_type: str | None, nodes: list[Node]) -> Capacity:
    ready = [node for node in nodes if node.state == "Ready"]
    total, available = sum(node.gpus.total for node in nodes), sum(it.gpus.total for it in ready)
    capacity = Capacity(
        gpu_type=gpu_type, nodes=len(nodes), total=total, unavailable=gpu_count(total - available)
    )
    if all(node.gpus.free is not None for node in nodes):
        free = gpu_count(sum(node.gpus.free or 0 for node in ready))
        capacity.free, capacity.used = free, gpu_count(available - free)
        capacity.most_free_on_one_node = max((node.cards.free or 0 for node in ready), default=0)
    return capacity
