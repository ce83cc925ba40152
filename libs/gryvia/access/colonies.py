"""The rights that colonies take: at home only where they are switched on, and in the colony."""

from collections.abc import Sequence

from gryvia.access.rights import Right, Scope
from gryvia.access.roles import account_of, granted, role_with, service_account
from gryvia.schema import kinds
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service

SENDER = "gryvia-colony-sender"

_SENDER_RIGHTS = (
    # Bound in a namespace, this reads only that one. Its uid tells one cluster from another.
    Right(Scope.SERVED, kinds.NAMESPACE, ("get",)),
    Right(Scope.SERVED, kinds.AI_JOB, ("get", "list", "watch", "create", "patch", "delete")),
    Right(Scope.SERVED, kinds.POD, ("list",)),
    Right(Scope.SERVED, kinds.POD, ("get",), "log"),
    Right(Scope.SERVED, kinds.CONFIG_MAP, ("get", "create")),  # saved logs, and workdirs
)


def sender_role() -> Json:
    """For the token of a cluster that sends jobs here. It is in every installation, unbound."""
    return role_with(SENDER, None, _SENDER_RIGHTS)


def home_manifests(system_namespace: str, secrets: Sequence[str]) -> list[Json]:
    """Secrets are read by name, since those beside them are every service's and team's."""
    account = account_of(Service.AI_OPERATOR)
    name, subject = f"{account}-colonies", service_account(system_namespace, account)
    everywhere = [
        Right(Scope.CLUSTER, kinds.COLONY, ("list", "watch")),
        Right(Scope.CLUSTER, kinds.COLONY, ("patch",), "status"),
    ]
    kubeconfigs = [Right(Scope.SYSTEM, kinds.SECRET, ("get",), name=it) for it in secrets]
    return [
        *granted(name, None, everywhere, subject),
        *granted(name, system_namespace, kubeconfigs, subject),
    ]
