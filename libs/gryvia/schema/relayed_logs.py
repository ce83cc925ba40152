"""How the logs of a job in a colony reach users who have no credentials for it.

The ai-operator keeps the end of each rank's log in a ConfigMap at home, one for each attempt. Each
line there begins with its time, or a dash if that is not known, and a space.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gryvia.schema.job import AIJob

FORMAT = "1"
NO_STAMP = "-"


class Line(NamedTuple):
    stamp: str
    text: str
    """Without its line end."""


def config_map(job: AIJob, attempt: int) -> str:
    return f"{job.name}-{job.uid[:8]}-logs-{attempt}"


def split(text: str) -> list[str]:
    """At line feeds only: a progress bar's carriage returns are part of its line."""
    return text.removesuffix("\n").split("\n") if text else []


def decode(text: str) -> list[Line]:
    return [Line(*line.partition(" ")[::2]) for line in split(text)]


def encode(lines: Sequence[Line], size: int) -> str:
    """As many of the last lines as fit in `size` bytes, and at least the end of the very last."""
    kept: list[str] = []
    for stamp, text in reversed(lines):
        room, written = size - len(stamp) - 2, text.encode()
        if len(written) > room and (kept or room <= 0):
            break
        kept.append(f"{stamp} {written[-room:].decode(errors='ignore')}\n")
        size = room - len(written)
    return "".join(reversed(kept))


def sequel(seen: Sequence[Line], now: Sequence[Line]) -> Sequence[Line] | None:
    """The lines of a later copy that follow those of an earlier one. None if they do not meet."""
    if not (seen and now):
        return now
    if NO_STAMP not in (seen[-1].stamp, now[-1].stamp):
        return None if (end := _end_of(seen, now)) is None else now[end:]
    # A tail that the colony saved has no times, may begin in mid-line, and may be the older.
    before, after = _texts(seen), _texts(now)
    for start in (0, 1):
        if (end := _end_of(before, after[start:])) is not None:
            return now[start + end :]
    return None if _end_of(after, before) is None else []


def _texts(lines: Iterable[Line]) -> list[str]:
    return [line.text for line in lines]


def _end_of(first: Sequence[object], second: Sequence[object]) -> int | None:
    """How much of the second is past when the first ends, where they overlap the most."""
    ends = range(1, len(second) + 1)
    for end in sorted(ends, key=lambda end: (-min(end, len(first)), end)):
        overlap = min(end, len(first))
        if first[-1] == second[end - 1] and first[-overlap:] == second[end - overlap : end]:
            return end
    return None
