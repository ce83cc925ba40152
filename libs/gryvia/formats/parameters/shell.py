"""Keeps a value text where it lands in a shell's script."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

_SHELL = re.compile(r"(.*/)?(a|ba|da|k|z)?sh")
_RUNS_SCRIPT = re.compile(r"-[a-z]*c[a-z]*")
_HARMLESS = re.compile(r"[\w@%+=:,./-]*", re.ASCII)
# Whole quotations, comments and other characters. What is left starts a quotation that is open.
_CLOSED = re.compile(
    r"""(?: \\. | '[^']*' | "(?:\\.|[^"\\])*" | (?<![^\s;&|()])\#[^\n]*\n
        | (?<=[^\s;&|()])\# | [^\\'"\#] )*""",
    re.DOTALL | re.VERBOSE,
)
# Inside these, quotes follow other rules. `$(NAME)` and `${NAME}` are over when they have begun.
_NESTS = re.compile(r"`|<<|\(\(|\$['\[]|\$\((?!\w+\))|\$\{(?!\w+\})|[$\\]\Z")


def is_script(earlier: Sequence[Any], *, has_command: bool) -> bool:
    """Whether the word after these, of a command and its arguments, is run by a shell."""
    words = [str(word) for word in earlier]
    shell = next((i for i, word in enumerate(words) if _SHELL.fullmatch(word)), None)
    if shell is None and has_command:
        return False
    # Without a command, the image's entry point may be a shell.
    options = words[0 if shell is None else shell + 1 :]
    flag = next((i for i, word in enumerate(options) if _RUNS_SCRIPT.fullmatch(word)), None)
    return flag is not None and all(word.startswith("-") for word in options[flag:])


def quoted_after(script: str, value: str) -> str | None:
    """The value as it must be written next in the script. None if that cannot be told."""
    if _HARMLESS.fullmatch(value):
        return value
    if _NESTS.search(script):
        return None
    closed = _CLOSED.match(script)
    match script[closed.end() if closed else 0 :][:1]:
        case "":
            return shlex.quote(value)
        case "'":
            return value.replace("'", "'\\''")
        case '"':
            return re.sub(r'([$`"\\])', r"\\\1", value)
    return None
