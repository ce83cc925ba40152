"""Looks at every pool four times a second, and starts and stops node agents."""

import asyncio
from collections.abc import Iterator
from datetime import datetime, timedelta

import structlog

from gryvia.local.autoscaler.decide import (
    Condition,
    Reply,
    Request,
    Scaling,
    Steps,
    View,
    status_after,
    suits,
)
from gryvia.local.components import components
from gryvia.local.errors import LocalClusterError
from gryvia.local.pools import AUTOSCALER, LocalPool
from gryvia.local.processes import Processes
from gryvia.local.state import Layout, State
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ApiError, Kube
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.nodes import Node
from gryvia.schema.kinds import NODE, POD, POD_TEMPLATE, Json
from gryvia.schema.provisioning import PROVISIONING_REQUEST, Provisioning, Supply

log = structlog.get_logger()

LOOK_SECONDS = 0.25
IDLE_VARIABLE, IDLE_SECONDS = "GRYVIA_LOCAL_IDLE_SECONDS", 30
REVOCATION_NOTICE = timedelta(minutes=1)
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
_MOST_PODS = 16_384


async def serve(layout: Layout, state: State) -> None:
    async with Kube.connect(AUTOSCALER, layout.kubeconfig_of("addons")) as kube:
        await Autoscaler(kube, layout, state).run()


class Autoscaler:
    def __init__(self, kube: Kube, layout: Layout, state: State) -> None:
        self._kube, self._layout, self._pools = kube, layout, state.pools
        self._processes = Processes(layout)
        self._agents = {it.name: it for it in components(layout, state) if it.on_demand}
        self._idle_time = timedelta(seconds=float(state.env.get(IDLE_VARIABLE, IDLE_SECONDS)))
        self._nodes = Cache(kube, NODE, Node.parse)
        self._pods: Cache[Json] = Cache(kube, POD, dict, fields=_NOT_ENDED)
        self._templates: Cache[Json] = Cache(kube, POD_TEMPLATE, dict)
        self._requests: Cache[Json] = Cache(kube, PROVISIONING_REQUEST, dict)
        self._idle_since: dict[str, datetime] = {}
        self._revoked: dict[str, datetime] = {}

    async def run(self) -> None:
        caches = (self._nodes, self._pods, self._templates, self._requests)
        await run_together(*(cache.run() for cache in caches), self._keep_looking())

    async def _keep_looking(self) -> None:
        for cache in (self._nodes, self._pods, self._templates):
            await cache.synced.wait()
        while True:
            try:
                await self._look()
            except (ApiError, LocalClusterError) as error:
                log.warning("cannot scale", error=str(error))
            await asyncio.sleep(LOOK_SECONDS)

    async def _look(self) -> None:
        requests = list(self._readable_requests())
        pods = list(self._pods.values())
        for pool in self._pools:
            own = [it for it in requests if all(suits(pool, pod) for pod in it.pods)]
            requests = [it for it in requests if it not in own]
            view = self._view(pool, pods, own)
            await self._take(Scaling(pool, view).steps(), pool, view)
            # A pod that waits is the concern of the first pool that suits it.
            pods = [it for it in pods if it["spec"].get("nodeName") or not suits(pool, it["spec"])]
        for request in requests:
            if Provisioning.of_request(request.raw).state is Supply.REQUESTED:
                lack = Condition("Failed", True, "NoPool", "No pool has nodes that would do.")
                await self._answer(Reply(request.raw, lack, {}))

    def _readable_requests(self) -> Iterator[Request]:
        """One whose templates have not been seen yet is left for later."""
        templates = {
            (raw["metadata"]["namespace"], raw["metadata"]["name"]): raw["template"]["spec"]
            for raw in self._templates.values()
        }
        by_age = sorted(self._requests.values(), key=lambda it: it["metadata"]["creationTimestamp"])
        for raw in by_age:
            try:
                pods = [
                    templates[raw["metadata"]["namespace"], pod_set["podTemplateRef"]["name"]]
                    for pod_set in raw["spec"]["podSets"]
                    for _ in range(min(pod_set["count"], _MOST_PODS))
                ]
            except (KeyError, TypeError):
                continue
            yield Request(raw, pods)

    def _view(self, pool: LocalPool, pods: list[Json], requests: list[Request]) -> View:
        now, until = clock.now(), self._layout.exhausted_until(pool.name)
        running = {node.name for node in pool.nodes if self._processes.pid(node.name)}
        ready = {node.name for node in self._nodes.values() if node.ready} & running
        return View(now, running, ready, pods, requests, is_exhausted=bool(until and until > now))

    async def _take(self, steps: Steps, pool: LocalPool, view: View) -> None:
        for reply in steps.replies:
            await self._answer(reply)
        for name in steps.start:
            log.info("adding a node", pool=pool.name, node=name)
            agent = self._agents[name]
            self._processes.start(name, agent.argv, agent.environment())
        registered = {node.name for node in self._nodes.values()}
        for name in (node.name for node in pool.nodes if node.name not in steps.start):
            has_died = name in registered and name not in view.running
            if has_died or (name in view.running and self._is_due(name, steps, view)):
                await self._remove(name)
                return  # what it has seen is old by now

    def _is_due(self, name: str, steps: Steps, view: View) -> bool:
        if name in steps.revoked:
            self._revoked.setdefault(name, view.now)
        if since := self._revoked.get(name):
            is_empty = not any(pod["spec"].get("nodeName") == name for pod in view.pods)
            return is_empty or view.now - since > REVOCATION_NOTICE
        if name not in steps.unneeded:
            self._idle_since.pop(name, None)
            return False
        return view.now - self._idle_since.setdefault(name, view.now) > self._idle_time

    async def _remove(self, name: str) -> None:
        log.info("removing a node", node=name)
        await asyncio.to_thread(self._processes.stop, [name], grace=self._agents[name].grace)
        await self._kube.delete(NODE, None, name)
        self._idle_since.pop(name, None)
        self._revoked.pop(name, None)

    async def _answer(self, reply: Reply) -> None:
        metadata, status = reply.request["metadata"], status_after(reply, clock.now())
        if status != reply.request.get("status"):
            body = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            place = metadata["namespace"], metadata["name"]
            raw = await self._kube.patch(PROVISIONING_REQUEST, *place, body, subresource="status")
            self._requests.observe(raw)
