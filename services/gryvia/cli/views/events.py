"""Events, one a line."""

from collections.abc import Iterable, Iterator, Sequence

from gryvia.cli.views.table import Cell, Coloured, row, table
from gryvia.schema.events import Event
from gryvia.wording import words

_HEADERS = ("TIME", "JOB", "EVENT", "ATTEMPT", "MESSAGE")
_LIVE_WIDTHS = (19, 24, 9, 7, 0)
_COLOURS = {"succeeded": "green", "failed": "red", "rejected": "red", "preempted": "yellow"}


def listing(events: Sequence[Event], *, jobs: bool) -> list[str]:
    shown = _columns(jobs)
    rows = [_cells(event) for event in events]
    return table([_HEADERS[i] for i in shown], [[cells[i] for i in shown] for cells in rows])


def live(events: Iterable[Event], *, jobs: bool) -> Iterator[str]:
    shown = _columns(jobs)
    widths = [_LIVE_WIDTHS[i] for i in shown]
    yield row([Coloured(_HEADERS[i], "bold") for i in shown], widths)
    for cells in map(_cells, events):
        yield row([cells[i] for i in shown], widths)


def _columns(jobs: bool) -> list[int]:
    return [index for index, header in enumerate(_HEADERS) if jobs or header != "JOB"]


def _cells(event: Event) -> list[Cell]:
    data, kind = event.data, Coloured(event.short_type, _COLOURS.get(event.short_type))
    return [words.clock(event.time), data.name, kind, data.attempt, data.message or data.reason]
