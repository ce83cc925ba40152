"""What becomes of volumes when jobs are deleted. It reads raw jobs, so an unreadable one counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from gryvia.client import errors
from gryvia.client.api import Api
from gryvia.client.jobs import JobHandle
from gryvia.schema import names
from gryvia.schema.kinds import AI_JOB, VOLUME_CLAIM, Json


@dataclass
class VolumeFate:
    claim: str
    jobs: list[str]
    """Those of the deleted jobs that use it."""
    heirs: list[str]
    """The jobs that remain and use it. It goes with the last of them."""
    retained: bool
    """Whether it outlives every job."""

    @property
    def is_destroyed(self) -> bool:
        return not (self.heirs or self.retained)


@dataclass(frozen=True)
class _User:
    job: JobHandle
    retains: bool
    is_deleting: bool

    @classmethod
    def of(cls, raw: Json) -> Self:
        retains = raw["spec"].get("storageRetain", False)
        return cls(JobHandle.of(raw), retains, "deletionTimestamp" in raw["metadata"])


def fates(api: Api, deleted: Sequence[JobHandle]) -> list[VolumeFate]:
    namespaces = dict.fromkeys(job.namespace for job in deleted)
    uids = {job.uid for job in deleted}
    return [fate for namespace in namespaces for fate in _fates_in(api, namespace, uids)]


def retain(api: Api, job: JobHandle) -> None:
    patch = {"metadata": {"uid": job.uid}, "spec": {"storageRetain": True}}
    api.patch(AI_JOB, job.namespace, job.name, patch)


def _fates_in(api: Api, namespace: str, deleted: set[str]) -> Iterator[VolumeFate]:
    users: dict[str, list[_User]] = {}
    for raw in api.items(AI_JOB, namespace):
        user = _User.of(raw)
        for claim in {user.job.volume, *_mounted(raw["spec"])}:
            if claim and names.is_data_claim(claim):
                users.setdefault(claim, []).append(user)
    touched = [claim for claim, its in users.items() if any(it.job.uid in deleted for it in its)]
    stored = _stored_claims(api, namespace) if touched else None
    for claim in sorted(touched):
        if fate := _fate(claim, users[claim], deleted, stored):
            yield fate


def _mounted(spec: Json) -> Iterator[str]:
    for pod in (spec, *(role["template"]["spec"] for role in spec.get("roles", []))):
        for volume in pod.get("volumes", []):
            yield volume.get("persistentVolumeClaim", {}).get("claimName", "")


def _fate(
    claim: str, users: list[_User], deleted: set[str], stored: dict[str, Json] | None
) -> VolumeFate | None:
    holders = [user for user in users if user.job.volume == claim]
    retained = any(user.retains for user in holders)
    if any(user.job.colony for user in holders):
        pass  # it is there, where its owners cannot be read
    elif stored and claim in stored:
        owners = stored[claim].get("ownerReferences", [])
        is_owned = any(owner["kind"] == AI_JOB.name for owner in owners)
        if not (is_owned or any(user.job.uid in deleted for user in holders)):
            return None  # such as a data set, which no job's deletion could touch
        retained |= not is_owned
    elif not holders or (stored is not None and all(it.job.phase.is_final for it in holders)):
        return None  # it was never made, and will not be
    return VolumeFate(
        claim,
        jobs=[it.job.name for it in users if it.job.uid in deleted],
        heirs=[it.job.name for it in users if not (it.job.uid in deleted or it.is_deleting)],
        retained=retained,
    )


def _stored_claims(api: Api, namespace: str) -> dict[str, Json] | None:
    """Their metadata by name. Where that may not be read, every claim is taken to be a job's."""
    try:
        items = api.items(VOLUME_CLAIM, namespace, only_metadata=True)
    except errors.ForbiddenError:
        return None
    return {item["metadata"]["name"]: item["metadata"] for item in items}
