"""The options that put values into a job: `--set`, `--sweep` and `--template`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from gryvia.cli import options
from gryvia.cli.options import F

T = TypeVar("T")


def _values(_ctx: click.Context, _option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    from gryvia.formats.parameters.values import parse_values

    return _parsed(parse_values, given)


def _axes(
    _ctx: click.Context, _option: click.Parameter, given: Sequence[str]
) -> dict[str, list[str]]:
    from gryvia.formats.parameters.sweeps import parse_axes

    return _parsed(parse_axes, given)


def _parsed(parse: Callable[[Sequence[str]], T], given: Sequence[str]) -> T:
    try:
        return parse(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


set_option = click.option(
    "--set",
    "values",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_values,
    help="Fill the job's {{ .KEY }}, or set a field such as image, args[1] or env.NAME."
    " Can be repeated.",
)
template_option = click.option(
    "--template", metavar="NAME", help="Make the job of this GryviaTemplate, instead of a file."
)


def sweep_options(command: F) -> F:
    axes = click.option(
        "--sweep",
        "axes",
        metavar="KEY=VALUES",
        multiple=True,
        callback=_axes,
        help="As --set, with a job for each of these values, such as 1e-4,3e-4 or 1..100."
        " Repeat it for every combination.",
    )
    limit = click.option(
        "--max-parallel",
        type=options.at_least(1),
        metavar="N",
        help="Run at most this many of the sweep's jobs at a time.",
    )
    return axes(limit(command))
