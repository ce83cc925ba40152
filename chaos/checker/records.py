"""The files of a run. Each line is a JSON object that has `what` happened, and `at` which time."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

FORMAT = 1
Json = dict[str, Any]


class RecordsError(Exception):
    """The files are not those of a whole run."""


class Source(StrEnum):
    HISTORY = "history"
    """Every version of the objects that the API server stored, in its order."""
    NODES = "nodes"
    """When each pod really started and ended, and when a node was away."""
    SUBSCRIBER = "subscriber"
    ACTIONS = "actions"
    """What users asked for and were promised, and the faults."""

    def path(self, folder: Path) -> Path:
        return folder / f"{self}.jsonl"

    def read(self, folder: Path) -> list[Json]:
        path = self.path(folder)
        try:
            lines = list(_lines(path))
        except OSError as error:
            problem = f"Cannot read {path}: {error.strerror}. Name the folder that a run printed."
            raise RecordsError(problem) from None
        if not lines or lines[0].get("format") != FORMAT:
            raise RecordsError(f"{path} is not of format {FORMAT}. Use the version that wrote it.")
        return lines[1:]


def _lines(path: Path) -> Iterator[Json]:
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
            except ValueError:
                line = None
            if not (isinstance(line, dict) and line.keys() >= {"what", "at"}):
                raise RecordsError(f"Line {number} of {path} is damaged. Restore the file.")
            yield line
