"""What the autoscaler does about one pool, from what it sees."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from gryvia.local.pools import ZONE_LABEL, LocalPool
from gryvia.schema.kinds import Json
from gryvia.schema.node_groups import capacity_of
from gryvia.schema.pools import RUN_DURATION
from gryvia.schema.provisioning import CONSUME_ANNOTATION, POOL_EXHAUSTED, Provisioning, Supply
from gryvia.schema.requests import Amounts, amounts, pod_requests
from gryvia.schema.words import count

BOOKING = timedelta(minutes=10)
_NODES = "Nodes"
"""The detail that names a request's nodes, so that a restarted autoscaler knows them."""


class Request(NamedTuple):
    raw: Json
    pods: list[Json]
    """A pod spec for each pod that it asks room for."""

    @property
    def record(self) -> Provisioning:
        return Provisioning.of_request(self.raw)

    @property
    def nodes(self) -> list[str]:
        details = self.raw.get("status", {}).get("provisioningClassDetails", {})
        return str(details.get(_NODES, "")).split()


class Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str


class Reply(NamedTuple):
    request: Json
    condition: Condition
    details: dict[str, str]


class View(NamedTuple):
    now: datetime
    running: Collection[str] = ()
    """The pool's nodes that have been started."""
    ready: Collection[str] = ()
    pods: Sequence[Json] = ()
    """All that have not ended."""
    requests: Sequence[Request] = ()
    """Those that the pool's nodes would suit, the oldest first."""
    is_exhausted: bool = False


@dataclass
class Steps:
    start: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    unneeded: set[str] = field(default_factory=set)
    revoked: set[str] = field(default_factory=set)


def suits(pool: LocalPool, pod: Json) -> bool:
    wanted = pod.get("nodeSelector", {}).items()
    return bool(wanted <= pool.labels.items()) and pod_requests(pod) <= _capacity(pool)


