"""The life of a local cluster: up, down, and one component at a time."""

import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gryvia.local import bootstrap, ports, programs
from gryvia.local.api import AdminApi
from gryvia.local.components import ADDONS, Component, Tier, components, port_names
from gryvia.local.configs import issue_tokens, write_configs
from gryvia.local.errors import LocalClusterError
from gryvia.local.files import locked, remove_tree, write_atomically
from gryvia.local.launcher import Launcher
from gryvia.local.options import SERVICES, UpOptions, parse_nodes
from gryvia.local.pki import ensure_certificates
from gryvia.local.pools import parse_pools
from gryvia.local.processes import Processes
from gryvia.local.state import COMPOSE_API_PORT, Layout, State
from gryvia.schema.names import JOB_ADAPTER

_SWITCHED_OFF = "isolation was switched off"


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
        parse_nodes(options.nodes, pretend=options.pretend)  # refuse before making anything
        parse_pools(_without_none(options.pools))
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
            state = self._plan(options, progress=progress)
            with ports.reserve(port_names(state), state.ports) as state.ports:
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

    def _plan(self, options: UpOptions, *, progress: bool) -> State:
        """The stored state, changed as `options` ask."""
        state = self.state() if self.layout.state.exists() else State()
        if state.published and not options.published:
            raise LocalClusterError(
                "Docker Compose runs this cluster. Start one component with `gryvia local start`, "
                "or all of them with `docker compose restart cluster`."
            )
        state.published = options.published
        groups = list(options.nodes or state.node_groups)
        pools = _without_none(options.pools or state.pool_groups)
        has_nodes = bool(parse_nodes(groups, pretend=options.pretend) or pools)
        runs_pods = has_nodes and not options.pretend
        needed = programs.CONTROL_PLANE if state.published else programs.REQUIRED
        state.programs = programs.locate(needed, progress=progress)
        state.services = list(dict.fromkeys(options.services))
        state.job_adapter = options.job_adapter
        state.env = dict(options.env)
        running_with = _flags(state)
        state.limitation = None
        if runs_pods and options.isolate:
            state.limitation = _try_isolation(state, progress=progress)
        elif runs_pods:
            state.limitation = _SWITCHED_OFF
        shape = (groups, options.pretend, runs_pods and not state.limitation, options.audit)
        running_as = (state.node_groups, state.pretend, state.isolated, state.audit)
        if not self._processes.running():
            state.node_groups, state.pretend, state.isolated, state.audit = shape
            state.pool_groups = pools
            state.workdir = (options.workdir or Path.cwd()).resolve()
            # Something else may have taken a port while the cluster was down.
            state.ports = {name: port for name, port in state.ports.items() if ports.is_free(port)}
            if state.published:
                state.ports["kube-apiserver"] = COMPOSE_API_PORT
        elif shape != running_as or pools != state.pool_groups:
            raise LocalClusterError(
                f"The local cluster is running as `gryvia local up {running_with}`. Repeat that "
                "to start what has stopped. To change it, run `gryvia local down` first; jobs, "
                "costs and volumes are kept."
            )
        return state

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


def _without_none(pools: Iterable[str]) -> list[str]:
    return [] if (given := list(pools)) == ["none"] else given


def _flags(state: State) -> str:
    """The options of `up` that cannot change while the cluster runs."""
    switches = {
        "--pretend": state.pretend,
        "--no-isolation": state.limitation == _SWITCHED_OFF,
        "--audit": state.audit,
    }
    nodes = [f"--nodes {group}" for group in state.node_groups]
    nodes += [f"--pool {group}" for group in state.pool_groups]
    return " ".join([*nodes, *(flag for flag, is_on in switches.items() if is_on)])


def _try_isolation(state: State, *, progress: bool) -> str | None:
    """Why this machine cannot isolate pods; None if it can."""
    try:
        state.programs |= programs.locate([programs.BWRAP], progress=progress)
    except LocalClusterError:
        return f"{programs.BWRAP} (bubblewrap) is not on PATH and could not be fetched"
    trial = subprocess.run(
        [sys.executable, "-P", "-m", "gryvia.local.network.trial", str(state.programs["bwrap"])],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if trial.returncode == 0:
        return None
    return trial.stderr.strip().rpartition("\n")[2] or "the trial of namespaces failed"
