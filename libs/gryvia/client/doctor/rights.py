"""Whether the user and the services may do what they need to. The API server is asked."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from shlex import quote
from typing import NamedTuple

from gryvia.access import roles
from gryvia.access.installation import Installation
from gryvia.access.pools import REQUEST_RIGHTS
from gryvia.access.rights import (
    KEEPER_RIGHTS,
    SERVICE_RIGHTS,
    USER_RIGHTS,
    VIEWER_RIGHTS,
    Right,
    Scope,
)
from gryvia.client.api import Api
from gryvia.client.doctor.findings import Patient, Result, listed, ok, problem, warning
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.names import NODE_LEASE_NAMESPACE, Service

_AUTHORIZATION = "authorization.k8s.io/v1"
OWN_REVIEW = Kind(_AUTHORIZATION, "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)
REVIEW = Kind(_AUTHORIZATION, "SubjectAccessReview", "subjectaccessreviews", False)
REVIEWS_AT_ONCE = 4  # as many connections as the client keeps


class Act(NamedTuple):
    """One verb of a right, in one namespace or else in all."""

    right: Right
    verb: str
    namespace: str | None

    def to_json(self) -> Json:
        return {
            "verb": self.verb,
            "group": self.right.kind.group,
            "resource": self.right.kind.plural,
            "subresource": self.right.subresource,
            "name": self.right.name,
            "namespace": self.namespace,
        }


def check_own(patient: Patient) -> Iterator[Result]:
    api, namespace = patient.link.api, patient.namespace
    user = patient.link.user_name or "USER"
    needed = _acts(USER_RIGHTS, patient.installation, [namespace])
    denied = _denied(api, needed)
    fix = f"Ask an administrator to run: gryvia access grant -n {namespace} --user {quote(user)}"
    if not denied:
        yield ok(f"{user} may run jobs in {namespace}.")
    elif denied == [act for act in needed if act.right not in VIEWER_RIGHTS]:
        yield warning(f"{user} may see the jobs of {namespace}, but not run any.", fix)
    elif denied == needed:
        yield problem(f"{user} may neither see nor run jobs in {namespace}.", fix)
    else:
        fix += f"  # or to restore the role {roles.USER}, if that is bound already"
        yield problem(f"{user} may not {_describe(denied)}.", fix)


def check_services(patient: Patient) -> Iterator[Result]:
    installation = patient.installation
    needs = {
        roles.account_of(service): rights
        for service, rights in SERVICE_RIGHTS.items()
        if service in installation.services
    }
    if any(pool.provisioning_class_name for pool in installation.pools):
        operator = roles.account_of(Service.AI_OPERATOR)
        needs[operator] = (*needs.get(operator, ()), *REQUEST_RIGHTS)
    if installation.has_bus_keeper:
        needs[roles.KEEPER_ACCOUNT] = KEEPER_RIGHTS
    lacks = {}
    for account, rights in needs.items():
        acts = _acts(rights, installation, installation.namespaces or [None])
        if denied := _denied(patient.link.api, acts, _subject(installation, account)):
            lacks[account] = denied
    for account, denied in lacks.items():
        yield problem(f"{account} may not {_describe(denied)}.", patient.how_to_reinstall())
    if not lacks:
        yield ok(f"All {len(needs)} service accounts have the rights that they need.")


def _acts(
    rights: Iterable[Right], installation: Installation, served: Sequence[str | None]
) -> list[Act]:
    places: dict[Scope, Sequence[str | None]] = {
        Scope.CLUSTER: [None],
        Scope.SYSTEM: [installation.system_namespace],
        Scope.SERVED: served,
        Scope.NODE_LEASES: [NODE_LEASE_NAMESPACE],
    }
    return [
        Act(right, verb, namespace)
        for right in rights
        for namespace in places[right.scope]
        for verb in right.verbs
    ]


def _subject(installation: Installation, account: str) -> Json:
    """With the groups that the API server gives a service account, which may be bound instead."""
    namespace, accounts = installation.system_namespace, "system:serviceaccounts"
    groups = [accounts, f"{accounts}:{namespace}", "system:authenticated"]
    return {"user": roles.user_name(namespace, account), "groups": groups}


def _denied(api: Api, acts: Sequence[Act], subject: Json | None = None) -> list[Act]:
    kind = REVIEW if subject else OWN_REVIEW

    def is_allowed(act: Act) -> bool:
        spec = {"resourceAttributes": act.to_json(), **(subject or {})}
        return bool(api.create(kind, kind.manifest({}, spec=spec))["status"]["allowed"])

    with ThreadPoolExecutor(REVIEWS_AT_ONCE) as pool:
        answers = list(pool.map(is_allowed, acts))
    return [act for act, allowed in zip(acts, answers, strict=True) if not allowed]


def _describe(acts: Iterable[Act]) -> str:
    """Such as `get/list pods in lab, watch nodes`."""
    verbs: dict[str, list[str]] = {}
    for right, verb, namespace in acts:
        words = [right.resource, right.name, namespace and f"in {namespace}"]
        verbs.setdefault(" ".join(filter(None, words)), []).append(verb)
    return listed(f"{'/'.join(own)} {what}" for what, own in verbs.items())
