"""A copy of some objects that a watch keeps current, and that says so when it is not."""

import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from gryvia.client.api import Api
from gryvia.client.errors import GryviaError, UnavailableError, UnreadableError
from gryvia.schema.kinds import Json, Kind

T = TypeVar("T")

WATCH_SECONDS = 4
"""A watch that ends on time shows that the server is there, and the next has its rights checked."""
SILENCE_SECONDS = 2 * WATCH_SECONDS
RETRY_SECONDS = 1

_log = logging.getLogger("gryvia.console")


@dataclass(frozen=True)
class Source(Generic[T]):
    kind: Kind
    read: Callable[[Json], T]
    """Makes what is kept of an object. One that is unreadable is left out."""
    fields: str | None = None


class Mirror(Generic[T]):
    def __init__(self, api: Api, source: Source[T], namespace: str | None) -> None:
        self.revision = 0
        """Counts the changes, to the objects and to whether they are known."""
        self._api, self._source, self._namespace = api, source, namespace
        self._items: dict[str, T] = {}
        self._trouble: GryviaError | None = None
        self._heard_at = time.monotonic()
        self._listed = 0
        self._answered, self._settled = threading.Event(), threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name=f"mirror-{source.kind.plural}", daemon=True).start()

    def read_so_far(self) -> int | None:
        """Waits for the start of the first listing. None unless more of that is to come."""
        self._answered.wait()
        return None if self._settled.is_set() else self._listed

    def items(self) -> list[T]:
        """Waits for the first listing. Raises what keeps the copy from being current."""
        self._settled.wait()
        items = list(self._items.values())
        if trouble := self._trouble:
            raise type(trouble)(str(trouble))
        if time.monotonic() - self._heard_at > SILENCE_SECONDS:
            raise UnavailableError("the Kubernetes API server has fallen silent")
        return items

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                version: str | None = self._list()
                while version and not self._closed.is_set():
                    version = self._watch(version)
            except GryviaError as error:
                self._fail(error)
            except Exception:
                _log.exception("cannot follow %s", self._source.kind.plural)
                self._fail(GryviaError("the console has a fault. Its log has the details"))
            self._closed.wait(RETRY_SECONDS)
        self._fail(UnavailableError("this was no longer followed"))

    def _list(self) -> str:
        items: dict[str, T] = {}
        for page in self._api.pages(self._source.kind, self._namespace, fields=self._source.fields):
            for raw in page.get("items") or []:
                self._keep(items, raw)
            if page["metadata"].get("continue"):
                self._listed = len(items)
                self._answered.set()
        self._items, self._trouble, self._heard_at = items, None, time.monotonic()
        self._announce()
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str | None:
        """Returns the version to go on from, or None if the server no longer has it."""
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "fieldSelector": self._source.fields,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        path = self._source.kind.path(self._namespace)
        for line in self._api.lines(path, params, quiet_seconds=WATCH_SECONDS):
            change: Json = json.loads(line) if line.endswith(b"\n") else {"type": "ERROR"}
            if change["type"] == "ERROR":
                return None
            raw = change["object"]
            version, self._heard_at = raw["metadata"]["resourceVersion"], time.monotonic()
            if change["type"] == "BOOKMARK":
                continue
            if change["type"] == "DELETED" or not self._keep(self._items, raw):
                self._items.pop(raw["metadata"]["uid"], None)
            self._announce()
        self._heard_at = time.monotonic()
        return version

    def _keep(self, items: dict[str, T], raw: Json) -> bool:
        with suppress(UnreadableError):
            items[raw["metadata"]["uid"]] = self._source.read(raw)
            return True
        return False

    def _fail(self, error: GryviaError) -> None:
        self._trouble, self._items = error, {}
        self._announce()

    def _announce(self) -> None:
        self.revision += 1
        self._settled.set()
        self._answered.set()
