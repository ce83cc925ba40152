"""Admission policies, which the API server enforces by itself, whether or not Gryvia is up.

Roles say which kinds a user may write. A namespace's own administrator may write them all, so
these policies protect the few fields that quotas, bills and the submitter's name rest on.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from gryvia.access import quota_policy
from gryvia.access.roles import account_of, user_name
from gryvia.schema import kinds, kueue, names
from gryvia.schema.gpu_node import MAY_SET_KEY
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.names import FAULTS_ANNOTATION, Service

SERVED = "gryvia-served-namespaces"
SUBMITTER = "gryvia-submitter"
_NODES = "gryvia-nodes"

_USER = "request.userInfo.username"
_CONTROL_PLANE = (
    f"{_USER} in ['system:kube-controller-manager', 'system:kube-scheduler']"
    f" || {_USER}.startsWith('system:serviceaccount:kube-system:')"
    f" || {_USER}.startsWith('system:node:')"
)
# Whoever may edit quotas has none to dodge, and must be able to repair and to restore.
_ADMINISTRATOR = (
    f"authorizer.group('{kinds.GROUP}').resource('{kinds.QUOTA.plural}').check('update').allowed()"
)
# Known by its right to admit any Workload, since its account may have any name.
_KUEUE_AT_WORK = (
    f"oldObject.metadata.?labels[?'{kueue.QUEUE_LABEL}'].hasValue()"
    f" && authorizer.group('{kueue.GROUP}').resource('workloads').subresource('status')"
    ".check('patch').allowed()"
)
_MADE_FOR_A_JOB = {"matchExpressions": [{"key": names.JOB_UID_LABEL, "operator": "Exists"}]}
_IS_CREATE = "request.operation == 'CREATE'"
_MAKERS_OF_PODS = {
    "": ["replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
}


def _rule(kind: Kind, operations: str, *subresources: str) -> Json:
    """An empty subresource is the object itself."""
    resources = [f"{kind.plural}/{sub}".rstrip("/") for sub in subresources or [""]]
    return {
        "apiGroups": [kind.group],
        "apiVersions": ["*"],
        "operations": operations.split(),
        "resources": resources,
    }


def _kept(path: str) -> str:
    return f"object.{path} == oldObject.{path}"


def _keys_kept(of: str, keys: Sequence[str]) -> str:
    return f"{json.dumps(keys)}.all(key, {_kept(f'metadata.?{of}[?key]')})"


def _not_dropped(entry: str, path: str) -> str:
    was, is_ = (f"{it}.{path}.orValue([]).exists(e, {entry})" for it in ("oldObject", "object"))
    return f"!{was} || {is_}"


def _not_marked(template: str) -> str:
    """The pods of this template do not pass for a job's, unless they did before."""
    label = f"{template}.?metadata.?labels[?'{names.JOB_UID_LABEL}']"
    return f"(!object.{label}.hasValue() || !({_IS_CREATE}) && {_kept(label)})"


def _annotation(key: str) -> str:
    return f"object.metadata.?annotations[?'{key}']"


_TIES_KEPT = f"{_keys_kept('labels', names.POD_TIES)} && {_kept('metadata.?ownerReferences')}"


@dataclass(frozen=True)
class _Policy:
    name: str
    rules: list[Json]
    checks: dict[str, str]
    """What a user is told, and the expression that must hold."""
    trusts: Sequence[Service] = (Service.AI_OPERATOR,)
    selector: Json = field(default_factory=dict)

    def manifests(self, system_namespace: str) -> list[Json]:
        trusted = f"{_is_service(system_namespace, self.trusts)} || {_CONTROL_PLANE}"
        validations = [
            {"expression": f"{check} || {_ADMINISTRATOR}", "message": text, "reason": "Forbidden"}
            for text, check in self.checks.items()
        ]
        spec = {
            "matchConstraints": {"resourceRules": self.rules, "objectSelector": self.selector},
            "matchConditions": [{"name": "untrusted", "expression": f"!({trusted})"}],
            "validations": validations,
        }
        return _enforced(self.name, spec)