class Scaling:
    def __init__(self, pool: LocalPool, view: View) -> None:
        self._pool, self._view, self._steps = pool, view, Steps()
        self._stopped = [node.name for node in pool.nodes if node.name not in view.running]
        self._room = {
            node.name: _capacity(pool) for node in pool.nodes if node.name in view.running
        }
        self._idle = set(self._room)
        for pod in view.pods:
            if (node := pod["spec"].get("nodeName")) in self._room:
                self._room[node] -= pod_requests(pod["spec"])
                self._idle.discard(node)

    def steps(self) -> Steps:
        for request in sorted(self._view.requests, key=lambda it: not it.nodes):
            self._serve(request)
        self._grow_for([pod["spec"] for pod in self._view.pods if self._is_stranded(pod)])
        self._steps.unneeded = self._idle
        return self._steps

    def _serve(self, request: Request) -> None:
        state = request.record.state
        if state in (Supply.REQUESTED, Supply.WAITING):
            self._provide(request)
        elif state is Supply.REVOKED:
            self._steps.revoked.update(self._book(request.nodes))
        elif state is not Supply.FAILED:
            self._age(request, state)

    def _provide(self, request: Request) -> None:
        pool, nodes = self._pool, request.nodes
        needed = len(_pack(request.pods, [], _capacity(pool)))
        if needed > len(pool.nodes):
            lack = f"It needs {needed} nodes, and the pool has at most {len(pool.nodes)}."
            self._reply(request, Condition("Failed", True, "PoolTooSmall", lack))
        elif nodes and set(nodes) <= set(self._view.ready):
            self._book(nodes)
            message = f"{count(len(nodes), 'node')} came."
            self._reply(request, Condition("Provisioned", True, "Provisioned", message), nodes)
        elif nodes:  # they are started only once the request names them
            self._book(nodes)
            self._start([name for name in nodes if name in self._stopped])
        elif self._view.is_exhausted:
            message = "The cloud has no such nodes to give at present."
            self._reply(request, Condition("Provisioned", False, POOL_EXHAUSTED, message))
        elif len(spare := [*sorted(self._idle), *self._stopped]) < needed:
            message = "The pool's nodes are in use."
            self._reply(request, Condition("Provisioned", False, "PoolFull", message))
        else:
            nodes = self._book(spare[:needed])
            self._stopped = [name for name in self._stopped if name not in nodes]
            condition = Condition("Provisioned", False, "ScalingUp", "The nodes are starting.")
            self._reply(request, condition, nodes)

    def _age(self, request: Request, state: Supply) -> None:
        conditions = request.raw["status"]["conditions"]
        came = next((it for it in conditions if it["type"] == "Provisioned"), conditions[0])
        age = self._view.now - datetime.fromisoformat(came["lastTransitionTime"])
        longest = request.raw["spec"].get("parameters", {}).get(RUN_DURATION, "")
        if state is Supply.PROVISIONED:
            self._book(request.nodes)
        if longest.isdecimal() and age.total_seconds() > int(longest):
            condition = Condition("CapacityRevoked", True, "TimeIsUp", f"{RUN_DURATION} is over.")
            self._reply(request, condition, request.nodes)
        elif state is Supply.PROVISIONED and age > BOOKING:
            condition = Condition("BookingExpired", True, "BookingExpired", "Idle nodes now go.")
            self._reply(request, condition, request.nodes)

    def _is_stranded(self, pod: Json) -> bool:
        """As a cloud's autoscaler sees it: no new node helps a pod that is tied to an old one."""
        conditions = pod.get("status", {}).get("conditions", [])
        return (
            any(it.get("reason") == "Unschedulable" for it in conditions)
            and not (pod["spec"].get("nodeName") or pod["metadata"].get("deletionTimestamp"))
            and CONSUME_ANNOTATION not in pod["metadata"].get("annotations", {})
            and "matchFields" not in str(pod["spec"].get("affinity", {}).get("nodeAffinity"))
            and suits(self._pool, pod["spec"])
        )

    def _grow_for(self, pods: Sequence[Json]) -> None:
        """Room that is there or on its way counts, since kube-scheduler will soon use it."""
        is_apart = any(map(_keeps_apart, pods))
        names = [name for name in self._room if name in self._idle or not is_apart]
        used = _pack(pods, [self._room[name] for name in names], _capacity(self._pool))
        self._idle -= {name for index, name in enumerate(names) if index in used}
        if not self._view.is_exhausted:
            self._start(self._stopped[: sum(index >= len(names) for index in used)])

    def _book(self, nodes: list[str]) -> list[str]:
        self._idle -= set(nodes)
        for name in nodes:
            self._room.pop(name, None)
        return nodes

    def _start(self, nodes: list[str]) -> None:
        self._steps.start += nodes
        self._stopped = [name for name in self._stopped if name not in nodes]

    def _reply(self, request: Request, condition: Condition, nodes: Sequence[str] = ()) -> None:
        details = {
            "AcceleratorType": self._pool.nodes[0].gpu_type,
            "NodePoolName": self._pool.name,
            "SelectedZone": self._pool.labels[ZONE_LABEL],
            _NODES: " ".join(nodes),
        }
        self._steps.replies.append(Reply(request.raw, condition, details))


def status_after(reply: Reply, now: datetime) -> Json:
    """A condition keeps its time for as long as it keeps its value."""
    old = {it["type"]: it for it in reply.request.get("status", {}).get("conditions", [])}
    new = dict(old)
    for each in (Condition("Accepted", True, "Accepted", "It is queued."), reply.condition):
        before, value = old.get(each.type, {}), str(each.holds)
        since = before["lastTransitionTime"] if before.get("status") == value else f"{now:%FT%TZ}"
        fields = {"type": each.type, "status": value, "lastTransitionTime": since}
        new[each.type] = fields | {"reason": each.reason, "message": each.message}
    return {"conditions": list(new.values()), "provisioningClassDetails": reply.details}


def _capacity(pool: LocalPool) -> Amounts:
    return amounts(capacity_of(pool.nodes[0]))


def _keeps_apart(pod: Mapping[str, Json]) -> bool:
    return "podAntiAffinity" in pod.get("affinity", {})


def _pack(pods: Iterable[Json], rooms: Sequence[Amounts], empty: Amounts) -> set[int]:
    """First fit, on these rooms and then on empty nodes. Gives the indexes of those used."""
    left, used = list(rooms), set()
    for pod in pods:
        needs = pod_requests(pod)
        fitting = (index for index, room in enumerate(left) if needs <= room)
        if (index := next(fitting, len(left))) == len(left):
            left.append(empty)
        left[index] = Amounts() if _keeps_apart(pod) else left[index] - needs
        used.add(index)
    return used
