"""`gryvia events forward` and `gryvia subscription`, which need the bus and no kubeconfig."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gryvia.cli import options
from gryvia.cli.terminal import Exit, Failure, confirm, notice, show, show_data, tell

if TYPE_CHECKING:
    from gryvia.client.subscriptions import Start, Subscription

URL_VARIABLE = "GRYVIA_WEBHOOK_URL"
SECRET_VARIABLE = "GRYVIA_WEBHOOK_SECRET"
LARGEST_SECRET_FILE = 4096

_every_namespace = click.option(
    "-A", "--all-namespaces", is_flag=True, help="The subscription to every namespace."
)
_name = click.argument("name", metavar="[NAME]", required=False)


class OrForward(click.Command):
    """Stands for `forward` when that is its first word. After `--`, the word is a job's name."""

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        valued = [it for it in self.params if isinstance(it, click.Option) and not it.is_flag]
        take_a_value = {flag for option in valued for flag in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] != "--":
            at += 2 if args[at] in take_a_value else 1
        if args[at : at + 1] != [forward.name]:
            return super().make_context(info_name, args, parent, **extra)
        rest = args[:at] + args[at + 1 :]
        return forward.make_context(f"{info_name} {forward.name}", rest, parent, **extra)


@click.command(epilog='For the events of a job named "forward", run `gryvia events -- forward`.')
@click.argument("url", metavar="URL", envvar=URL_VARIABLE, required=False)
@click.option(
    "--subscription",
    "name",
    metavar="NAME",
    help="The subscription that keeps the position; by default the credential's own.",
)
@click.option(
    "--secret-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"The file with the signing secret, instead of {SECRET_VARIABLE}.",
)
@click.option(
    "--type", "types", metavar="TYPES", multiple=True, help="Only these, such as failed,succeeded."
)
@click.option(
    "--since",
    type=options.moment,
    metavar="TIME",
    help="Start a new subscription this long ago, or at this time, instead of now.",
)
@click.option("--from-beginning", is_flag=True, help="Start a new one at the oldest event.")
@click.option(
    "--timeout",
    type=options.seconds,
    default="15s",
    metavar="DURATION",
    help="How long the webhook has to answer; 15s by default.",
)
@click.option(
    "--skip-after",
    type=options.at_least(1),
    metavar="N",
    help="From attempt N on, print an event that the webhook refuses, and go on to the next.",
)
@_every_namespace
@options.cluster_options
def forward(
    url: str | None,
    name: str | None,
    secret_file: Path | None,
    types: tuple[str, ...],
    since: datetime | timedelta | None,
    from_beginning: bool,
    timeout: int,
    skip_after: int | None,
    all_namespaces: bool,
) -> None:
    """Send events to a webhook: signed, in order, and again until each is accepted.

    The URL may be in GRYVIA_WEBHOOK_URL. The bus is the one in GRYVIA_NATS_URL.
    """
    from gryvia.cli.views import subscriptions as views
    from gryvia.client import webhook_forwarder
    from gryvia.client.webhook import Webhook, parse_secrets

    if not url:
        raise click.UsageError(
            f"Give the webhook's URL, here or in {URL_VARIABLE}."
            ' For a job named "forward", run `gryvia events -- forward`.'
        )
    if since is not None and from_beginning:
        raise click.UsageError("Give --since or --from-beginning, but not both.")
    if not timeout:
        raise click.UsageError("--timeout must be at least 1s.")
    start: Start = "beginning" if from_beginning else "now" if since is None else since
    with _subscription(name, all_namespaces, start) as source:
        wanted = webhook_forwarder.parse_types(types)
        with Webhook(url, parse_secrets(*_secrets(secret_file)), timeout) as webhook:
            signal.signal(signal.SIGTERM, lambda *_: source.stop())
            state = source.open()
            tell(views.opening(state, webhook.origin, is_new=source.is_new))
            if start != "now" and not source.is_new:
                notice("It keeps its position. To start anew: gryvia subscription delete")
            webhook_forwarder.forward(
                source.deliveries(),
                webhook,
                types=wanted,
                skip_after=skip_after,
                on_skip=click.echo,
                notify=notice,
            )


@click.group()
@options.cluster_options
def subscription() -> None:
    """Show or delete a durable subscription to events."""


@subscription.command("show")
@_name
@_every_namespace
@options.output_option
@options.cluster_options
def show_(name: str | None, all_namespaces: bool, output: str) -> None:
    """Show how many events wait for a subscription, and whether it has missed any."""
    from gryvia.cli.views import subscriptions as views

    with _subscription(name, all_namespaces) as source:
        state = source.state()
    if output == "table":
        show(*views.listing(state))
    else:
        show_data(state.to_json(), output)


@subscription.command()
@_name
@_every_namespace
@options.yes_option
@options.cluster_options
def delete(name: str | None, all_namespaces: bool, yes: bool) -> None:
    """Delete a subscription, and with it its position."""
    with _subscription(name, all_namespaces) as source:
        confirm(f"Delete {source} and forget its position?", yes=yes)
        source.delete()
        tell(f"Deleted {source}.")


@contextmanager
def _subscription(
    name: str | None, all_namespaces: bool, start: "Start" = "now"
) -> Iterator["Subscription"]:
    from gryvia.client.subscriptions import Subscription
    from gryvia.schema.subjects import ALL_NAMESPACES

    namespace = options.chosen("namespace")
    if bool(namespace) == all_namespaces:
        raise click.UsageError("Give either -n NAMESPACE or -A, as the subscriber was granted.")
    if options.chosen("context"):
        raise click.UsageError("A subscription takes no --context: GRYVIA_NATS_URL names its bus.")
    with (
        options.ending_on_errors(),
        Subscription(namespace or ALL_NAMESPACES, name, start=start, notify=notice) as source,
    ):
        yield source


def _secrets(file: Path | None) -> tuple[str, str]:
    """Their text, and where it is from."""
    from gryvia.client.webhook import NEW_SECRET

    if not file:
        if SECRET_VARIABLE in os.environ:
            return os.environ[SECRET_VARIABLE], SECRET_VARIABLE
        raise click.UsageError(
            f"Give the signing secret in {SECRET_VARIABLE} or --secret-file."
            f" Make one with: {NEW_SECRET}"
        )
    try:
        with file.open("rb") as opened:
            data = opened.read(LARGEST_SECRET_FILE + 1)
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}", Exit.USAGE) from error
    if len(data) > LARGEST_SECRET_FILE:
        raise Failure(
            f"{file} has over {LARGEST_SECRET_FILE} bytes, so it is no secret", Exit.USAGE
        )
    return data.decode("utf-8-sig", errors="replace"), str(file)
