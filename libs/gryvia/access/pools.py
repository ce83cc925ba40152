"""What pools add to an installation. None of it is there without them."""

from gryvia.access.rights import Right, Scope
from gryvia.access.roles import account_of, binding, role_with, service_account
from gryvia.schema import names
from gryvia.schema.kinds import POD_TEMPLATE, PRIORITY_CLASS, Json
from gryvia.schema.pools import PLACEHOLDER_PRIORITY
from gryvia.schema.provisioning import PROVISIONING_REQUEST

_ACCOUNT = account_of(names.Service.AI_OPERATOR)
_ROLE = f"{_ACCOUNT}-pools"

REQUEST_RIGHTS = tuple(
    Right(Scope.SERVED, kind, ("list", "watch", "create", "delete"))
    for kind in (PROVISIONING_REQUEST, POD_TEMPLATE)
)


def request_role() -> Json:
    return role_with(_ROLE, None, REQUEST_RIGHTS)


def request_binding(system_namespace: str, namespace: str | None) -> Json:
    return binding(_ROLE, namespace, [service_account(system_namespace, _ACCOUNT)])


def placeholder_priority() -> Json:
    """Below every ordinary pod, and above the -10 under which Cluster Autoscaler ignores one."""
    return PRIORITY_CLASS.manifest(
        {"name": PLACEHOLDER_PRIORITY, "labels": dict(names.PRODUCT_LABELS)},
        value=-1,
        preemptionPolicy="Never",
        description="Pods that stand in for a waiting job, so that an autoscaler adds nodes.",
    )
