"""Which pools could hold a job, however few nodes they have now."""

from datetime import datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fit import Suitability
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.placement import place
from gryvia.scheduling.pools import Kept, NodePool
from gryvia.schema.names import GPU_RESOURCE
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import count


class Growth(NamedTuple):
    """The nodes of one pool that would hold all of a job's pods."""

    pool: NodePool
    nodes: int


_known: WeakKeyDictionary[Suitability, dict[tuple[str, str], list[Growth]]] = WeakKeyDictionary()


def growths(job: JobSummary, cluster: Cluster) -> list[Growth]:
    """In the order of the pools. No GPUs are added for a job that needs none."""
    if not cluster.pools:
        return []
    known = _known.setdefault(cluster.suitability(job), {})
    if (shape := job.shape) not in known:
        whole = job.model_copy(update={"attempts": []})  # so that an elastic job is not cut down
        known[shape] = [
            Growth(pool, len(set(placement.nodes)))
            for pool in cluster.pools
            if job.demand.gpus or not pool.sample.gpus
            if (placement := place(whole, cluster.only(pool), Usage()))
        ]
    return known[shape]


def presumed_kept(cluster: Cluster, usage: Usage, since: datetime) -> Kept:
    """For those who only mirror the ai-operator: the idle nodes that pools have added since."""
    return Kept(
        frozenset(
            node.name
            for node in cluster.nodes
            if node.created and node.created >= since
            if any(pool.spec.has(node.labels) for pool in cluster.pools)
            if usage.free(node)[GPU_RESOURCE] == node.cards
        )
    )


def hope_in_pools(job: JobSummary, cluster: Cluster) -> str | None:
    if not (found := growths(job, cluster)):
        return None
    pool = found[0].pool
    return f"The pool {pool.name}, of up to {count(pool.spec.max_nodes, 'node')}, can provide that."
