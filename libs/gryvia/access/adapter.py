"""What the job-adapter adds to an installation's roles. None of it is there without it."""

from gryvia.access.rights import Right, Scope, where_served
from gryvia.access.roles import binding, granted, role_with, service_account
from gryvia.schema import kinds, names
from gryvia.schema.adapted import KINDS
from gryvia.schema.kinds import Json, Kind

ACCOUNT = f"gryvia-{names.JOB_ADAPTER}"

_CLUSTER_RIGHTS = (
    Right(Scope.CLUSTER, kinds.DEPLOYMENT, ("list", "watch")),  # to find the original operators
    Right(Scope.CLUSTER, kinds.NAMESPACE, ("get",)),
)
_SERVED_RIGHTS = (
    *(where_served(kind, "get list watch") for kind in KINDS),
    *(where_served(kind, "patch", "status") for kind in KINDS),
    where_served(kinds.PYTORCH_JOB, "delete"),  # when its time to live is over
    where_served(kinds.AI_JOB, "get list watch create patch"),
    where_served(kinds.SECRET, "create"),  # for wandbApiKey
    where_served(kinds.EVENT, "create"),
)


def user_right(kind: Kind) -> Right:
    """For `gryvia-user`. A viewer gets none, since a DDPJob may hold a key."""
    return where_served(kind, "get list watch create update patch delete deletecollection")


def common_manifests(system_namespace: str) -> list[Json]:
    subject = service_account(system_namespace, ACCOUNT)
    return [
        *granted(ACCOUNT, None, _CLUSTER_RIGHTS, subject),
        role_with(f"{ACCOUNT}-jobs", None, _SERVED_RIGHTS),
    ]


def served_binding(system_namespace: str, namespace: str | None) -> Json:
    return binding(f"{ACCOUNT}-jobs", namespace, [service_account(system_namespace, ACCOUNT)])
