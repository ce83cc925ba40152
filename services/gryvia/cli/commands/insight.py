"""`gryvia profile` and `gryvia health gpu`."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from gryvia.cli import options
from gryvia.cli.options import F
from gryvia.cli.terminal import show, show_data, tell

if TYPE_CHECKING:
    from gryvia.client import Prometheus


def prometheus_options(command: F) -> F:
    url = click.option(
        "--prometheus",
        "url",
        metavar="URL",
        help="Where DCGM's metrics are. Default: $GRYVIA_PROMETHEUS_URL, then the installation's.",
    )
    token = click.option(
        "--prometheus-token-file",
        "token_file",
        metavar="FILE",
        help="A bearer token for it. Default: the token in $GRYVIA_PROMETHEUS_TOKEN.",
    )
    ca = click.option(
        "--prometheus-ca-file",
        "ca_file",
        metavar="FILE",
        help="The certificates to trust for it. Default: $GRYVIA_PROMETHEUS_CA_FILE.",
    )
    return url(token(ca(command)))


def _prometheus(url: str | None, token_file: str | None, ca_file: str | None) -> "Prometheus":
    from gryvia.client.prometheus import Prometheus, read_text

    token = None if token_file is None else read_text(token_file, "Prometheus's token")
    return Prometheus(url, token, ca_file)


@click.command()
@options.job_argument
@click.option("--attempt", type=options.at_least(1), metavar="N", help="Default: the latest run.")
@click.option(
    "--last",
    type=options.seconds,
    default="1h",
    show_default=True,
    metavar="DURATION",
    help="How much of the attempt's end the GPU figures cover.",
)
@click.option("--gpu-type", metavar="TYPE", help="Also price the run on this type of GPU.")
@click.option(
    "--gpu-count", type=options.at_least(1), metavar="N", help="Also price it on this many GPUs."
)
@prometheus_options
@options.output_option
@options.cluster_options
def profile(
    name: str,
    attempt: int | None,
    last: int,
    gpu_type: str | None,
    gpu_count: int | None,
    output: str,
    **where: str | None,
) -> None:
    """Show a job's use of its GPUs, its cost, and what to change."""
    from gryvia.cli.views import profile as views

    with options.connect() as client:
        found = client.profile(
            name,
            attempt=attempt,
            last=timedelta(seconds=last),
            gpu_type=gpu_type,
            gpu_count=gpu_count,
            prometheus=_prometheus(**where),
        )
    if output == "table":
        show(*views.describe(found))
    else:
        show_data(found.to_json(), output)


@click.group(cls=options.Nouns)
@options.cluster_options
def health() -> None:
    """Show the health of the GPU nodes."""


@health.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@prometheus_options
@options.output_option
@options.cluster_options
def gpu(nodes: tuple[str, ...], output: str, **where: str | None) -> None:
    """Show each GPU node's conditions, failed jobs and DCGM errors.

    Nodes that are named are shown in full, GPU by GPU.
    """
    from gryvia.cli.views import gpu_health as views

    with options.connect() as client:
        report = client.gpu_health(*nodes, prometheus=_prometheus(**where))
    if output != "table":
        show_data(report.to_json(), output)
    elif report.nodes:
        show(*views.describe(report, datetime.now(UTC), in_full=bool(nodes)))
    else:
        tell("No node has GPUs.")
