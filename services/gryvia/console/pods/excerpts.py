"""The part of a log that a page shows: its end, what has come since, or the lines that match."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple, Self

from markupsafe import Markup

from gryvia.client import InvalidError
from gryvia.client.pods import split_stamp
from gryvia.console.pods import terminal
from gryvia.console.pods.terminal import Span


class Mark(NamedTuple):
    """A place in a log, which the browser keeps. Many lines can have the same time."""

    time: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    lines: int = 0

    def __str__(self) -> str:
        return f"{self.time.isoformat()},{self.lines}"

    @classmethod
    def parse(cls, text: str) -> Self:
        time, _, lines = text.partition(",")
        try:
            return cls(datetime.fromisoformat(time).astimezone(UTC), int(lines))
        except (ValueError, OverflowError):
            raise InvalidError("that is not a place in a log; reload the page") from None


class Excerpt(NamedTuple):
    html: Markup
    shown: int
    found: int
    """How many lines there were to choose from."""
    mark: Mark = Mark()


def after(mark: Mark, lines: Iterable[bytes], most: int) -> Excerpt:
    """A last line without an end may yet grow. It is marked so, and comes again next time."""
    kept: deque[bytes] = deque(maxlen=most)
    start, repeats, found = mark.time, mark.lines, 0
    for line in lines:
        time, text = split_stamp(line)
        if not found and mark.lines and time and (time < start or (time == start and repeats)):
            repeats -= time == start
            continue
        found += 1
        kept.append(text)
        if time and text.endswith(b"\n"):
            mark = Mark(time, mark.lines + 1 if time == mark.time else 1)
    shown = (_line(_marked(terminal.spans(text)), is_open=text[-1:] != b"\n") for text in kept)
    return Excerpt(Markup().join(shown), len(kept), found, mark)


def matching(words: str, lines: Iterable[bytes], most: int) -> Excerpt:
    """The last lines in which the words can be seen, in any case, each with its number."""
    pattern = re.compile(f"({re.escape(words)})", re.IGNORECASE)
    kept: deque[tuple[int, list[Span]]] = deque(maxlen=most)
    found = 0
    for number, line in enumerate(lines, 1):
        has_escapes = b"\x1b" in line or b"\b" in line
        if has_escapes or pattern.search(line.decode(errors="replace")):
            text = "".join(span.text for span in terminal.spans(line))
            if pattern.search(text):
                found += 1
                pieces = enumerate(pattern.split(text))
                kept.append((number, [Span(it, "found" if n % 2 else "") for n, it in pieces]))
    shown = (_line(_marked(spans), number=number) for number, spans in kept)
    return Excerpt(Markup().join(shown), len(kept), found)


def _marked(spans: list[Span]) -> Iterator[str]:
    for text, style in spans:
        if style == "found":
            yield Markup("<mark>{}</mark>").format(text)
        else:
            yield Markup('<span class="{}">{}</span>').format(style, text) if style else text


def _line(pieces: Iterable[str], *, number: int = 0, is_open: bool = False) -> Markup:
    """`Markup` escapes whatever is put into it."""
    about = Markup(' data-number="{}"').format(number) if number else " data-open" * is_open
    return Markup("<div{}>{}</div>").format(about, Markup().join(pieces))
