"""A handed-over Job and Kueue's own objects, reduced to what is read from them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from gryvia.schema import kueue, names
from gryvia.schema.kinds import Json

DIGEST_LABEL = "gryvia.io/hand-over"
"""Marks a Job as handed over. Its value stands for all that the Job was made from."""
_ENDS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


@dataclass(frozen=True, slots=True)
class HandedJob:
    namespace: str
    name: str
    uid: str
    job_uid: str
    generation: int
    digest: str
    attempt: int
    """The latest that it has served, or 0."""
    priority_class: str | None
    suspended: bool
    is_over: bool
    is_used: bool
    """Whether it counts a pod as done or failed, and so would not start the whole gang again."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        metadata, status = raw["metadata"], raw.get("status", {})
        labels, conditions = metadata["labels"], _conditions(status)
        counts = (status.get("succeeded"), status.get("failed"))
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            job_uid=labels[names.JOB_UID_LABEL],
            generation=metadata["generation"],
            digest=labels[DIGEST_LABEL],
            attempt=int(labels[names.ATTEMPT_LABEL]),
            priority_class=labels.get(kueue.PRIORITY_CLASS_LABEL),
            suspended=raw["spec"].get("suspend", False),
            is_over=any(conditions[it].holds for it in _ENDS if it in conditions),
            is_used=any((*counts, *status.get("uncountedTerminatedPods", {}).values())),
        )

    @property
    def admission(self) -> str:
        """Suspending and resuming each raise the generation, so no eviction can pass unseen."""
        return f"{self.uid}/{self.generation}"


class Condition(NamedTuple):
    holds: bool
    reason: str
    message: str
    since: datetime


class Check(NamedTuple):
    """An admission check that has not passed."""

    name: str
    message: str


@dataclass(frozen=True, slots=True)
class Workload:
    """The fields that are read here are the same in v1beta1 and v1beta2."""

    name: str
    uid: str
    owner: str | None
    """Its Job's uid."""
    is_active: bool
    cluster_queue: str | None
    conditions: dict[str, Condition]
    checks: tuple[Check, ...]

    @classmethod
    def parse(cls, raw: Json) -> Self:
        status = raw.get("status") or {}
        checks = status.get("admissionChecks") or ()
        return cls(
            name=raw["metadata"]["name"],
            uid=raw["metadata"]["uid"],
            owner=owner_of(raw, "Job"),
            is_active=raw["spec"].get("active", True),
            cluster_queue=(status.get("admission") or {}).get("clusterQueue"),
            conditions=_conditions(status),
            checks=tuple(
                Check(it["name"], it["message"]) for it in checks if it["state"] != "Ready"
            ),
        )

    def holding(self, name: str) -> Condition | None:
        condition = self.conditions.get(name)
        return condition if condition and condition.holds else None

    @property
    def is_admitted(self) -> bool:
        return bool(self.holding("Admitted")) and not self.holding("Evicted")


def owner_of(raw: Json, kind: str) -> str | None:
    owners = raw["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner["kind"] == kind), None)


def _conditions(status: Json) -> dict[str, Condition]:
    return {
        it["type"]: Condition(
            holds=it["status"] == "True",
            reason=it.get("reason", ""),
            message=it.get("message", ""),
            since=datetime.fromisoformat(it["lastTransitionTime"]),
        )
        for it in status.get("conditions") or ()
    }
