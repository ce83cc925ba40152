"""What `gryvia local` tells people about a cluster."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import yaml

from gryvia.client import ConfigError
from gryvia.kubeconfig.contexts import BUS_VARIABLE, choose
from gryvia.local.cluster import ComponentStatus
from gryvia.local.state import State
from gryvia.schema.words import count

_WITHOUT_ISOLATION = """\
Pods are not isolated, because {reason}. So:
  - Volumes are not mounted. Mount paths in a pod's env, command and args are rewritten instead.
  - Pods share this machine's network, and listen wherever their programs choose to.
  - Each job gets a MASTER_PORT of its own; two jobs with one hard-coded port collide.
  - Cluster host names work only in env, command and args, and Service addresses not at all.
  - Pods can read the cluster's credentials, like any other program of yours."""


def summarize(state: State) -> str:
    return f'{describe(state)}\n{_why_env_is_needed(state)} run: eval "$(gryvia local env)"'


def describe(state: State) -> str:
    shapes = Counter((node.gpus, node.gpu_type, node.mig_profile) for node in state.nodes)
    nodes = ", ".join(
        f"{count(number, 'node')} with {gpus} pretend {gpu_type}"
        + (f" in {profile} slices" if profile else "")
        for (gpus, gpu_type, profile), number in shapes.items()
    )
    lines = [f"The local cluster is up: {nodes or 'no nodes'}."]
    lines += [
        f"The pool {pool.name} adds up to {count(len(pool.nodes), 'node')} with"
        f" {pool.nodes[0].gpus} pretend {pool.nodes[0].gpu_type} when jobs need them."
        for pool in state.pools
    ]
    if state.pretend:
        lines.append("Pods only pretend to run, for as long as their `sleep N` command says.")
    elif shapes or state.pools:
        lines.append(
            "Images are not pulled: a pod's command runs as you, with this machine's programs, "
            f"in {state.workdir}."
        )
    if state.limitation:
        lines.append(_WITHOUT_ISOLATION.format(reason=state.limitation))
    return "\n".join(lines)


def _why_env_is_needed(state: State) -> str:
    """A job that is meant as a trial must not go to a production cluster unnoticed."""
    try:
        context = choose()
    except ConfigError:
        return "gryvia cannot use this shell's kubeconfig. To use the local cluster,"
    if context.server != state.api_url:
        return (
            f'In this shell, gryvia still talks to the context "{context.name}" at'
            f" {context.server}. To use the local cluster,"
        )
    if context.bus_url not in (None, state.nats_url):
        return f"This shell's {BUS_VARIABLE} is not this cluster's. To renew it,"
    return "For kubectl,"


def format_status(components: Sequence[ComponentStatus], output: str) -> str:
    document = {"components": [asdict(component) for component in components]}
    if output == "json":
        return json.dumps(document, indent=2) + "\n"
    if output == "yaml":
        return yaml.safe_dump(document, sort_keys=False)
    if not components:
        return ""
    rows = [("NAME", "STATE", "PID", "ADDRESS")] + [
        (c.name, "running" if c.running else "stopped", str(c.pid or "-"), c.address or "-")
        for c in components
    ]
    return "".join(f"{name:<25} {state:<9} {pid:<9} {url}\n" for name, state, pid, url in rows)
