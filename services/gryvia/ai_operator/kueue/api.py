"""Follows Kueue's objects in the version that the cluster serves, which may change or be none."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import structlog

from gryvia.ai_operator.kueue.sights import Workload, owner_of
from gryvia.runtime.cache import Cache
from gryvia.runtime.cache_group import CacheGroup
from gryvia.runtime.kube import REQUEST_SECONDS, ApiError, ConflictError, Kube, NotFoundError
from gryvia.runtime.tasks import run_together
from gryvia.schema import kueue, names
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.kueue import KueueKinds
from gryvia.schema.provisioning import PROVISIONING_REQUEST, Provisioning

log = structlog.get_logger()

LOOK_SECONDS = 3
READ_SECONDS = 5
ABSENT = (
    f"this cluster does not serve Kueue's API ({kueue.GROUP}/{' or '.join(kueue.VERSIONS)})."
    " Install Kueue, or leave out the queue"
)
UNREADABLE = "the ai-operator cannot read Kueue's objects. Its log says why"


class _Offer(NamedTuple):
    """What the API server serves."""

    kinds: KueueKinds | None
    has_requests: bool


class View(CacheGroup):
    """`on_change` gets the uid of a Job that is concerned, or None if any may be."""

    def __init__(
        self,
        kube: Kube,
        kinds: KueueKinds,
        has_requests: bool,
        on_change: Callable[[str | None], None],
    ) -> None:
        self._kube, self._kinds, self._on_change = kube, kinds, on_change
        self._workloads = Cache(kube, kinds.workload, Workload.parse)
        self._queues = Cache(kube, kinds.local_queue, _place)
        self._classes = Cache(kube, kinds.priority_class, _place)
        self._flavors = Cache(kube, kinds.flavor, _node_labels)
        requests = Cache(kube, PROVISIONING_REQUEST, _request)
        self._by_job: dict[str | None, Workload] = {}
        self._by_workload: dict[str | None, dict[str, Provisioning]] = defaultdict(dict)
        self._workloads.listen(self._on_workload)
        requests.listen(self._on_request)
        setup: list[Cache[Any]] = [self._queues, self._classes, self._flavors]
        for cache in setup:
            cache.listen(lambda _item, _gone: on_change(None))
        super().__init__(self._workloads, *setup, *[requests] * has_requests)

    def workload_of(self, job: str) -> Workload | None:
        return self._by_job.get(job)

    def request_of(self, workload: Workload) -> Provisioning | None:
        """The latest that an admission check has made."""
        requests = self._by_workload.get(workload.uid, {}).values()
        return max(requests, key=lambda it: (it.requested_at, it.name), default=None)

    def queues_in(self, namespace: str) -> list[str]:
        return sorted(name for place, name in self._queues.values() if place == namespace)

    def has_class(self, name: str) -> bool:
        return (None, name) in self._classes.values()

    @property
    def flavors(self) -> Iterable[dict[str, str]]:
        """The node labels of each."""
        return self._flavors.values()

    async def ensure_class(self, name: str, value: int) -> None:
        if not self.has_class(name):
            kind, metadata = (
                self._kinds.priority_class,
                {"name": name, "labels": names.PRODUCT_LABELS},
            )
            about = f"For Gryvia's jobs with spec.priority {value}."
            with suppress(ConflictError):
                await self._kube.create(
                    kind, kind.manifest(metadata, value=value, description=about)
                )

    async def reread(self, namespace: str, job: str) -> None:
        if not (workload := self.workload_of(job)):
            return
        with suppress(ApiError):  # it only gives an eviction its reason
            self._workloads.observe(
                await self._kube.get(self._kinds.workload, namespace, workload.name)
            )

    def _on_workload(self, workload: Workload, gone: bool) -> None:
        if not workload.owner:
            return
        if not gone:
            self._by_job[workload.owner] = workload
        elif (known := self._by_job.get(workload.owner)) and known.uid == workload.uid:
            del self._by_job[workload.owner]
        self._on_change(workload.owner)

    def _on_request(self, request: tuple[str | None, Provisioning], gone: bool) -> None:
        owner, asked = request
        self._by_workload[owner][asked.name] = asked
        if gone:
            del self._by_workload[owner][asked.name]
        if not self._by_workload[owner]:
            del self._by_workload[owner]
        if (workload := self._workloads.get(owner or "")) and workload.owner:
            self._on_change(workload.owner)


class KueueApi:
    def __init__(self, kube: Kube, on_change: Callable[[str | None], None]) -> None:
        self.view: View | None = None
        self.problem = UNREADABLE
        """Why there is no view."""
        self.has_looked = asyncio.Event()
        self._kube, self._on_change = kube, on_change
        self._offer: _Offer | None = None

    async def run(self) -> None:
        while True:
            await run_together(self._follow(), self._until_offer_changes(), until_first_ends=True)

    async def _follow(self) -> None:
        if self._offer and self._offer.kinds:
            view = View(self._kube, self._offer.kinds, self._offer.has_requests, self._on_change)
            await run_together(view.run(), self._show_when_whole(view))
        elif self._offer:
            self._show(None, ABSENT)
        await asyncio.Event().wait()

    async def _show_when_whole(self, view: View) -> None:
        try:
            await asyncio.wait_for(view.synced(), READ_SECONDS)
        except TimeoutError:
            self._show(None)
            await view.synced()
        self._show(view)

    def _show(self, view: View | None, problem: str = UNREADABLE) -> None:
        self.view, self.problem = view, problem
        self.has_looked.set()
        self._on_change(None)

    async def _until_offer_changes(self) -> None:
        while True:
            try:
                offer = await self._discover()
            except ApiError as error:
                log.warning("cannot tell whether Kueue is installed", error=str(error))
                self.has_looked.set()
            else:
                if offer != self._offer:
                    self._offer = offer
                    return
            await asyncio.sleep(LOOK_SECONDS)

    async def _discover(self) -> _Offer:
        for kinds in map(KueueKinds.at, kueue.VERSIONS):
            if await self._serves(*kinds):
                return _Offer(kinds, await self._serves(PROVISIONING_REQUEST))
        return _Offer(None, has_requests=False)

    async def _serves(self, *kinds: Kind) -> bool:
        try:
            listing = await self._kube.read(f"/apis/{kinds[0].api_version}", {}, REQUEST_SECONDS)
        except NotFoundError:
            return False
        return kueue.are_served(kinds, json.loads(listing))


def _place(raw: Json) -> tuple[str | None, str]:
    return raw["metadata"].get("namespace"), raw["metadata"]["name"]


def _node_labels(raw: Json) -> dict[str, str]:
    return dict(raw.get("spec", {}).get("nodeLabels", {}))


def _request(raw: Json) -> tuple[str | None, Provisioning]:
    return owner_of(raw, "Workload"), Provisioning.of_request(raw)
