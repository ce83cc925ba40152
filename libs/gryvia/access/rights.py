"""What each service and each kind of user may do in Kubernetes: the one source of the roles."""

from dataclasses import dataclass
from enum import StrEnum

from gryvia.access.credentials import TEAM_SECRET
from gryvia.schema import kinds
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.names import COST_HISTORY, SUBSCRIPTIONS, Service


class Scope(StrEnum):
    CLUSTER = "cluster"
    SERVED = "served"
    """In each namespace that is served."""
    SYSTEM = "system"
    """In the namespace that Gryvia is installed in."""
    NODE_LEASES = "node-leases"
    """In the namespace of the nodes' heartbeats."""


@dataclass(frozen=True)
class Right:
    scope: Scope
    kind: Kind
    verbs: tuple[str, ...]
    subresource: str | None = None
    name: str | None = None
    """The one object that it is limited to."""

    @property
    def resource(self) -> str:
        return "/".join(filter(None, [self.kind.plural, self.subresource]))

    def to_rule(self) -> Json:
        rule = {"apiGroups": [self.kind.group], "resources": [self.resource]}
        return rule | ({"resourceNames": [self.name]} if self.name else {}) | {"verbs": self.verbs}


def _cluster(kind: Kind, verbs: str, subresource: str | None = None) -> Right:
    return Right(Scope.CLUSTER, kind, tuple(verbs.split()), subresource)


def where_served(kind: Kind, verbs: str, subresource: str | None = None) -> Right:
    return Right(Scope.SERVED, kind, tuple(verbs.split()), subresource)


_HEARTBEATS = Right(Scope.NODE_LEASES, kinds.LEASE, ("list", "watch"))
_FAIR_SHARE = (
    _cluster(kinds.GPU_SKU, "list watch"),
    where_served(kinds.USAGE_RECORD, "list"),
    Right(Scope.SYSTEM, kinds.USAGE_RECORD, ("list",)),
)
_INVENTORY = (
    *_FAIR_SHARE,
    _cluster(kinds.NODE, "list watch"),
    _HEARTBEATS,
    _cluster(kinds.POD, "list watch"),  # every pod takes room on its node, whoever made it
    _cluster(kinds.QUOTA, "list watch"),
    _cluster(kinds.STORAGE_CLASS, "list watch"),
    _cluster(kinds.VOLUME, "list watch"),
    where_served(kinds.VOLUME_CLAIM, "list watch"),
)

_KEEP_RECORDS = "get list watch create update delete"

_OWN_RIGHTS = {
    Service.AI_OPERATOR: (
        *_INVENTORY,
        _cluster(kinds.NODE, "get patch"),  # to label it, and to note the jobs that fail on it
        _cluster(kinds.GPU_NODE, "list watch"),
        _cluster(kinds.GPU_NODE, "patch", "status"),
        where_served(kinds.AI_JOB, "watch create patch delete"),
        where_served(kinds.CHECKPOINT_GUARD, "list watch"),
        _cluster(kinds.TEMPLATE, "list watch"),
        _cluster(kinds.TEMPLATE, "patch", "status"),
        where_served(kinds.BATCH_JOB, "get list watch create patch delete"),
        where_served(kinds.STATEFUL_SET, "get list watch create patch delete"),
        where_served(kinds.POD, "get patch delete"),
        where_served(kinds.POD, "get", "log"),
        where_served(kinds.SERVICE, "get create patch delete"),
        where_served(kinds.VOLUME_CLAIM, "get create patch delete"),
        where_served(kinds.CONFIG_MAP, "get create patch delete"),
        where_served(kinds.EVENT, "list create"),
        Right(Scope.SYSTEM, kinds.CONFIG_MAP, ("get", "create", "patch"), name=SUBSCRIPTIONS),
    ),
    Service.QUOTA_OPERATOR: (
        _cluster(kinds.QUOTA, "list watch"),
        _cluster(kinds.QUOTA, "patch", "status"),
        _cluster(kinds.BUDGET, "list watch"),
        _cluster(kinds.BUDGET, "patch", "status"),
        _cluster(kinds.NODE, "list watch"),
        _cluster(kinds.POD, "list watch"),  # a team's GPU pods count against it, whoever made them
        _cluster(kinds.GPU_SKU, "list watch"),
        where_served(kinds.USAGE_RECORD, "list watch"),
        Right(Scope.SYSTEM, kinds.USAGE_RECORD, ("list", "watch")),
    ),
    Service.PRIORITY_CONTROLLER: (
        *_INVENTORY,
        _cluster(kinds.BUDGET, "list watch"),  # a dry run says whether one would hold the job
    ),
    Service.CHECKPOINT_GUARD: (
        where_served(kinds.CHECKPOINT_GUARD, "list watch"),
        _HEARTBEATS,
        _cluster(kinds.TOKEN_REVIEW, "create"),
        where_served(kinds.POD, "get"),  # the attempt that a token's pod belongs to
    ),
    Service.COST_METER: (
        _cluster(kinds.GPU_SKU, "list watch"),
        _cluster(kinds.NODE, "list watch"),
        _cluster(kinds.POD, "list watch"),  # anyone's GPU pod is spend
        _cluster(kinds.QUOTA, "list watch"),
        _cluster(kinds.USAGE_BACKUP, "get list create update delete"),
        where_served(kinds.USAGE_RECORD, _KEEP_RECORDS),
        Right(Scope.SYSTEM, kinds.USAGE_RECORD, tuple(_KEEP_RECORDS.split())),
        Right(Scope.SYSTEM, kinds.CONFIG_MAP, ("get", "create", "patch"), name=COST_HISTORY),
    ),
}

