"""The life of a local cluster: up, down, and one component at a time."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gryvia.local import bootstrap, planning, ports
from gryvia.local.api import AdminApi
from gryvia.local.components import ADDONS, Component, Tier, components, port_names
from gryvia.local.configs import issue_tokens, write_configs
from gryvia.local.errors import LocalClusterError
from gryvia.local.files import locked, remove_tree, write_atomically
from gryvia.local.launcher import Launcher
from gryvia.local.options import SERVICES, UpOptions
from gryvia.local.pki import ensure_certificates
from gryvia.local.processes import Processes
from gryvia.local.state import Layout, State
from gryvia.schema.names import JOB_ADAPTER


@dataclass(frozen=True)
class ComponentStatus:
    name: str
    pid: int | None
    running: bool
    address: str | None
    """A URL without credentials, if the component listens."""


class LocalCluster:
    """The cluster whose state is in `home/local`. Any process may act on it, one at a time."""

    def __init__(self, home: Path) -> None:
        self.home = home.expanduser().resolve()
        self.layout = Layout(self.home / "local")
        self._processes = Processes(self.layout)

    def up(self, options: UpOptions | None = None, *, progress: bool = False) -> None:
        """Start what is not running, and return once a pod could run.

        On failure, what this call started is stopped again.
        """
        options = options or UpOptions()
        planning.check(options)  # refuse before making anything
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.layout.root.mkdir(mode=0o700, exist_ok=True)
            self.layout.root.chmod(0o700)
        except OSError as error:
            raise LocalClusterError(
                f"Cannot keep state in {self.layout.root}: {error.strerror}. "
                "Set GRYVIA_HOME to a folder of your own."
            ) from error
        with locked(self.home):
            state = planning.plan(self.layout, self._processes, options, progress=progress)
            with self._reserved_ports(state) as state.ports:
                self._write_files(state)
                launcher = Launcher(self.layout, state, self._processes)
                try:
                    self._boot(launcher, state)
                except BaseException:
                    self._stop_in_order(launcher.started)
                    raise

    def down(self, purge: bool = False) -> None:
        """Stop every process. With `purge`, also delete all state, volumes included."""
        if not self.layout.root.exists():
            return
        with locked(self.home), self._processes.awaiting_reaping():
            try:
                known = components(self.layout, self.state())
            except LocalClusterError:
                known = []  # the pid files alone are enough, only not for the order
            self._stop_in_order(known)
            self._processes.stop(self._processes.running(), grace=10)
            remove_tree(self.layout.root if purge else self.layout.run)

    def status(self) -> list[ComponentStatus]:
        """Every component; none if the cluster was never started."""
        if not self.layout.state.exists():
            return []
        state = self.state()
        return [
            ComponentStatus(
                name=component.name,
                pid=(pid := self._processes.pid(component.name)),
                running=pid is not None,
                address=component.scheme
                and f"{component.scheme}://{state.address(component.name)}",
            )
            for component in components(self.layout, state)
            if not component.on_demand or self._processes.pid(component.name)
        ]

    def start(self, name: str, *, wait: bool = True) -> None:
        """Start one component as `up` last did, and by default wait until it is ready."""
        component, state = self._component(name), self.state()
        with locked(self.home):
            if component.tier > Tier.API and not self._processes.pid("kube-apiserver"):
                raise LocalClusterError(
                    f"{name} needs the API server, which is not running. Run `gryvia local up`."
                )
            if component.tier is Tier.NODES and state.isolated and not self._processes.pid(ADDONS):
                raise LocalClusterError(
                    f"{name} needs the pod network. Run `gryvia local start {ADDONS}` first."
                )
            launcher = Launcher(self.layout, state, self._processes)
            displaced = self._leave_dead_network(state) if name == ADDONS else []
            launcher.start([component])
            if displaced:
                launcher.wait_ready([component])
                launcher.start(displaced)
        # A service cannot be ready while the bus is down, and must not hold up its return.
        if wait and (name not in SERVICES or self._processes.pid("nats")):
            launcher.wait_ready([component, *displaced])
            if component.tier is Tier.API:
                self._wait_for_admission(launcher, state)

    def stop(self, name: str, kill: bool = False) -> None:
        """Stop one component, with SIGTERM or, as in a crash, with SIGKILL."""
        component = self._component(name)
        with locked(self.home):
            self._processes.stop([name], grace=0 if kill else component.grace)

    def exhaust(self, pool: str, seconds: float) -> None:
        """For so long, the pool can add no node, as when its cloud has none left."""
        if pool not in (known := [each.name for each in self.state().pools]):
            fix = f"It has {', '.join(known)}." if known else "Start it with `up --pool 4x8:H100`."
            raise LocalClusterError(f'The local cluster has no pool "{pool}". {fix}')
        if not self._processes.running():
            raise LocalClusterError("The local cluster is not running. Run `gryvia local up`.")
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        write_atomically(self.layout.exhaustion(pool), until.isoformat())

    def env(self) -> dict[str, str]:
        """The variables that point kubectl and Gryvia's clients at this cluster."""
        own = str(self.layout.bin)
        return {
            "KUBECONFIG": str(self.layout.kubeconfig),
            "GRYVIA_NATS_URL": self.state().nats_url,
            "PATH": os.pathsep.join([own, *(p for p in os.get_exec_path() if p != own)]),
        }

    def state(self) -> State:
        return State.load(self.layout)

    def _component(self, name: str) -> Component:
        known = {c.name: c for c in components(self.layout, self.state())}
        if name not in known:
            raise LocalClusterError(
                f'The local cluster has no component "{name}". It has {", ".join(known)}.'
            )
        return known[name]

    def _reserved_ports(self, state: State) -> AbstractContextManager[dict[str, int]]:
        return ports.reserve(port_names(state), state.ports)

    def _write_files(self, state: State) -> None:
        issue_tokens(state)
        state.save(self.layout)
        ensure_certificates(self.layout)
        write_configs(self.layout, state)
        self.layout.bin.mkdir(mode=0o700, exist_ok=True)
        link, target = self.layout.bin / "kubectl", state.programs["kubectl"].resolve()
        link.unlink(missing_ok=True)
        link.symlink_to(target)

    def _boot(self, launcher: Launcher, state: State) -> None:
        everything = [c for c in components(self.layout, state) if not c.on_demand]
        tier = {tier: [c for c in everything if c.tier is tier] for tier in Tier}
        api = AdminApi(self.layout, state)
        self._processes.stop({*SERVICES, JOB_ADAPTER} - {c.name for c in everything}, grace=10)
        for step in (Tier.STORE, Tier.API):
            launcher.start(tier[step])
            launcher.wait_ready(tier[step])

        # Before the controller manager, whose garbage collector looks for new kinds only rarely.
        bootstrap.install_crds(api, state)
        launcher.wait(lambda: bootstrap.crds_established(api), "the CRDs", blame="kube-apiserver")
        bootstrap.install_access(api, state)
        bootstrap.install_defaults(api, state)
        added = [node for node in state.pool_nodes if self._processes.pid(node.name)]
        nodes = {node.name for node in (*state.nodes, *added)}
        bootstrap.remove_old_nodes(api, nodes)
        for folder in set(self.layout.nodes.glob("*")) - {*map(self.layout.pods, nodes)}:
            remove_tree(folder)
        state.save(self.layout)

        self._leave_dead_network(state)
        launcher.start(tier[Tier.ADDONS])
        if state.isolated:
            launcher.wait_ready(tier[Tier.ADDONS])
        # Controllers that saw the nodes as the last `down` left them would taint them.
        launcher.start(tier[Tier.NODES])
        launcher.wait_ready(tier[Tier.NODES])
        launcher.start(tier[Tier.CONTROLLERS])
        launcher.wait_ready(everything)
        launcher.wait(
            lambda: bootstrap.pods_can_run(api),
            "the nodes to accept pods",
            blame="kube-controller-manager",
        )
        self._wait_for_admission(launcher, state)

    def _wait_for_admission(self, launcher: Launcher, state: State) -> None:
        api = AdminApi(self.layout, state)
        launcher.wait(
            lambda: bootstrap.jobs_can_be_stored(api, state),
            "the API server to accept jobs",
            blame="kube-apiserver",
        )

    def _leave_dead_network(self, state: State) -> list[Component]:
        """Stop and return the nodes that are still in the pod network of exited add-ons."""
        if not state.isolated or self._processes.pid(ADDONS):
            return []
        nodes = [c for c in components(self.layout, state) if c.tier is Tier.NODES]
        running = [node for node in nodes if self._processes.pid(node.name)]
        self._stop_in_order(running)
        return running

    def _stop_in_order(self, targets: Iterable[Component]) -> None:
        tiers: dict[Tier, list[Component]] = {}
        for component in targets:
            tiers.setdefault(component.tier, []).append(component)
        for _, members in sorted(tiers.items(), reverse=True):
            self._processes.stop([c.name for c in members], grace=max(c.grace for c in members))
