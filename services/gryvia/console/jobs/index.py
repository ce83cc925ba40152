"""Stored jobs, kept so that many are quick to search. Only those that are shown get parsed."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from gryvia.client import jobs
from gryvia.client.errors import UnreadableError
from gryvia.console.mirror import Source
from gryvia.schema import gpu_types, names
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import AI_JOB, Json

PAGE_SIZE = 50
STATES = ("Running", "Waiting", "Suspended", "Succeeded", "Failed", "Cancelled")
"""The phases, as people look for them."""
_STATE_OF = {state: state for state in STATES} | {Phase.REJECTED: "Failed"}


@dataclass(frozen=True, slots=True)
class Entry:
    namespace: str
    name: str
    uid: str
    created: str
    state: str
    gpu_types: tuple[str, ...]
    submitter: str | None
    has_room_kept: bool
    text: str
    """What a search looks in."""
    stored: bytes
    """As JSON, which takes a tenth of the memory."""

    @classmethod
    def of(cls, raw: Json) -> Self:
        metadata, spec, status = raw["metadata"], raw.get("spec", {}), raw.get("status") or {}
        submitter = metadata.get("annotations", {}).get(names.SUBMITTER_ANNOTATION)
        latest = (status.get("attempts") or [{}])[-1]
        types = [latest.get("gpuType") or spec.get("gpuType")]
        types = types if any(types) else spec.get("gpuTypes", [])
        searched = (
            *(metadata["name"], metadata["namespace"], submitter, latest.get("team")),
            *(spec.get(field) for field in ("image", "model", "type")),
            *(status.get(field) for field in ("phase", "message")),
            *(f"{key}={value}" for key, value in metadata.get("labels", {}).items()),
            *types,
            *status.get("nodesAllocated", ()),
        )
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            created=metadata["creationTimestamp"],
            state=_STATE_OF.get(status.get("phase", ""), "Waiting"),
            gpu_types=tuple(gpu_types.canonical(it) for it in types if not gpu_types.is_any(it)),
            submitter=submitter,
            has_room_kept=bool(status.get("hold") or status.get("reservation")),
            text=f" {' '.join(filter(None, searched))} ".casefold(),
            stored=json.dumps(raw | {"metadata": metadata | {"managedFields": None}}).encode(),
        )

    def job(self) -> AIJob | None:
        """None if it does not fit this version's schema. Its own page says why."""
        try:
            return jobs.parse(AIJob, json.loads(self.stored))
        except UnreadableError:
            return None


JOBS = Source(AI_JOB, Entry.of)


class Search(NamedTuple):
    text: str = ""
    """Each word has to occur. One in quotes, or with `=`, has to be a whole name or label."""
    state: str = ""
    gpu_type: str = ""
    submitter: str = ""
    page: int = 1


class Found(NamedTuple):
    entries: list[Entry]
    """One page, newest first."""
    page: int
    pages: int
    total: int
    by_state: Counter[str]
    """What the search finds in each state, whichever one it asks for."""

    @property
    def first(self) -> int:
        return (self.page - 1) * PAGE_SIZE + 1


def find(entries: Iterable[Entry], search: Search) -> Found:
    found = list(entries)
    for word in set(search.text.casefold().split()):
        is_whole = (word.startswith('"') and word.endswith('"')) or "=" in word.strip("=")
        part = word.strip('"')
        part = f" {part} " if is_whole else part
        found = [it for it in found if part in it.text]
    if search.gpu_type:
        found = [it for it in found if search.gpu_type in it.gpu_types]
    if search.submitter:
        found = [it for it in found if it.submitter == search.submitter]
    by_state = Counter(it.state for it in found)
    if search.state:
        found = [it for it in found if it.state == search.state]
    found.sort(key=lambda it: (it.created, it.name, it.namespace), reverse=True)
    pages = max(-(-len(found) // PAGE_SIZE), 1)
    page = min(max(search.page, 1), pages)
    return Found(found[(page - 1) * PAGE_SIZE :][:PAGE_SIZE], page, pages, len(found), by_state)
