"""What the hand-over to Kueue adds to an installation's roles. None of it is there without it."""

from gryvia.access.rights import Right, Scope
from gryvia.access.roles import account_of, binding, granted, role_with, service_account
from gryvia.schema.kinds import Json
from gryvia.schema.kueue import KueueKinds
from gryvia.schema.names import Service
from gryvia.schema.provisioning import PROVISIONING_REQUEST

_ACCOUNT = account_of(Service.AI_OPERATOR)
_ROLE = f"{_ACCOUNT}-kueue"
_KINDS = KueueKinds.at()
_FOLLOW = ("list", "watch")

_CLUSTER_RIGHTS = (
    Right(Scope.CLUSTER, _KINDS.flavor, _FOLLOW),  # for the labels by which they name GPU types
    Right(Scope.CLUSTER, _KINDS.priority_class, (*_FOLLOW, "create")),
)
_SERVED_RIGHTS = (
    Right(Scope.SERVED, _KINDS.workload, ("get", *_FOLLOW)),
    Right(Scope.SERVED, _KINDS.local_queue, _FOLLOW),
    Right(Scope.SERVED, PROVISIONING_REQUEST, _FOLLOW),  # those of Kueue's admission checks
)
USER_RIGHT = Right(Scope.SERVED, _KINDS.local_queue, ("get", "list"))


def common_manifests(system_namespace: str) -> list[Json]:
    subject = service_account(system_namespace, _ACCOUNT)
    return [
        *granted(_ROLE, None, _CLUSTER_RIGHTS, subject),
        role_with(f"{_ROLE}-jobs", None, _SERVED_RIGHTS),
    ]


def served_binding(system_namespace: str, namespace: str | None) -> Json:
    return binding(f"{_ROLE}-jobs", namespace, [service_account(system_namespace, _ACCOUNT)])
