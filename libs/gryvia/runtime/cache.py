"""A list-and-watch cache of one kind, holding a compact form of each object by its uid."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import structlog

from gryvia.runtime.backoff import Backoff
from gryvia.runtime.kube import ApiError, ExpiredError, Kube
from gryvia.runtime.tasks import read_ahead, run_together
from gryvia.schema.kinds import Json, Kind

T = TypeVar("T")
log = structlog.get_logger()

RETRY = Backoff(first=0.1, longest=3.0)
GONE_SECONDS = 30


class Cache(Mapping[str, T], Generic[T]):
    """Follows the API server through dropped connections and expired history.

    `parse` turns a raw object into what is kept. An object that it cannot parse is logged and
    skipped, so that it cannot stall the rest. Listeners are called with the parsed object and
    whether it is gone, and only when something that `parse` keeps has changed.

    It covers the namespaces that are served, unless `places` names others. None stands for all.
    """

    def __init__(
        self,
        kube: Kube,
        kind: Kind,
        parse: Callable[[Json], T],
        *,
        labels: str = "",
        fields: str = "",
        places: Sequence[str | None] = (),
    ) -> None:
        self.synced = asyncio.Event()
        self._places = places or kube.places(kind)
        self._unlisted = set(self._places)
        self._kube = kube
        self._kind = kind
        self._parse = parse
        self._selectors = {"labels": labels, "fields": fields}
        self._items: dict[str, T] = {}
        self._versions: dict[str, int] = {}
        self._uids_in: dict[str | None, set[str]] = {place: set() for place in self._places}
        self._listeners: list[Callable[[T, bool], None]] = []

    def __getitem__(self, uid: str) -> T:
        return self._items[uid]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def listen(self, listener: Callable[[T, bool], None]) -> None:
        self._listeners.append(listener)

    def observe(self, raw: Json) -> None:
        """Take in the answer to one's own write, ahead of the watch."""
        # An unknown uid may have been deleted since, and must not come back.
        if raw["metadata"]["uid"] in self._items:
            self._store(raw)

    async def run(self) -> None:
        await run_together(*map(self._follow, self._places))

    async def _follow(self, place: str | None) -> None:
        version: str | None = None
        failures = 0
        while True:
            try:
                version = version or await self._list(place)
                changes = self._kube.watch(self._kind, version, place, **self._selectors)
                async for change, raw in changes:
                    version, failures = raw["metadata"]["resourceVersion"], 0
                    self._handle(place, change, raw)
            except ExpiredError:
                log.info("watch expired, listing again", kind=self._kind.name)
                version = None
            except (ApiError, ValueError) as error:  # ValueError: a line cut off in transit
                failures += 1
                log.warning("cannot watch", kind=self._kind.name, error=str(error))
                if isinstance(error, ApiError) and await self._kube.went_with_namespace(
                    error, place
                ):
                    self._listed(place, set())  # it must not hold up the other namespaces
                    version = None
                    await asyncio.sleep(GONE_SECONDS)
                await asyncio.sleep(RETRY.after(failures))

    async def _list(self, place: str | None) -> str:
        found: set[str] = set()
        version = ""

        def take(page: Json) -> None:
            nonlocal version
            version = page["metadata"]["resourceVersion"]
            for raw in page["items"]:
                found.add(raw["metadata"]["uid"])
                self._handle(place, "ADDED", raw)

        await read_ahead(self._kube.pages(self._kind, place, **self._selectors), take)
        self._listed(place, found)
        return version

    def _listed(self, place: str | None, found: set[str]) -> None:
        missing, self._uids_in[place] = self._uids_in[place] - found, found
        for uid in missing:
            self._remove(uid)
        self._unlisted.discard(place)
        if not self._unlisted:
            self.synced.set()

    def _handle(self, place: str | None, change: str, raw: Json) -> None:
        if change == "BOOKMARK":
            return
        uid = raw["metadata"]["uid"]
        self._uids_in[place].add(uid)
        self._store(raw, notify=change != "DELETED")
        if change == "DELETED":
            self._uids_in[place].remove(uid)
            self._remove(uid)

    def _store(self, raw: Json, *, notify: bool = True) -> None:
        metadata = raw["metadata"]
        uid, version = metadata["uid"], int(metadata["resourceVersion"])
        if version <= self._versions.get(uid, -1):
            return
        try:
            item = self._parse(raw)
        except Exception:
            log.exception("cannot read object", kind=self._kind.name, name=metadata["name"])
            return
        self._versions[uid] = version
        if uid not in self._items or self._items[uid] != item:
            self._items[uid] = item
            if notify:
                self._notify(item, gone=False)

    def _remove(self, uid: str) -> None:
        self._versions.pop(uid, None)
        if uid in self._items:
            self._notify(self._items.pop(uid), gone=True)

    def _notify(self, item: T, *, gone: bool) -> None:
        for listener in self._listeners:
            try:
                listener(item, gone)
            except Exception:
                log.exception("cache listener failed", kind=self._kind.name)
