"""Kubernetes without nodes, services or bus, which the rig brings in forms that it can break."""

import asyncio
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from gryvia.local import ports
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import BUS_KEEPER, UpOptions
from gryvia.local.processes import Processes
from gryvia.local.state import State

API_SERVER = "kube-apiserver"
HEARTBEAT_SECONDS = 2
START_SECONDS = 20
# Shorter than shipped, so that a run sees them pass. The services' leases are as shipped, since
# on a busy machine shorter ones run out by themselves.
SETTINGS = {
    "GRYVIA_START_TIMEOUT_SECONDS": START_SECONDS,
    "GRYVIA_NODE_LOSS_SECONDS": 8,
    "GRYVIA_NODE_FAULT_SECONDS": 15,
    "GRYVIA_METER_SECONDS": 5,
    "GRYVIA_BACKUP_SECONDS": 10,
    "GRYVIA_BUDGET_HORIZON_HOURS": 0.003,
    "GRYVIA_SUBSCRIPTION_ACK_SECONDS": 3,
    "GRYVIA_LOCAL_HEARTBEAT_SECONDS": HEARTBEAT_SECONDS + 1,  # for Kubernetes' own patience
}


class OwnProcesses(Processes):
    """Those that this cluster started. No other can be signalled through it."""

    def start(self, name: str, argv: Sequence[str], env: Mapping[str, str]) -> None:
        readable = ["--storage-media-type=application/json"]  # for the witness
        super().start(name, [*argv, *(readable if name == API_SERVER else [])], env)

    async def kill(self, *names: str) -> list[int]:
        """The ids of those that were running, and have ended."""
        pids = [pid for name in names if (pid := self.pid(name))]
        await asyncio.to_thread(self.stop, names, grace=0)
        return pids

    @contextmanager
    def frozen(self, *names: str) -> Iterator[None]:
        self._signal(names, signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(names, signal.SIGCONT)

    def _signal(self, names: Sequence[str], signum: signal.Signals) -> None:
        for pid in filter(None, map(self.pid, names)):
            os.kill(pid, signum)


class ControlPlane(LocalCluster):
    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.processes = self._processes = OwnProcesses(self.layout)
        self.reservations = ExitStack()

    def reserve(self, *names: str) -> dict[str, int]:
        """New ports, kept for the whole run, or another part could take one that is not in use."""
        return self.reservations.enter_context(ports.reserve(names, {}))

    def _reserved_ports(self, state: State) -> AbstractContextManager[dict[str, int]]:
        return nullcontext(self.reservations.enter_context(super()._reserved_ports(state)))


@contextmanager
def running_control_plane(logs: Path) -> Iterator[ControlPlane]:
    """Afterwards no process is left, frozen or not, and nothing on disk but the logs."""
    with TemporaryDirectory(prefix="gryvia-chaos-") as home:
        plane = ControlPlane(Path(home))
        logs.mkdir()
        plane.layout.root.mkdir()
        plane.layout.log(API_SERVER).parent.symlink_to(logs.resolve())
        env = {name: str(value) for name, value in SETTINGS.items()}
        try:
            plane.up(UpOptions(nodes=["none"], services=[], env=env))
            plane.processes.stop([BUS_KEEPER, "nats"], grace=0)
            yield plane
        finally:
            plane.processes.stop(plane.processes.running(), grace=0)
            plane.reservations.close()
