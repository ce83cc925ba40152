"""Makes a placement stick, while kube-scheduler still binds the pods.

A set whose pods all go to one node says so in its template. Otherwise each is given its own node,
and a role's also its rank, as its scheduling gate is lifted.

Every pod of a batch Job has that gate. After the API server's restart, Kubernetes may make a pod
for a Job that is deleted, or a second for one rank, and that one must never run.
"""

from collections.abc import Sequence

from gryvia.schema.job_spec import JobSpec
from gryvia.schema.kinds import Json
from gryvia.schema.names import PLACEMENT_GATE
from gryvia.schema.pod_fields import REQUIRED


def shared_node(spec: JobSpec, nodes: Sequence[str]) -> str | None:
    """The node that the template names, if it names one."""
    return nodes[0] if len(set(nodes)) == 1 and all(nodes) and not spec.roles else None


def pin_template(pod: Json, spec: JobSpec, nodes: Sequence[str]) -> None:
    if node := shared_node(spec, nodes):
        pod["affinity"] = _narrowed(pod.get("affinity", {}), node)
    if not (node and spec.is_stateful):  # a server's pod comes back without the operator
        pod["schedulingGates"] = [{"name": PLACEMENT_GATE}]


def ungating_patch(uid: str, marks: Json) -> Json:
    """A strategic merge patch, for a pod that needs no node from it."""
    lifted = {"name": PLACEMENT_GATE, "$patch": "delete"}
    return {"metadata": marks | {"uid": uid}, "spec": {"schedulingGates": [lifted]}}


def pinning_patch(raw_pod: Json, node: str, marks: Json) -> Json:
    """A merge patch, made from the pod as it is, since admission may have added to it."""
    spec = raw_pod["spec"]
    gates = [gate for gate in spec.get("schedulingGates", []) if gate["name"] != PLACEMENT_GATE]
    return {
        "metadata": marks | {"resourceVersion": raw_pod["metadata"]["resourceVersion"]},
        "spec": {"schedulingGates": gates, "affinity": _narrowed(spec.get("affinity", {}), node)},
    }


def _narrowed(affinity: Json, node: str) -> Json:
    """Terms are alternatives, so each must name the node. A gated pod's can only be added to."""
    is_node = {"key": "metadata.name", "operator": "In", "values": [node]}
    node_affinity = affinity.get("nodeAffinity", {})
    terms = node_affinity.get(REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    pinned = [term | {"matchFields": [*term.get("matchFields", []), is_node]} for term in terms]
    return affinity | {"nodeAffinity": node_affinity | {REQUIRED: {"nodeSelectorTerms": pinned}}}
