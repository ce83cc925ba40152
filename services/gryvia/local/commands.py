"""`gryvia local`. Imports are inside the commands, so that `--help` is quick and works on a Mac."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gryvia.local.errors import LocalClusterError

if TYPE_CHECKING:
    from gryvia.local.cluster import LocalCluster


@click.group()
def local() -> None:
    """Run a cluster on this machine, with pretend GPUs.

    Its state is in $GRYVIA_HOME/local, by default ~/.gryvia/local.
    """


@local.command()
@click.option(
    "--nodes",
    multiple=True,
    metavar="COUNTxGPUS:TYPE",
    help="A group of nodes, or 'none'; repeat for more. Add ',rack=a' for a label, or"
    " ',mig=1g.10gb' for MIG slices. Default: as last time, or 2x8:A100-80G.",
)
@click.option(
    "--pool",
    "pools",
    multiple=True,
    metavar="MOSTxGPUS:TYPE",
    help="Nodes that an autoscaler adds when jobs need them, or 'none'; repeat for more. Add"
    " ',placeholders' to ask with pods, not ProvisioningRequests. Default: as last time.",
)
@click.option("--pretend", is_flag=True, help="Only pretend to run pods, for benchmarks.")
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="NAME",
    help="Run only this Gryvia service, or 'none'; repeat for more. Default: all five.",
)
@click.option("--job-adapter", is_flag=True, help="Also run applied PyTorchJobs and DDPJobs.")
@click.option("--no-isolation", is_flag=True, help="Run pods without namespaces of their own.")
@click.option("--audit", is_flag=True, help="Log every API write to logs/audit.log.")
def up(
    nodes: tuple[str, ...],
    pools: tuple[str, ...],
    pretend: bool,
    services: tuple[str, ...],
    job_adapter: bool,
    no_isolation: bool,
    audit: bool,
) -> None:
    """Start the cluster, or the parts of it that are not running.

    GRYVIA_* variables are passed on to the services.
    """
    from gryvia.local.options import SERVICES, UpOptions, parse_nodes
    from gryvia.local.pools import parse_pools
    from gryvia.local.summary import summarize

    try:
        parse_nodes(nodes, pretend=pretend)
        parse_pools(() if pools == ("none",) else pools)
        options = UpOptions(
            nodes=nodes,
            pools=pools,
            pretend=pretend,
            services=() if services == ("none",) else services or SERVICES,
            env={name: value for name, value in os.environ.items() if name.startswith("GRYVIA_")},
            job_adapter=job_adapter,
            isolate=not no_isolation,
            audit=audit,
        )
    except LocalClusterError as error:
        raise click.UsageError(str(error)) from error
    with _cluster() as cluster:
        _notice("Starting the local cluster...")
        cluster.up(options, progress=True)
        _notice(summarize(cluster.state()))


@local.command()
@click.option("--purge", is_flag=True, help="Also delete its jobs, costs, volumes and logs.")
def down(purge: bool) -> None:
    """Stop the cluster and its pods. Jobs, costs and volumes are kept for the next `up`."""
    with _cluster() as cluster:
        existed = cluster.layout.root.exists()
        cluster.down(purge=purge)
        if existed:
            _notice(f"The local cluster is {'deleted' if purge else 'down'}.")
        else:
            _notice(f"There is no local cluster in {cluster.layout.root}.")


@local.command()
@click.option("-o", "--output", type=click.Choice(["table", "json", "yaml"]), default="table")
def status(output: str) -> None:
    """Show which components are running."""
    from gryvia.local.summary import format_status

    with _cluster() as cluster:
        components = cluster.status()
        if not any(component.running for component in components):
            _notice("The local cluster is not running. Start it with `gryvia local up`.")
        click.echo(format_status(components, output), nl=False)


@local.command()
def env() -> None:
    """Print the exports that point a shell at this cluster.

    Use it as: eval "$(gryvia local env)"
    """
    import shlex

    with _cluster() as cluster:
        for name, value in cluster.env().items():
            click.echo(f"export {name}={shlex.quote(value)}")


@local.command()
@click.argument("name")
def start(name: str) -> None:
    """Start one component, as named by `status`."""
    with _cluster() as cluster:
        cluster.start(name)
        _notice(f"{name} is running.")


@local.command()
@click.argument("name")
@click.option("--kill", is_flag=True, help="Send SIGKILL, as in a crash.")
def stop(name: str, kill: bool) -> None:
    """Stop one component, as named by `status`. A node takes its pods with it."""
    with _cluster() as cluster:
        cluster.stop(name, kill=kill)
        _notice(f"{name} is stopped.")


@local.command()
@click.argument("pool")
@click.argument("duration")
def exhaust(pool: str, duration: str) -> None:
    """Let POOL add no node for DURATION, such as 90s or 23h. 0s ends that."""
    from gryvia.schema.units import format_duration, parse_duration

    try:
        seconds = 0 if duration in ("0", "0s") else parse_duration(duration)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    with _cluster() as cluster:
        cluster.exhaust(pool, seconds)
        state = f"is exhausted for {format_duration(seconds)}" if seconds else "can add nodes again"
        _notice(f"The pool {pool} {state}.")


@contextmanager
def _cluster() -> Iterator["LocalCluster"]:
    if not sys.platform.startswith("linux"):
        raise click.ClickException(
            "The local cluster needs Linux. Run it in a Linux virtual machine, or point "
            "KUBECONFIG at another cluster."
        )
    from gryvia.local.cluster import LocalCluster

    try:
        yield LocalCluster(Path(os.environ.get("GRYVIA_HOME") or "~/.gryvia"))
    except LocalClusterError as error:
        raise click.ClickException(str(error)) from error


def _notice(message: str) -> None:
    click.echo(message, err=True)
