"""Keeps a job to the GPU types that it accepts and its quota allows, whoever places it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from gryvia.scheduling.nodes import Node
from gryvia.schema import gpu_types
from gryvia.schema.kinds import Json
from gryvia.schema.pod_fields import REQUIRED


def requirements(
    accepts: Callable[[str], bool], flavors: Iterable[Mapping[str, str]], nodes: Iterable[Node]
) -> list[Json]:
    """Requirements on a node's labels, of which one must hold. Empty if no label would do.

    The flavors' labels come first: Kueue chooses by those alone, and a pool may have no node now.
    """
    of_flavors = ((labels, gpu_types.of_node(labels)) for labels in flavors)
    of_nodes = ((node.labels, node.gpu_type) for node in nodes)
    return _by_label(accepts, of_flavors) or _by_label(accepts, of_nodes)


def require(pod: Json, alternatives: list[Json]) -> None:
    affinity = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    terms = affinity.get(REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    narrowed = [
        term | {"matchExpressions": [*term.get("matchExpressions", []), each]}
        for term in terms
        for each in alternatives
    ]
    affinity[REQUIRED] = {"nodeSelectorTerms": narrowed}


def _by_label(
    accepts: Callable[[str], bool], typed: Iterable[tuple[Mapping[str, str], str | None]]
) -> list[Json]:
    values: dict[str, set[str]] = defaultdict(set)
    for labels, gpu_type in typed:
        if gpu_type and accepts(gpu_type):
            telling = (it for it in labels.items() if gpu_types.of_node(dict([it])) == gpu_type)
            if label := min(telling, default=None):
                values[label[0]].add(label[1])
    return [{"key": key, "operator": "In", "values": sorted(values[key])} for key in sorted(values)]
