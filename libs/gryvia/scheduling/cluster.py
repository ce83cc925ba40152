"""The facts that decide where a job may run, however full the nodes are."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from gryvia.scheduling import selectors
from gryvia.scheduling.fit import AVOIDED, TAINTED, Fit, Suitability, Terms
from gryvia.scheduling.grid import Grid, Ints, Mask
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.pools import NodePool
from gryvia.schema import names
from gryvia.schema.node_faults import Standing
from gryvia.schema.pod_fields import NodeSelector
from gryvia.schema.pod_sets import Demand, SetDemand
from gryvia.schema.quota import Teams
from gryvia.schema.requests import Amounts
from gryvia.schema.summary import JobSummary

_MOST_SHAPES = 4096


def requests_of(demand: Demand, pod_set: SetDemand, rdma_resource: str | None) -> Amounts:
    """What one pod takes from its node, with the device that `network: rdma` grants."""
    granted = {rdma_resource: 1} if rdma_resource and demand.network == "rdma" else {}
    return Amounts(granted | pod_set.requests)


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...]
    teams: Teams = field(default_factory=Teams)
    claims: Mapping[tuple[str, str], NodeSelector | None] = field(default_factory=dict)
    """Each claim by namespace and name, with the nodes that can reach it if not all can."""
    storage_classes: frozenset[str] = frozenset()
    rdma_resource: str | None = None
    silent: frozenset[str] = frozenset()
    """Nodes whose heartbeat has stopped, although Kubernetes may still call them ready."""
    standings: Mapping[str, Standing] = field(default_factory=dict)
    """Of the nodes that keep failing jobs."""
    stranded: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The claims whose volume is attached to a silent node and can have no second, with it."""
    prices: Mapping[str, float] = field(default_factory=dict)
    """Of a GPU-hour, by the nodes' types."""
    pools: tuple[NodePool, ...] = ()

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.nodes)

    @property
    def pool_types(self) -> list[str]:
        """The GPU types that can be had, whether or not a node has them now."""
        return sorted({it.sample.gpu_type for it in self.pools if it.sample.gpu_type})

    def only(self, pool: NodePool) -> "Cluster":
        """With all the nodes that the pool could have, and no others."""
        if pool not in self._grown:
            self._grown[pool] = replace(self, nodes=pool.at_its_largest, pools=())
        return self._grown[pool]

    def suitability(self, job: JobSummary) -> Suitability:
        """How the job fits the nodes. Worked out once for each shape."""
        demand, known, team = job.demand, self._suitabilities, self.teams.of(job.namespace)
        is_own = team.allowed_types or team.also or demand.has_claims
        key = job.namespace if is_own else None, demand.shape
        if suitability := known.get(key):
            return suitability
        if len(known) >= _MOST_SHAPES:
            known.clear()
        fits = [
            Fit(it, requests_of(demand, it, self.rdma_resource), self._terms(job, it), self.grid)
            for it in demand.pod_sets
        ]
        prices = self.prices if len(demand.gpu_types) > 1 else {}
        suitability = known[key] = Suitability(fits, self.grid, prices)
        return suitability

    def eligible(self, job: JobSummary) -> frozenset[str]:
        """The nodes that could take one of its pods if they were empty."""
        return self.suitability(job).eligible

    def usable(self, job: JobSummary, now: datetime | None, avoid: frozenset[str]) -> Mask | None:
        """The nodes that are not to be avoided and would outlast the job. None stands for all."""
        return self.usable_until(job.latest_end(now) if now else None, avoid)

    def usable_until(self, ends: float | None, avoid: frozenset[str]) -> Mask | None:
        grid = self.grid
        usable = grid.outside(avoid) if avoid else None
        if ends is not None and grid.maintenance is not None:
            in_time = grid.maintenance >= ends
            return in_time if usable is None else usable & in_time
        return usable

    def due_for_maintenance(self, job: JobSummary, node: Node, now: datetime) -> str | None:
        """As `mismatch`, for a job that would start now."""
        due = node.maintenance_at
        if due is None or due.timestamp() >= job.latest_end(now):
            return None
        if due <= now:
            return "in maintenance"
        return "due for maintenance before the job must end (see spec.timeout)"

    def stranded_claim(self, job: JobSummary) -> tuple[str, str] | None:
        """One of the job's claims that cannot be mounted, and the node that holds it."""
        claims = (claim for pod_set in job.demand.pod_sets for claim in pod_set.claims)
        held = ((claim, self.stranded.get((job.namespace, claim))) for claim in claims)
        return next(((claim, node) for claim, node in held if node), None)

    def missing_storage(self, job: JobSummary) -> str | None:
        """What must be created before the job's volumes can be mounted."""
        demand = job.demand
        for claim in (claim for pod_set in demand.pod_sets for claim in pod_set.claims):
            if (job.namespace, claim) in self.claims:
                continue
            if claim != names.data_claim(job.name) or not demand.storage_class:
                return f'PersistentVolumeClaim "{claim}"'
            if demand.storage_class not in self.storage_classes:
                return f'the StorageClass "{demand.storage_class}" of spec.storage'
        return None

    def mismatch(self, job: JobSummary, pod_set: SetDemand, node: Node) -> str | None:
        """Why such a pod may not run on the node, worded to follow a count of nodes."""
        return (
            self._wrong_hardware(job, pod_set, node)
            or self._not_selected(job, pod_set, node)
            or _closed(pod_set, node)
            or self.unsound(node)
        )

    def unsound(self, node: Node) -> str | None:
        """Why Gryvia gives the node no job, whatever Kubernetes thinks of it."""
        if node.name in self.silent:
            return "without a heartbeat"
        if self.standings.get(node.name) is Standing.QUARANTINED:
            return "in quarantine for failing jobs (see gryvia health gpu)"
        if node.maintenance is not None and not node.maintenance_at:
            return f"with an unreadable {names.MAINTENANCE_ANNOTATION} (write 2030-01-31T09:00Z)"
        return None

    @cached_property
    def _suitabilities(self) -> dict[tuple[str | None, str], Suitability]:
        return {}

    @cached_property
    def _grown(self) -> dict[NodePool, "Cluster"]:
        return {}

    @cached_property
    def _kinds(self) -> tuple[list[Node], Ints]:
        """One of each kind of node, and each node's kind. Those of a kind differ only in labels."""
        firsts: dict[Hashable, tuple[int, Node]] = {}
        kinds = []
        for node, offer, gpus in zip(
            self.grid.nodes, self.grid.offer_of, self.grid.gpus, strict=True
        ):
            state = node.taints, node.ready, node.cordoned, node.name in self.standings
            kind = node.gpu_type, offer, gpus, state, self.unsound(node)
            kinds.append(firsts.setdefault(kind, (len(firsts), node))[0])
        return [node for _, node in firsts.values()], np.array(kinds, dtype=int)

    def _terms(self, job: JobSummary, pod_set: SetDemand) -> Terms:
        """`mismatch` for all nodes at once. Only a set that reads labels costs a look at each."""
        samples, kinds = self._kinds
        refused = (
            self._wrong_hardware(job, pod_set, it) or _closed(pod_set, it) or self.unsound(it)
            for it in samples
        )
        allowed = np.array([not it for it in refused], dtype=bool)[kinds]
        dislike = np.array([self._dislike(pod_set, it) for it in samples], dtype=int)[kinds]
        if rules := self._label_rules(job, pod_set):
            allowed &= self.grid.selected(
                rules, lambda it: not self._not_selected(job, pod_set, it)
            )
        if (affinity := pod_set.node_affinity) and affinity.preferred:
            dislike -= np.array([selectors.preference(affinity, it) for it in self.grid.nodes], int)
        return Terms(allowed, dislike if dislike[allowed].any() else None)

    def _label_rules(self, job: JobSummary, pod_set: SetDemand) -> str | None:
        """All that `_not_selected` goes by, as a key. None if it passes every node."""
        demand, affinity = job.demand, pod_set.node_affinity
        rules = [
            names.NETWORK_LABELS.get(demand.network),
            demand.topology and demand.topology.required,
            pod_set.node_selector,
            affinity and affinity.required,
            *(self.claims.get((job.namespace, claim)) for claim in pod_set.claims),
        ]
        return repr(rules) if any(rules) else None

    def _dislike(self, pod_set: SetDemand, node: Node) -> int:
        taints = selectors.untolerated(node, pod_set.tolerations)
        return AVOIDED * (node.name in self.standings) + TAINTED * len(taints)

    def _wrong_hardware(self, job: JobSummary, pod_set: SetDemand, node: Node) -> str | None:
        if pod_set.gpus and not node.gpus:
            return "without GPUs"
        if not job.demand.accepts(node.gpu_type):
            return "with another GPU type"
        if pod_set.gpus and not self.teams.of(job.namespace).allows(node.gpu_type):
            return "with a GPU type that the team's quota does not allow"
        return node.offer.lacks(pod_set.requests, pod_set.share)

    def _not_selected(self, job: JobSummary, pod_set: SetDemand, node: Node) -> str | None:
        demand = job.demand
        if (label := names.NETWORK_LABELS.get(demand.network)) and node.labels.get(label) != "true":
            return f"without the label {label}=true"
        if demand.topology and (label := demand.topology.required) and label not in node.labels:
            return f"without the label {label} (see spec.topology)"
        if not pod_set.node_selector.items() <= node.labels.items():
            return "outside the nodeSelector"
        if pod_set.node_affinity and not selectors.selects(pod_set.node_affinity.required, node):
            return "outside the node affinity"
        for claim in pod_set.claims:
            if not selectors.selects(self.claims.get((job.namespace, claim)), node):
                return f"unable to reach the volume of {claim}"
        return None


def _closed(pod_set: SetDemand, node: Node) -> str | None:
    if not node.ready:
        return "not ready"
    if node.cordoned:
        return "cordoned"
    for taint in selectors.untolerated(node, pod_set.tolerations):
        if taint.effect != "PreferNoSchedule":
            return f"with the taint {taint.key}"
    return None
