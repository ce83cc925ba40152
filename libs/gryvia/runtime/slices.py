"""Writes one service's slice of a job's status, and then announces it."""

from typing import Generic, TypeVar

from gryvia.runtime.bus import Bus
from gryvia.runtime.kube import ConflictError, Kube, NotFoundError
from gryvia.runtime.outbox import Outbox
from gryvia.schema.compact import compact
from gryvia.schema.events import JobRef, SliceName
from gryvia.schema.history import Entry, Slice
from gryvia.schema.job_status import JobStatus
from gryvia.schema.kinds import AI_JOB, Json

S = TypeVar("S", bound=Slice)
TRIES = 5


async def apply_status(kube: Kube, job: JobRef, status: Json, version: str) -> Json:
    """Apply the caller's fields to this version of the job, and to no other.

    On a custom resource's status the API server ignores the uid. Only the version keeps a write
    off a later job of the same name.
    """
    body = AI_JOB.manifest(job._asdict() | {"resourceVersion": version}, status=status)
    return await kube.apply(AI_JOB, body, subresource="status")


class JobGoneError(Exception):
    pass


class Slices(Generic[S]):
    """Only this service writes its slice, so what it last stored is what there is."""

    def __init__(self, kube: Kube, bus: Bus, name: SliceName, model: type[S]) -> None:
        self._kube = kube
        self._name = name
        self._model = model
        self._stored: dict[str, S] = {}
        self._versions: dict[str, str] = {}
        self.outbox = Outbox(bus, name)

    def get(self, uid: str) -> S | None:
        return self._stored.get(uid)

    def history(self, uid: str) -> list[Entry]:
        return self._stored[uid].history if uid in self._stored else []

    def adopt(self, job: JobRef, raw: Json) -> bool:
        """Take the slice from a job that was read, and say whether it was news."""
        if not (stored := raw.get("status", {}).get(self._name)):
            return False
        state, known = self._model.model_validate(stored), self.get(job.uid)
        if known and known.revision >= state.revision:
            return False
        self._keep(job, state)
        return True

    def forget(self, uid: str) -> None:
        self._stored.pop(uid, None)
        self._versions.pop(uid, None)
        self.outbox.forget(uid)

    async def write(self, job: JobRef, state: S, version: str) -> None:
        """Store the slice, and publish its new entries afterwards.

        `version` is the latest that the caller has heard of. It usually saves a read.
        """
        version = max(version, self._versions.get(job.uid, version), key=int)
        for _ in range(TRIES):
            try:
                raw = await apply_status(self._kube, job, {self._name: state.to_json()}, version)
            except (NotFoundError, ConflictError):
                raw = await self._read(job)
                if self.adopt(job, raw):
                    raise ConflictError(409, "a write that got no answer was stored") from None
                version = raw["metadata"]["resourceVersion"]
            else:
                self._versions[job.uid] = raw["metadata"]["resourceVersion"]
                self._keep(job, state)
                return
        raise ConflictError(409, "the job keeps changing")

    async def run(self) -> None:
        await self.outbox.run()

    def _keep(self, job: JobRef, state: S) -> None:
        self._stored[job.uid] = compact(state)
        self.outbox.offer(job, state.history, state)

    async def _read(self, job: JobRef) -> Json:
        try:
            raw = await self._kube.get(AI_JOB, job.namespace, job.name)
        except NotFoundError:
            raise JobGoneError(job.uid) from None
        if raw["metadata"]["uid"] != job.uid or _is_deleted(raw):
            raise JobGoneError(job.uid)
        return raw


def _is_deleted(raw: Json) -> bool:
    """Its `deleted` event has the slices as they are now, and would lack a later entry."""
    is_deleting = "deletionTimestamp" in raw["metadata"]
    return is_deleting and not JobStatus.model_validate(raw.get("status", {})).holds_on