_POLICIES = (
    _Policy(
        "gryvia-job-status",
        [_rule(kinds.AI_JOB, "UPDATE", "status")],
        {"only Gryvia writes a job's status; use `gryvia cancel`, `suspend` or `delete`": "false"},
        trusts=list(Service),
    ),
    _Policy(
        "gryvia-job-finalizer",
        [_rule(kinds.AI_JOB, "UPDATE")],
        {
            f"the finalizer {names.FINALIZER} stays until the job's pods are stopped and charged;"
            " edit the job with `kubectl apply` or `patch`, which keep it": _not_dropped(
                f"e == '{names.FINALIZER}'", "metadata.?finalizers"
            )
        },
    ),
    _Policy(
        SUBMITTER,
        [_rule(kinds.AI_JOB, "CREATE UPDATE")],
        {
            f"{names.SUBMITTER_ANNOTATION} must be your own name; remove that annotation": (
                f"!({_IS_CREATE})"
                f" || {_annotation(names.SUBMITTER_ANNOTATION)}.orValue({_USER}) == {_USER}"
            ),
            "who submitted a job cannot change; keep its gryvia.io/submitter annotations": (
                f"{_IS_CREATE} || {_keys_kept('annotations', names.SUBMITTER_ANNOTATIONS)}"
            ),
        },
    ),
    _Policy(
        "gryvia-workloads",
        [_rule(kinds.BATCH_JOB, "CREATE UPDATE"), _rule(kinds.STATEFUL_SET, "CREATE UPDATE")],
        {
            "Gryvia makes this workload, within the team's quota; change the GryviaAIJob instead": (
                f"!({_IS_CREATE}) && ({_kept('spec')} || {_KUEUE_AT_WORK}) && {_TIES_KEPT}"
            )
        },
        selector=_MADE_FOR_A_JOB,
    ),
    _Policy(
        "gryvia-scale",
        [_rule(kinds.STATEFUL_SET, "UPDATE", "scale")],
        {
            "Gryvia sizes this StatefulSet, within the team's quota; submit a job of that size": (
                # A Scale has no labels, but it repeats the selector.
                f"!oldObject.?status.?selector.orValue('').contains('{names.JOB_UID_LABEL}')"
            )
        },
    ),
    _Policy(
        "gryvia-pods",
        [_rule(kinds.POD, "CREATE UPDATE", "", "status")],
        {
            f"only a job's own pods have the label {names.JOB_UID_LABEL}; remove it": (
                f"!({_IS_CREATE})"
            ),
            "this pod keeps the labels and the owner that tie it to its job; others may be added": (
                f"{_IS_CREATE} || {_TIES_KEPT}"
            ),
            "Gryvia lifts this pod's scheduling gate when it gives the pod its node": (
                f"{_IS_CREATE} || "
                + _not_dropped(f"e.name == '{names.PLACEMENT_GATE}'", "spec.?schedulingGates")
            ),
        },
        selector=_MADE_FOR_A_JOB,
    ),
    # The control plane is trusted to make any pod, and one with this label is billed to no one.
    _Policy(
        "gryvia-pod-templates",
        [
            _rule(kinds.POD, "CREATE UPDATE") | {"apiGroups": [group], "resources": resources}
            for group, resources in _MAKERS_OF_PODS.items()
        ],
        {
            f"only a job's own pods have the label {names.JOB_UID_LABEL}; remove it from the"
            " pod template": " && ".join(
                map(_not_marked, ["?spec.?template", "?spec.?jobTemplate.?spec.?template"])
            )
        },
    ),
    _Policy(
        "gryvia-pod-grace",
        [_rule(kinds.POD, "DELETE")],
        {
            # A kubelet keeps to the first grace that it sees, so nothing could stop such a pod.
            "a job's pod may not be given more time to stop than its own grace": (
                "request.?options.?gracePeriodSeconds.orValue(0)"
                " <= oldObject.spec.terminationGracePeriodSeconds"
            )
        },
        selector=_MADE_FOR_A_JOB,
    ),
    _Policy(
        "gryvia-usage-records",
        [_rule(kinds.USAGE_RECORD, "CREATE UPDATE DELETE")],
        {"usage records are the bill; ask an administrator to correct one": "false"},
        trusts=[Service.COST_METER],
    ),
)

NAMES = (*(policy.name for policy in _POLICIES), _NODES, quota_policy.NAME)
"""The ValidatingAdmissionPolicies of every installation. Each has a binding of its own name."""