SERVICE_RIGHTS = {
    service: (
        Right(Scope.SYSTEM, kinds.LEASE, ("create",)),  # which cannot be limited by name
        Right(Scope.SYSTEM, kinds.LEASE, ("get", "update"), name=str(service)),
        _cluster(kinds.NAMESPACE, "get"),  # to tell a deleted namespace from a missing right
        where_served(kinds.AI_JOB, "get list"),
        where_served(kinds.AI_JOB, "patch", "status"),
        *own,
    )
    for service, own in _OWN_RIGHTS.items()
}

KEEPER_RIGHTS = (Right(Scope.SYSTEM, kinds.SECRET, ("list", "watch")),)

VIEWER_RIGHTS = (
    where_served(kinds.AI_JOB, "get list watch"),
    where_served(kinds.CHECKPOINT_GUARD, "get list watch"),
    where_served(kinds.USAGE_RECORD, "get list watch"),
    where_served(kinds.POD, "get list watch"),
    where_served(kinds.POD, "get", "log"),
    where_served(kinds.CONFIG_MAP, "get"),  # the logs of earlier attempts
    where_served(kinds.EVENT, "list watch"),
    where_served(kinds.VOLUME_CLAIM, "get list"),  # to tell which volume a deletion would destroy
)

USER_RIGHTS = (
    *VIEWER_RIGHTS,
    where_served(kinds.AI_JOB, "create update patch delete deletecollection"),
    where_served(kinds.CHECKPOINT_GUARD, "create update patch delete"),
    # A WebSocket is opened with `get`. Newer API servers ask for `create` as well.
    where_served(kinds.POD, "get create", "exec"),
    where_served(kinds.POD, "get create", "portforward"),
    Right(Scope.SERVED, kinds.SECRET, ("get",), name=TEAM_SECRET),
    # A job's companions. Kubernetes deletes them with it, so nobody needs to change or read one.
    where_served(kinds.SECRET, "create"),
    where_served(kinds.CONFIG_MAP, "create"),
)

# Without pods, which would show every namespace's commands and variables.
CLUSTER_VIEWER_RIGHTS = (
    _cluster(kinds.NODE, "get list watch"),
    _cluster(kinds.QUOTA, "get list watch"),
    _cluster(kinds.BUDGET, "get list watch"),
    _cluster(kinds.GPU_SKU, "get list watch"),
    _cluster(kinds.GPU_NODE, "get list watch"),
    _cluster(kinds.COLONY, "get list watch"),
    _cluster(kinds.STORAGE_CLASS, "get list watch"),
)
