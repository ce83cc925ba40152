"""A line of a log as a terminal would leave it: in colour, and as it was last drawn."""

import re
from typing import NamedTuple

MOST_CHARACTERS = 4000
_MOST_BYTES = 2**16

_ESCAPE = re.compile(
    r"\x1b\[(?P<style>[0-9;:]*)m"
    r"|\x1b\[[0-?]*[ -/]*[@-~]?"  # moving the cursor, erasing
    r"|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?"  # titles, links
    r"|\x1b[ -/]*[0-~]?"
)
# With those that would reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOURS = ("grey", "red", "green", "yellow", "blue", "magenta", "cyan", "")


class Span(NamedTuple):
    text: str
    style: str = ""
    """Its classes in the stylesheet."""


def spans(line: bytes) -> list[Span]:
    looks = line.rsplit(b"\r", 8)
    shown = next(filter(None, map(_spans_of, reversed(looks))), [])
    room, kept = MOST_CHARACTERS, []
    for span in shown:
        kept.append(span._replace(text=span.text[:room]))
        if (room := room - len(span.text)) < 0:
            return [*kept, Span(" … (the download has the rest)", "grey")]
    return kept


def plain(line: bytes) -> str:
    return "".join(span.text for span in spans(line))


def _spans_of(look: bytes) -> list[Span]:
    """Empty if nothing would be seen."""
    text, found, at = look[:_MOST_BYTES].decode(errors="replace"), [], 0
    colour, is_bold = "", False
    for escape in [*_ESCAPE.finditer(text), None]:
        if piece := _printable(text[at : escape.start() if escape else None]):
            found.append(Span(piece, f"{colour} bold".strip() if is_bold else colour))
        if escape:
            at = escape.end()
            if escape["style"] is not None:
                colour, is_bold = _restyled(escape["style"], colour, is_bold)
    return found if any(span.text.strip() for span in found) else []


def _printable(text: str) -> str:
    if "\b" in text:
        kept: list[str] = []
        for character in text.rstrip("\b"):  # going back erases nothing until more is written
            if character == "\b":
                del kept[-1:]
            else:
                kept.append(character)
        text = "".join(kept)
    return _UNPRINTABLE.sub("", text)


def _restyled(codes: str, colour: str, is_bold: bool) -> tuple[str, bool]:
    """Only the eight colours of text, which the stylesheet keeps readable in both themes."""
    numbers = iter(int(code[:3] or 0) for code in codes.split(";") if ":" not in code)
    for code in numbers:
        if code in (38, 48, 58):  # one of 256 colours, or three channels
            for _ in range(3 if next(numbers, 0) == 2 else 1):
                next(numbers, 0)
        if code in (0, 38, 39):
            colour = ""
        elif 30 <= code <= 37 or 90 <= code <= 97:
            colour = _COLOURS[code % 10]
        is_bold = code == 1 or (is_bold and code not in (0, 22))
    return colour, is_bold
