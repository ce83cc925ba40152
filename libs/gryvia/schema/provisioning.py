"""What was asked of the cloud for a job, when, and how it stands."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Self

from gryvia.schema import gpu_types
from gryvia.schema.base import Record, Timestamp
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.words import clipped, count

PROVISIONING_REQUEST = Kind(
    "autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests"
)
CONSUME_ANNOTATION = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_ANNOTATION = "autoscaling.x-k8s.io/provisioning-class-name"
CRD_MISSING = (
    "the cluster has no ProvisioningRequest CRD (autoscaling.x-k8s.io/v1); an administrator must"
    " install it with the autoscaler, or give the pool `placeholders: true`"
)
POOL_EXHAUSTED = "ResourcePoolExhausted"
_LONGEST_REMARK = 200


class Supply(StrEnum):
    """How a request for nodes stands."""

    REQUESTED = "Requested"  # no autoscaler has taken it up
    WAITING = "Waiting"
    PROVISIONED = "Provisioned"
    EXPIRED = "Expired"  # the nodes came, and are no longer kept for the job
    REVOKED = "Revoked"  # the nodes are being taken back
    FAILED = "Failed"


# The first of these that is true decides.
_CONDITIONS = {
    "CapacityRevoked": Supply.REVOKED,
    "Failed": Supply.FAILED,
    "BookingExpired": Supply.EXPIRED,
    "Provisioned": Supply.PROVISIONED,
    "Accepted": Supply.WAITING,
}


class Provisioning(Record):
    """Nodes that were asked of an autoscaler, for the whole gang at once."""

    name: str
    """Of the ProvisioningRequest, or what the placeholder pods' names begin with."""
    pool: str | None = None
    nodes: int
    """How many. Where Kueue asked, one for each pod."""
    gpu_type: str | None = None
    requested_at: Timestamp
    state: Supply = Supply.REQUESTED
    since: Timestamp | None = None
    """When it came into this state, by the autoscaler's word."""
    reason: str | None = None
    """The autoscaler's, such as `ResourcePoolExhausted`."""
    message: str | None = None
    zone: str | None = None
    failures: int | None = None
    """How many requests in a row have come to nothing."""
    retry_at: Timestamp | None = None
    """When the next is made, if this one came to nothing."""

    @classmethod
    def of_request(cls, raw: Json, gpu_type: str | None = None) -> Self:
        """Read a ProvisioningRequest. `gpu_type` is for one that does not name its own."""
        status = raw.get("status") or {}
        details = details_of(raw)
        state, condition = _standing(status.get("conditions") or [])
        accelerator = details.get("acceleratortype")
        return cls(
            name=raw["metadata"]["name"],
            pool=details.get("nodepoolname"),
            nodes=sum(pod_set["count"] for pod_set in raw["spec"]["podSets"]),
            gpu_type=gpu_types.canonical(accelerator) if accelerator else gpu_type,
            requested_at=raw["metadata"]["creationTimestamp"],
            state=state,
            since=condition.get("lastTransitionTime"),
            reason=condition.get("reason", "")[:_LONGEST_REMARK] or None,
            message=clipped(condition.get("message", ""))[:_LONGEST_REMARK] or None,
            zone=details.get("selectedzone"),
        )

    def words(self, now: datetime | None = None) -> str:
        """As in `2 × A100-80G requested from the cloud 23 h ago; pool exhausted in us-central1-a`.

        Without `now` it tells no age, and so stays true in a status.
        """
        what = f"{self.nodes} × {self.gpu_type}" if self.gpu_type else count(self.nodes, "node")
        when = f" {_span((now - self.requested_at).total_seconds())} ago" if now else ""
        return f"{what} requested from the cloud{when}; {self._news()}{self._next(now)}"

    def _news(self) -> str:
        where = f" in {self.zone}" if self.zone else ""
        remark = self.message or self.reason
        remark = f" ({remark.rstrip('.')})" if remark else ""
        if self.state is Supply.WAITING and self.reason == POOL_EXHAUSTED:
            return f"pool exhausted{where}"
        return {
            Supply.REQUESTED: "no autoscaler has taken that up yet",
            Supply.WAITING: f"not there yet{where}{remark}",
            Supply.PROVISIONED: f"provided{where}",
            Supply.EXPIRED: f"provided{where}, and the booking has expired",
            Supply.REVOKED: f"the cloud takes them back{remark}",
            Supply.FAILED: f"that failed{where}{remark}",
        }[self.state]

    def _next(self, now: datetime | None) -> str:
        if not self.retry_at:
            return ""
        if now:
            return f"; asking again in {_span((self.retry_at - now).total_seconds())}"
        return f"; asking again at {self.retry_at:%Y-%m-%d %H:%M:%S} UTC"


def _standing(conditions: list[Json]) -> tuple[Supply, Json]:
    """The state, and the condition that explains it."""
    by_type = {condition["type"]: condition for condition in conditions}
    holding = (name for name in _CONDITIONS if by_type.get(name, {}).get("status") == "True")
    decisive = next(holding, None)
    if decisive in (None, "Accepted") and "Provisioned" in by_type:
        return Supply.WAITING, by_type["Provisioned"]
    return (_CONDITIONS[decisive], by_type[decisive]) if decisive else (Supply.REQUESTED, {})


def details_of(raw: Json) -> dict[str, str]:
    """By keys of small letters only: they are each cloud's own, and spelt in several ways."""
    details = (raw.get("status") or {}).get("provisioningClassDetails") or {}
    return {
        re.sub(r"[^a-z]", "", key.lower()): value[:_LONGEST_REMARK]
        for key, value in details.items()
    }


def _span(seconds: float) -> str:
    for unit, length, least in (("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
