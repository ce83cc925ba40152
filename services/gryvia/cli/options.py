"""The options that commands share, and the client that they lead to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gryvia.cli.terminal import Exit, Failure, notice, plain

if TYPE_CHECKING:
    from gryvia.client import AIJob, Client, JobHandle

F = TypeVar("F", bound=Callable[..., Any])

COMPLETION_SECONDS = 1.5


class Nouns(click.Group):
    """Takes `job` and `jobs` alike, as kubectl does."""

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return self.commands.get(name) or self.commands.get(
            name.removesuffix("s") if name.endswith("s") else f"{name}s"
        )


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    # `meta` is shared by a command and its groups, so the option may stand before or after it.
    if value == "":  # an unset shell variable must not mean "the default cluster"
        raise click.BadParameter("it is empty")
    if value is not None:
        ctx.meta[f"gryvia.{option.name}"] = value


def chosen(option: str, ctx: click.Context | None = None) -> str | None:
    """The `namespace` or `context` that the command line gave."""
    value: str | None = (ctx or click.get_current_context()).meta.get(f"gryvia.{option}")
    return value


def flags_for(client: "Client", job: "AIJob | JobHandle") -> str:
    """What a suggested command needs in order to find this job."""
    namespace = chosen("namespace") if job.namespace == client.namespace else job.namespace
    given = {"-n": namespace, "--context": chosen("context")}
    return "".join(f" {flag} {plain(value)}" for flag, value in given.items() if value)


def cluster_options(command: F) -> F:
    shared: dict[str, Any] = {"metavar": "NAME", "expose_value": False, "callback": _remember}
    context = click.option("--context", help="The kubeconfig context to use.", **shared)
    namespace = click.option("-n", "--namespace", help="The namespace to work in.", **shared)
    return namespace(context(command))


def _not_blank(_ctx: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty, and would select everything")
    return value


def _output_option(*more: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "json", "yaml", *more]),
        default="table",
        help="The format of the output.",
    )


output_option = _output_option()
output_or_csv_option = _output_option("csv")
selector_option = click.option(
    "-l",
    "--selector",
    metavar="LABELS",
    callback=_not_blank,
    help="Select by labels, such as team=vision,run!=old.",
)
all_namespaces_option = click.option(
    "-A", "--all-namespaces", is_flag=True, help="Look in every namespace."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def at_least(least: int) -> Callable[[str], int]:
    """Like click.IntRange, which would print its bounds into the help."""

    def number(text: str) -> int:
        if not str(text).isdecimal() or int(text) < least:
            raise ValueError(f'"{text}" is not a whole number from {least} up')
        return min(int(text), 2**31)

    return number


def seconds(text: str) -> int:
    """A duration such as 90m, or a number of seconds."""
    from gryvia.schema.units import parse_duration

    return 0 if text in ("0", "0s") else parse_duration(f"{text}s" if text.isdigit() else text)


def moment(text: str) -> datetime | timedelta:
    """How long ago, or a time in ISO 8601, which is local unless it has a zone."""
    try:
        return timedelta(seconds=seconds(text))
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f'"{text}" is neither a duration such as 10m nor a time such as 2026-03-01T09:00'
        ) from None


@contextmanager
def connect() -> Iterator["Client"]:
    """A client for the chosen cluster, whose errors end the command."""
    from gryvia.client import Client

    with (
        ending_on_errors(),
        Client(chosen("namespace"), context=chosen("context"), notify=notice) as client,
    ):
        yield client


@contextmanager
def ending_on_errors() -> Iterator[None]:
    """The client's errors end the command, each with the right code."""
    from gryvia.client import GryviaError, InvalidError

    try:
        yield
    except GryviaError as error:
        code = Exit.USAGE if isinstance(error, InvalidError) else Exit.FAILED
        raise Failure(str(error), code) from error


def complete_job(ctx: click.Context, _argument: click.Parameter, prefix: str) -> list[str]:
    from gryvia.client import Client, GryviaError

    namespace, context = chosen("namespace", ctx), chosen("context", ctx)
    try:
        with Client(namespace, context=context, request_timeout=COMPLETION_SECONDS) as client:
            return [name for name in client.names() if name.startswith(prefix)]
    except GryviaError:
        return []


job_argument = click.argument("name", metavar="JOB", shell_complete=complete_job)


def job_arguments(command: F) -> F:
    """Jobs by `names` or by `selector`, for `targets`."""
    names = click.argument("names", metavar="[JOB]...", nargs=-1, shell_complete=complete_job)
    return names(selector_option(command))


@contextmanager
def targets(
    names: tuple[str, ...], selector: str | None
) -> Iterator[tuple["Client", list["JobHandle"]]]:
    """A client, and the jobs to act on. All of them are found before any is touched."""
    if bool(names) == bool(selector):
        raise click.UsageError("Name the jobs, or select them with -l, but not both.")
    with connect() as client:
        jobs = (
            client.select(selector) if selector else list(map(client.handle, dict.fromkeys(names)))
        )
        if not jobs:
            raise Failure(f'no job in the namespace "{client.namespace}" matches {selector}')
        yield client, jobs
