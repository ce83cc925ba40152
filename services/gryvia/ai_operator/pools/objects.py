"""Makes Kubernetes match each job's stored record, and reads what the autoscaler has answered.

Whatever belongs to no open record is deleted, so nothing outlives a crash or a job's end.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import structlog

from gryvia.ai_operator.pools import asks, manifests
from gryvia.ai_operator.pools.answers import Answer, of_placeholders, of_refusal, of_silence
from gryvia.ai_operator.pools.manifests import REQUEST_LABEL
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ApiError, ConflictError, InvalidError, Kube, NotFoundError
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.tasks import run_together
from gryvia.schema.kinds import BATCH_JOB, POD_TEMPLATE, Json, Kind
from gryvia.schema.pod import Pod
from gryvia.schema.pools import POOL_LABEL, Pool
from gryvia.schema.provisioning import CRD_MISSING, PROVISIONING_REQUEST, Provisioning
from gryvia.schema.summary import JobSummary

T = TypeVar("T")
log = structlog.get_logger()

PROBE_SECONDS = 5
Owner = tuple[str, str]
"""A job's namespace and uid."""


class _Made(NamedTuple):
    kind: Kind
    owner: Owner
    name: str
    uid: str
    request: str
    answer: Answer | None

    @classmethod
    def parse(cls, kind: Kind, raw: Json) -> "_Made":
        metadata = raw["metadata"]
        job = next((owner["uid"] for owner in metadata.get("ownerReferences", [])), "")
        request = metadata["labels"].get(REQUEST_LABEL, "")
        answer = Answer.of_request(raw) if kind is PROVISIONING_REQUEST else None
        owner = metadata["namespace"], job
        return cls(kind, owner, metadata["name"], metadata["uid"], request, answer)


class Objects:
    """`on_answer` is told the namespace and the name of a record that there may be news of."""

    def __init__(
        self,
        kube: Kube,
        jobs: Cache[Stored],
        pods: Cache[Pod],
        settings: OperatorSettings,
        on_answer: Callable[[str, str], None],
    ) -> None:
        self._kube, self._jobs, self._settings, self._on_answer = kube, jobs, settings, on_answer
        self._pools = {pool.name: pool for pool in settings.pools}
        self._queue = WorkQueue("pools", self._reconcile, workers=4)
        self._made: dict[Owner, dict[str, _Made]] = defaultdict(dict)
        self._placeholders: dict[tuple[str, str], dict[str, Pod]] = defaultdict(dict)
        self._refusals: dict[Owner, tuple[str, str]] = {}
        """The record's name, and why its objects cannot be made."""
        uses_requests = any(not pool.placeholders for pool in settings.pools)
        watched = [BATCH_JOB, *([POD_TEMPLATE, PROVISIONING_REQUEST] if uses_requests else [])]
        self._caches = {
            kind: Cache(kube, kind, partial(_Made.parse, kind), labels=POOL_LABEL)
            for kind in watched
        }
        for cache in self._caches.values():
            cache.listen(self._on_object)
        pods.listen(self._on_pod)

    async def run(self) -> None:
        await run_together(self._queue.run(), *map(self._watch, self._caches))

    def revisit(self, job: JobSummary) -> None:
        self._queue.add((job.namespace, job.uid))

    def answer(self, job: JobSummary, record: Provisioning) -> Answer | None:
        """None while nothing is known."""
        owner, pool = (job.namespace, job.uid), self._pools.get(record.pool or "")
        refused, cause = self._refusals.get(owner, (None, ""))
        if refused == record.name:
            return of_refusal(record, cause)
        if not pool:
            return None
        if pool.placeholders:
            pods = self._placeholders.get((job.namespace, record.name), {})
            return of_placeholders(record, pods.values(), len(job.demand.ranks))
        for made in self._made.get(owner, {}).values():
            if made.answer and made.request == record.name:
                return made.answer
        return of_silence(record) if self._caches[PROVISIONING_REQUEST].synced.is_set() else None

    async def _watch(self, kind: Kind) -> None:
        if kind is PROVISIONING_REQUEST and not await self._is_served():
            log.error("no pool can be asked for nodes", cause=CRD_MISSING)
            while not await self._is_served():  # noqa: ASYNC110 - the operator may watch no CRDs
                await asyncio.sleep(PROBE_SECONDS)
        await self._caches[kind].run()

    async def _is_served(self) -> bool:
        place = self._kube.places(PROVISIONING_REQUEST)[0]
        try:
            await self._kube.items(PROVISIONING_REQUEST, place, labels=POOL_LABEL)
        except ApiError as error:  # the cache bears with any other
            return not isinstance(error, NotFoundError)
        return True

    def _on_object(self, made: _Made, gone: bool) -> None:
        _file(self._made, made.owner, made.uid, None if gone else made)
        self._queue.add(made.owner)
        self._on_answer(made.owner[0], made.request)

    def _on_pod(self, pod: Pod, gone: bool) -> None:
        if pod.is_placeholder:
            key = pod.namespace, pod.labels.get(REQUEST_LABEL, "")
            is_live = not (gone or pod.terminating or pod.is_finished)
            _file(self._placeholders, key, pod.uid, pod if is_live else None)
            self._on_answer(*key)

    async def _reconcile(self, owner: Owner) -> None:
        namespace, uid = owner
        stored = self._jobs.get(uid)
        record = (
            asks.open_record(stored.job) if stored and stored.job.namespace == namespace else None
        )
        there = set()
        for made in list(self._made.get(owner, {}).values()):
            if record and made.request == record.name:
                there.add((made.kind, made.name))
            else:
                await self._kube.delete(made.kind, namespace, made.name, uid=made.uid)
        if not (stored and record and (pool := self._pools.get(record.pool or ""))):
            self._refusals.pop(owner, None)
        elif stored.summary.is_waiting and (pool.placeholders or record.state not in asks.PROVIDED):
            await self._create(stored.summary, record, pool, there)

    async def _create(
        self, job: JobSummary, record: Provisioning, pool: Pool, there: set[tuple[Kind, str]]
    ) -> None:
        for kind, wanted in manifests.asking(job, record, pool, self._settings):
            if (kind, wanted["metadata"]["name"]) in there:
                continue
            try:
                with suppress(ConflictError):
                    await self._kube.create(kind, wanted)
            except ApiError as error:
                if not (cause := _lasting_cause(kind, error)):
                    raise
                self._refusals[job.namespace, job.uid] = record.name, cause
                self._on_answer(job.namespace, record.name)
                return


def _lasting_cause(kind: Kind, error: ApiError) -> str | None:
    if isinstance(error, NotFoundError) and kind is PROVISIONING_REQUEST:
        return CRD_MISSING
    if isinstance(error, InvalidError) or error.status == HTTPStatus.FORBIDDEN:
        return f"Kubernetes refuses the {kind.name}: {error.message}"
    return None


def _file(
    groups: dict[tuple[str, str], dict[str, T]], key: tuple[str, str], uid: str, item: T | None
) -> None:
    """Put the item in its group or, given none, take it out. No empty group stays."""
    if item is not None:
        groups[key][uid] = item
        return
    groups[key].pop(uid, None)
    if not groups[key]:
        del groups[key]
