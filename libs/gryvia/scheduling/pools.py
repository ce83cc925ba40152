"""The nodes that an autoscaler could add, and those that it has added for certain jobs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from gryvia.scheduling import selectors
from gryvia.scheduling.nodes import Node
from gryvia.schema.gpus import HAMI, GpuResources
from gryvia.schema.names import HOST_NAME_LABEL
from gryvia.schema.pools import Pool


class NodePool:
    """A pool in the scheduler's terms."""

    def __init__(self, spec: Pool, resources: GpuResources = HAMI) -> None:
        self.spec, self.name = spec, spec.name
        self.sample = as_jobs_see(Node.parse(spec.sample_node(), resources), [spec])

    @cached_property
    def at_its_largest(self) -> tuple[Node, ...]:
        names = (f"{self.name}/{number}" for number in range(self.spec.max_nodes))
        labels = dict(self.sample.labels)
        return tuple(
            replace(self.sample, name=it, labels=labels | {HOST_NAME_LABEL: it}) for it in names
        )


def as_jobs_see(node: Node, pools: Iterable[Pool]) -> Node:
    """Without the taints that its pool tolerates for every job."""
    tolerations = [each for pool in pools if pool.has(node.labels) for each in pool.tolerations]
    if not tolerations:
        return node
    return replace(node, taints=tuple(selectors.untolerated(node, tolerations)))


@dataclass(frozen=True)
class Kept:
    """Nodes that are out of everyone's reach, because they came for certain jobs."""

    nodes: frozenset[str] = frozenset()
    open_to: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By uid, for each job whose nodes are there: all that it may take before anyone else."""
