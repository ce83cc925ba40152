"""Wiring of the agent: one node that runs pods, or all the nodes that pretend to."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from gryvia.local.addresses import AddressPool
from gryvia.local.components import heartbeat_seconds
from gryvia.local.files import remove_tree
from gryvia.local.network.namespaces import NetworkNamespace
from gryvia.local.node.agent import Agent
from gryvia.local.node.bare import BareSandbox
from gryvia.local.node.isolated import IsolatedSandbox
from gryvia.local.node.pod import Host, RealPod
from gryvia.local.node.pretend import PretendPod
from gryvia.local.node.registration import Registration
from gryvia.local.node.server import serving
from gryvia.local.node.worker import PodWorker
from gryvia.local.pki import server_context
from gryvia.local.state import Layout, State
from gryvia.runtime.kube import ApiError, Kube
from gryvia.schema.kinds import Json

_REGISTERING_AT_ONCE = 16
_SHUTDOWN_GRACE = 5.0
_SHUTDOWN_SECONDS = 8.0  # less than `stop` waits before it kills the agent


async def run_pods(layout: Layout, state: State, name: str) -> None:
    [node] = [node for node in (*state.nodes, *state.pool_nodes) if node.name == name]
    port = state.ports[name]
    async with Kube.connect("kubelet", layout.kubeconfig_of("node")) as kube:
        registration = Registration(kube, node, port=port, heartbeat=heartbeat_seconds(state))
        host = Host(
            folder=layout.pods(name),
            workdir=state.workdir,
            addresses=AddressPool(node.index),
            open_sandbox=partial(
                IsolatedSandbox.open, layout, state, NetworkNamespace.join(layout.namespace("net"))
            )
            if state.isolated
            else partial(BareSandbox.open, layout, state),
            last_alive=await registration.last_heartbeat(),
        )
        agent = Agent(kube, [name], lambda pod: RealPod(kube, pod, host))
        async with _running(agent, [registration], layout, port):
            for folder in host.folder.glob("*"):
                if folder.name not in agent.pods:  # deleted while the node was away
                    remove_tree(folder)
            try:
                await asyncio.Future()
            finally:
                await _shut_down(agent, registration)


async def _shut_down(agent: Agent, registration: Registration) -> None:
    """What cannot be reported in time is reported by the agent's next run."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SHUTDOWN_SECONDS):
            with suppress(ApiError):  # first, so that no replacement pod is sent here
                await registration.report(ready=False)
            await agent.shut_down(_SHUTDOWN_GRACE)


async def pretend(layout: Layout, state: State, name: str) -> None:
    nodes = [node for node in state.pool_nodes if node.name == name] or state.nodes
    port, heartbeat = state.ports[name], heartbeat_seconds(state)
    pools = {node.name: AddressPool(node.index) for node in nodes}
    async with Kube.connect("kubelet", layout.kubeconfig_of("node")) as kube:

        def make_worker(pod: Json) -> PodWorker:
            return PretendPod(kube, pod, pools[pod["spec"]["nodeName"]])

        registrations = [Registration(kube, n, port=port, heartbeat=heartbeat) for n in nodes]
        async with _running(Agent(kube, pools, make_worker), registrations, layout, port):
            await asyncio.Future()


@asynccontextmanager
async def _running(
    agent: Agent, registrations: Sequence[Registration], layout: Layout, port: int
) -> AsyncIterator[None]:
    """Register the nodes, then keep them beating and their pods running."""
    ready = asyncio.Event()
    turns = asyncio.Semaphore(_REGISTERING_AT_ONCE)

    async def join(registration: Registration) -> None:
        async with turns:
            await registration.register()
        tasks.create_task(registration.beat())

    async with (
        serving(port, server_context(layout), agent.find, ready),
        asyncio.TaskGroup() as tasks,
    ):
        await asyncio.gather(*map(join, registrations))
        tasks.create_task(agent.pods.run())
        await agent.pods.synced.wait()
        ready.set()
        yield