def guarding_manifests(system_namespace: str) -> list[Json]:
    manifests = [each for policy in _POLICIES for each in policy.manifests(system_namespace)]
    return manifests + _operator_on_nodes(system_namespace) + _within_quotas()


def _within_quotas() -> list[Json]:
    spec = quota_policy.policy_spec(_rule(kinds.AI_JOB, "CREATE"))
    return _enforced(quota_policy.NAME, spec, paramRef=quota_policy.EVERY_QUOTA)


def _operator_on_nodes(system_namespace: str) -> list[Json]:
    """A role cannot limit the ai-operator's patches to what it has a reason to write."""
    both = ("object", "oldObject")
    own = [FAULTS_ANNOTATION, names.REPLACED_LABELS_ANNOTATION]
    marks = (f"{it}.metadata.?labels[?'{names.REGISTERED_LABEL}'].hasValue()" for it in both)
    may_change = {
        "annotations": f"key in {own}",
        "labels": f"({' || '.join(marks)}) && {MAY_SET_KEY}",
    }
    checks = [*map(_kept, ("?spec", "metadata.?ownerReferences", "metadata.?finalizers"))] + [
        f"{it}.metadata.?{part}.orValue({{}}).all(key, {_kept(f'metadata.?{part}[?key]')} || {may})"
        for part, may in may_change.items()
        for it in both
    ]
    is_operator = _is_service(system_namespace, [Service.AI_OPERATOR])
    message = "on a node, the ai-operator writes only its annotations and a GryviaGpuNode's labels"
    spec = {
        "matchConstraints": {"resourceRules": [_rule(kinds.NODE, "UPDATE")]},
        "matchConditions": [{"name": "operator", "expression": is_operator}],
        "validations": [{"expression": " && ".join(checks), "message": message}],
    }
    return _enforced(_NODES, spec)


def served_manifests(namespaces: Sequence[str]) -> list[Json]:
    """Refuses a job that no service would ever take up."""
    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": namespaces}
    constraints = {
        "resourceRules": [_rule(kinds.AI_JOB, "CREATE")],
        "namespaceSelector": {"matchExpressions": [others]},
    }
    refusal = {"expression": "false", "message": names.NOT_SERVED, "reason": "Forbidden"}
    return _enforced(SERVED, {"matchConstraints": constraints, "validations": [refusal]})


def stamping_manifests(system_namespace: str, api_version: str) -> list[Json]:
    """Names the submitter of a job that comes from kubectl. Not every cluster has this kind."""
    values = dict(zip(names.SUBMITTER_ANNOTATIONS, (_USER, "'true'"), strict=True))
    annotations = ", ".join(f"'{key}': {value}" for key, value in values.items())
    stamp = f"Object{{metadata: Object.metadata{{annotations: {{{annotations}}} }} }}"
    is_operator = _is_service(system_namespace, [Service.AI_OPERATOR])
    spec = {
        "matchConstraints": {"resourceRules": [_rule(kinds.AI_JOB, "CREATE")]},
        "matchConditions": [{"name": "direct", "expression": f"!({is_operator})"}],
        "reinvocationPolicy": "IfNeeded",
        "mutations": [
            {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": stamp}}
        ],
    }
    specs = {kinds.MUTATING_POLICY: spec, kinds.MUTATING_BINDING: {"policyName": SUBMITTER}}
    return [
        kind.manifest(_metadata(SUBMITTER), spec=spec) | {"apiVersion": api_version}
        for kind, spec in specs.items()
    ]


def _is_service(system_namespace: str, services: Sequence[Service]) -> str:
    users = [user_name(system_namespace, account_of(service)) for service in services]
    return f"{_USER} in {json.dumps(users)}"


def _enforced(name: str, spec: Json, **binding: Json) -> list[Json]:
    bound = {"policyName": name, "validationActions": ["Deny"], **binding}
    return [
        kinds.VALIDATING_POLICY.manifest(_metadata(name), spec=spec),
        kinds.VALIDATING_BINDING.manifest(_metadata(name), spec=bound),
    ]


def _metadata(name: str) -> Json:
    return {"name": name, "labels": dict(names.PRODUCT_LABELS)}
