"""Makes a placement stick, while kube-scheduler still binds the pods.

A set whose pods all go to one node says so in its template. Otherwise they are created behind a
scheduling gate, and each is given its own node as the gate is lifted. So are a role's, which are
then also told their rank.
"""

from collections.abc import Sequence

from gryvia.schema.kinds import Json
from gryvia.schema.names import PLACEMENT_GATE
from gryvia.schema.pod_fields import REQUIRED


def pin_template(pod: Json, nodes: Sequence[str]) -> None:
    if len(set(nodes)) == 1 and all(nodes):
        pod["affinity"] = _narrowed(pod.get("affinity", {}), nodes[0])
    else:
        gate_template(pod)


def gate_template(pod: Json) -> None:
    pod["schedulingGates"] = [{"name": PLACEMENT_GATE}]


def ungating_patch(raw_pod: Json, node: str, marks: Json) -> Json:
    """A merge patch, made from the pod as it is, since admission may have added to it."""
    spec = raw_pod["spec"]
    gates = [gate for gate in spec.get("schedulingGates", []) if gate["name"] != PLACEMENT_GATE]
    pin = {"affinity": _narrowed(spec.get("affinity", {}), node)} if node else {}
    return {
        "metadata": marks | {"resourceVersion": raw_pod["metadata"]["resourceVersion"]},
        "spec": {"schedulingGates": gates, **pin},
    }


def _narrowed(affinity: Json, node: str) -> Json:
    """Terms are alternatives, so each must name the node. A gated pod's can only be added to."""
    is_node = {"key": "metadata.name", "operator": "In", "values": [node]}
    node_affinity = affinity.get("nodeAffinity", {})
    terms = node_affinity.get(REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    pinned = [term | {"matchFields": [*term.get("matchFields", []), is_node]} for term in terms]
    return affinity | {"nodeAffinity": node_affinity | {REQUIRED: {"nodeSelectorTerms": pinned}}}
