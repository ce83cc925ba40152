"""Nodes that pretend to run pods, write down what they ran, and can be cut off one by one."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from chaos.checker.records import Source
from chaos.load.jobs import Script
from chaos.rig.control_plane import API_SERVER, HEARTBEAT_SECONDS, ControlPlane
from chaos.rig.journals import Journals
from chaos.rig.relay import Relay
from gryvia.local.configs import kubeconfig
from gryvia.local.node.agent import Agent
from gryvia.local.node.logs import LogQuery
from gryvia.local.node.registration import Registration
from gryvia.local.node.server import serving
from gryvia.local.node.worker import PodWorker, first_of, happens_within
from gryvia.local.pki import server_context
from gryvia.local.state import LOOPBACK
from gryvia.runtime.kube import Kube
from gryvia.runtime.tasks import run_together
from gryvia.schema import names
from gryvia.schema.kinds import Json
from gryvia.schema.node_groups import Node

_EXIT_CODES = {"finished": 0, "crashed": 1, "stopped": 143, "power lost": 137}
_crashes: Counter[str | None] = Counter()
"""By job, on whichever node."""


class ScriptedPod(PodWorker):
    """Starts whatever it is given, GPUs free or not, and goes on while its node is cut off."""

    def __init__(self, kube: Kube, note: Callable[..., None], pod: Json) -> None:
        super().__init__(kube, pod)
        self.is_running = False
        self._note = partial(note, pod=self.uid)
        self._blow = asyncio.Event()
        self._cause = ""
        labels = pod["metadata"].get("labels", {})
        self.job: str | None = labels.get(names.JOB_UID_LABEL)
        self._attempt = int(labels.get(names.ATTEMPT_LABEL, 0))
        self._rank = int(labels.get(names.JOB_INDEX_KEY, 0))

    def strike(self, cause: str) -> None:
        self._cause = cause
        self._blow.set()

    async def execute(self) -> None:
        (container,) = self.pod["spec"]["containers"]
        script = Script.read(container["args"])
        if script.hangs and (self._attempt, self._rank) == (1, 1):
            await self.stopping.wait()
        if self.stopping.is_set():
            return
        gpus = int(container.get("resources", {}).get("limits", {}).get(names.GPU_RESOURCE, 0))
        self._note("started", job=self.job, attempt=self._attempt, rank=self._rank, gpus=gpus)
        (status,) = self.status.containers
        status.start()
        status.ready = self.is_running = True
        self.report()
        await first_of(self._follow(script), self._blow.wait())
        self.is_running = False
        self._note("ended", cause=self._cause)
        status.end(_EXIT_CODES[self._cause])
        if self._cause == "power lost":
            self.status.disrupt()

    async def _follow(self, script: Script) -> None:
        crashes = self._rank == 0 and _crashes[self.job] < script.crashes
        if await happens_within(self.stopping, script.seconds / 2 if crashes else script.seconds):
            await happens_within(self.overdue, script.lingers)
            self._cause = "stopped"
        else:
            self._cause = "crashed" if crashes else "finished"
            _crashes[self.job] += crashes

    async def discard(self) -> None:
        """Nothing was kept."""

    async def read_log(self, container: str, query: LogQuery) -> AsyncIterator[bytes]:
        yield f"Rank {self._rank} of attempt {self._attempt}\n".encode()


class Machine:
    def __init__(self, node: Node, plane: ControlPlane, journals: Journals) -> None:
        self.name = node.name
        self._node, self._plane = node, plane
        self._note = partial(journals.note, Source.NODES, node=node.name)
        self._network = Relay([plane.state().ports[API_SERVER]])
        self._agent: Agent

    @property
    def running(self) -> list[ScriptedPod]:
        known = (pod["metadata"] for pod in self._agent.pods.values())
        workers = (self._agent.find(each["namespace"], each["name"]) for each in known)
        return [it for it in workers if isinstance(it, ScriptedPod) and it.is_running]

    @asynccontextmanager
    async def away(self, *, loses_power: bool) -> AsyncIterator[float]:
        self._network.cut()
        self._note("away")
        for pod in self.running if loses_power else ():
            pod.strike("power lost")
        try:
            yield time.time()
        finally:
            self._network.mend()
            self._note("back")

    async def run(self, ready: asyncio.Event) -> None:
        layout, state = self._plane.layout, self._plane.state()
        port = self._plane.reserve(self.name)[self.name]
        async with self._network.serving():
            config = layout.kubeconfig_of(self.name)
            server = f"https://{LOOPBACK}:{self._network.port}"
            config.write_text(kubeconfig(layout, server, state.tokens["node"]))
            async with Kube.connect("kubelet", config) as kube:
                self._agent = Agent(kube, [self.name], partial(ScriptedPod, kube, self._note))
                registration = Registration(
                    kube, self._node, port=port, heartbeat=HEARTBEAT_SECONDS
                )
                async with serving(port, server_context(layout), self._agent.find, ready):
                    await registration.register()
                    self._note("joined", gpus=self._node.gpus, gpu_type=self._node.gpu_type)
                    ready.set()
                    await run_together(registration.beat(), self._agent.pods.run())
