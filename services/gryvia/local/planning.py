"""What `up` makes of its options, of the stored state, and of what this machine can do."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from gryvia.local import ports, programs
from gryvia.local.errors import LocalClusterError
from gryvia.local.options import UpOptions, parse_nodes
from gryvia.local.pools import parse_pools
from gryvia.local.processes import Processes
from gryvia.local.state import COMPOSE_API_PORT, Layout, State

_SWITCHED_OFF = "isolation was switched off"


def check(options: UpOptions) -> None:
    parse_nodes(options.nodes, pretend=options.pretend)
    parse_pools(_without_none(options.pools))


def plan(layout: Layout, processes: Processes, options: UpOptions, *, progress: bool) -> State:
    """The stored state, changed as `options` ask."""
    state = State.load(layout) if layout.state.exists() else State()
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
    if not processes.running():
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
