"""Everything that reaches the user: data on stdout, all else on stderr, and exit codes."""

import json
import os
import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import IO, Any

import click

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A log may use colours and redraw a progress bar. It may not do anything else to a terminal.
_LOG_CONTROL = re.compile(r"(\x1b\[[0-9;]*[mAK])|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    JOB_FAILED = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Failure(click.ClickException):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.exit_code = code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        tell(f"{paint('Error:', 'red')} {plain(self.message)}")


def plain(text: object) -> str:
    """Anyone's text on one line, with nothing in it that a terminal would act on."""
    line = re.sub(r"\s*\n\s*|\t", " ", str(text).strip("\n"))
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


def paint(text: str, colour: str | None) -> str:
    """Colour for a terminal; `show` and `tell` remove it anywhere else."""
    if not colour or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(text, bold=True) if colour == "bold" else click.style(text, fg=colour)


def show(*lines: str) -> None:
    click.echo("\n".join(lines))


def tell(line: str) -> None:
    click.echo(line, err=True)


def notice(message: object) -> None:
    text = plain(message)
    tell(f"{paint('Note:', 'yellow')} {text}")


def show_data(data: object, output: str, *, in_stream: bool = False) -> None:
    """JSON or YAML. In a stream, each value is one line or one document."""
    if output == "json":
        show(json.dumps(data, indent=None if in_stream else 2))
        return
    from gryvia.wording.yaml_text import as_yaml

    show(as_yaml(data, explicit_start=in_stream).removesuffix("\n"))


def show_log(lines: Iterable[bytes], *, live: bool) -> None:
    """Byte for byte into a file or pipe, and made harmless for a terminal."""
    stream = sys.stdout.buffer
    at_terminal = stream.isatty()
    line = b"\n"
    for line in lines:
        stream.write(harmless(line) if at_terminal else line)
        if live:
            stream.flush()
    if at_terminal:
        # A log may end in the middle of a colour, or of a line.
        stream.write(b"\x1b[0m" if line.endswith(b"\n") else b"\x1b[0m\n")
    stream.flush()


def harmless(line: bytes) -> bytes:
    text = line.decode(errors="replace")
    return _LOG_CONTROL.sub(lambda found: found[1] or ascii(found[0])[1:-1], text).encode()


def confirm(question: str, *, yes: bool) -> None:
    """Go on only if the user agrees. The default is no."""
    if yes:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise Failure(f"{question} There is no terminal to answer on; add --yes to agree.")
    click.echo(f"{question} [y/N] ", err=True, nl=False)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        tell("Nothing was changed.")
        raise click.exceptions.Exit(Exit.FAILED)
