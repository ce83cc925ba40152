"""Who takes how much of each node, and of each team's cap.

A job takes the larger of what was planned for it on a node and what its pods use there. So its
room is taken before its pods exist, stays taken until the last one is gone, and is never counted
twice. Any other pod takes what it uses, and so does one that lingers from a lost attempt. Each
owner's stake is derived anew from its job and pods, never from changes, so nothing can drift.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

from gryvia.scheduling.cards import rest_of, size_of
from gryvia.scheduling.free import Free
from gryvia.scheduling.grid import Floats, Grid, Ints
from gryvia.scheduling.holdings import Holding
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.packing import Packer
from gryvia.scheduling.stakes import Assessor, Plan
from gryvia.scheduling.tally import loads_in
from gryvia.scheduling.totals import Owner as Owner
from gryvia.scheduling.totals import Totals, sum_of
from gryvia.schema.gpus import gpu_count
from gryvia.schema.names import GPU_RESOURCE
from gryvia.schema.pod import Pod
from gryvia.schema.quota import Teams
from gryvia.schema.requests import Amounts
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team


def owner_of(job: JobSummary) -> Owner:
    """Its active attempt, or else its next."""
    last = job.attempts[-1].number if job.attempts else 0
    return job.namespace, job.uid, last if job.active_attempt else last + 1


class Resident(NamedTuple):
    """A pod that is on a node, or planned for it."""

    node: str
    namespace: str
    labels: Mapping[str, str]


class Usage:
    """What is taken at one moment. By default, nothing is. Sums are made when first asked for."""

    def __init__(self, totals: Totals | None = None, without: Iterable[Owner] = ()) -> None:
        self._totals = totals or Totals()
        stakes = self._totals.stakes
        self._absent = {owner: stakes[owner] for owner in without if owner in stakes}
        self._free: Free | None = None

    def free(self, node: Node) -> Amounts:
        """A card that any pod has a share of is not free."""
        taken = self._totals.tally.on_node(node.name, self._freed)
        if self._totals.sharers:
            taken[GPU_RESOURCE] += sum(load.pods > 0 for load in loads_in(taken, node.cards))
        return node.allocatable - taken

    def shared_gpus(self, node: Node) -> float:
        """What is left of the node's cards that pods have shares of."""
        taken = self._totals.tally.on_node(node.name, self._freed)
        size = size_of(node.offer)
        return gpu_count(sum(rest_of(it, size) for it in loads_in(taken, node.cards) if it.pods))

    def free_on(self, grid: Grid) -> Floats:
        """As `free`, by the grid's rows and columns."""
        return self.free_with_cards(grid).amounts

    def free_with_cards(self, grid: Grid) -> Free:
        if self._free is None or self._free.grid is not grid:
            tally, freed = self._totals.tally, self._freed
            loads = tally.cards_on_grid(grid, freed).astype(float) if self._totals.sharers else None
            self._free = Free.of(grid, tally.on_grid(grid, grid.rows, freed), loads)
        return self._free

    def packer(self, grid: Grid) -> Packer:
        return self._totals.packer(grid)

    def holding(self, team: Team, teams: Teams) -> Holding:
        """What its jobs hold or have held for them, and the GPUs of its other pods."""
        key = team.key
        held = self._totals.of_team(key, teams)
        if self._absent:
            for namespace, freed in self._freed_by_namespace.items():
                if teams.of(namespace).key == key:
                    held -= freed
        return held

    def gpus_of(self, team: Team, teams: Teams) -> float:
        return self.holding(team, teams).gpus

    def residents(self) -> Iterator[Resident]:
        for owner, stake in self._totals.stakes.items():
            if owner not in self._absent:
                yield from (Resident(node, owner[0], labels) for node, labels in stake.residents)

    @cached_property
    def _freed(self) -> Ints | None:
        entries = [stake.entry for stake in self._absent.values()]
        return self._totals.tally.total(entries) if entries else None

    @cached_property
    def _freed_by_namespace(self) -> dict[str, Holding]:
        holdings = defaultdict(list)
        for (namespace, _, _), stake in self._absent.items():
            holdings[namespace].append(stake.holding)
        return {namespace: sum_of(each) for namespace, each in holdings.items()}


class Ledger:
    """It must be told of the nodes too, for their GPUs' type and their cards."""

    def __init__(self, rdma_resource: str | None = None, nodes: Iterable[Node] = ()) -> None:
        self._rdma_resource = rdma_resource
        self._nodes = {node.name: node for node in nodes}
        self._retyped: set[str] = set()
        self._plans: dict[Owner, Plan] = {}
        self._planners: dict[str, Owner] = {}
        """By the job's uid."""
        self._pods: dict[Owner, dict[str, Pod]] = {}
        self._stale: dict[Owner, None] = {}
        self._totals = Totals()
        self._usage: Usage | None = None

    def copy(self) -> Self:
        """A ledger that goes its own way from here."""
        self._settle()
        twin = copy(self)
        twin._nodes, twin._retyped = self._nodes.copy(), set()
        twin._plans, twin._planners = self._plans.copy(), self._planners.copy()
        twin._pods = {owner: pods.copy() for owner, pods in self._pods.items()}
        twin._stale, twin._totals, twin._usage = {}, self._totals.copy(), None
        return twin

    def track_node(self, node: Node, gone: bool = False) -> None:
        before = self._nodes.pop(node.name, None)
        if not gone:
            self._nodes[node.name] = node
        if gone or not before or _gpus_of(before) != _gpus_of(node):
            self._retyped.add(node.name)
            self._usage = None

    def track_pod(self, pod: Pod, gone: bool = False) -> None:
        owner = pod.owner
        if pod.node and not (gone or pod.is_finished):
            self._pods.setdefault(owner, {})[pod.uid] = pod
            self._touch(owner)
        elif self._pods.get(owner, {}).pop(pod.uid, None):
            if not self._pods[owner]:
                del self._pods[owner]
            self._touch(owner)

    def forget_pods(self, owner: Owner) -> None:
        """For a ledger that no watch will tell when they have ended."""
        if self._pods.pop(owner, None):
            self._touch(owner)

    def track_job(self, job: JobSummary, gone: bool = False) -> None:
        """Take the nodes of the job's active attempt or of its hold, or give them back."""
        holder = None if gone else job.active_attempt or job.hold
        self.plan(job, holder.nodes if holder else ())

    def plan(self, job: JobSummary, nodes: Sequence[str]) -> None:
        """Take a node for each of the job's ranks, in place of any that were planned before."""
        if earlier := self._planners.pop(job.uid, None):
            del self._plans[earlier]
            self._touch(earlier)
        if nodes:
            owner = self._planners[job.uid] = owner_of(job)
            self._plans[owner] = Plan(job, nodes)
            self._touch(owner)

    def usage(self, without: Iterable[Owner] = ()) -> Usage:
        """What is taken, or would be with these owners gone. Valid until the ledger changes."""
        if self._usage is None:
            self._settle()
            self._usage = Usage(self._totals)
        absent = [owner for owner in without if owner in self._totals.stakes]
        return Usage(self._totals, absent) if absent else self._usage

    def _touch(self, owner: Owner) -> None:
        # Stakes are worked out when asked for, so a gang's pods cost one pass and not one each.
        self._stale[owner] = None
        self._usage = None
        if len(self._stale) > 1000:
            self._settle()

    def _settle(self) -> None:
        if self._retyped:
            for owner, stake in self._totals.stakes.items():
                if any(node in self._retyped for node, _ in stake.residents):
                    self._stale[owner] = None
            self._retyped.clear()
        # All leave first, so that a share finds the card that another has just left.
        for owner in self._stale:
            self._totals.remove(owner)
        assessor = Assessor(self._totals.tally, self._nodes, self._rdma_resource)
        for owner in self._stale:
            plan, pods = self._plans.get(owner), self._pods.get(owner, {})
            if plan or pods:
                self._totals.add(owner, assessor.stake(plan, pods.values()))
        self._stale.clear()


def _gpus_of(node: Node) -> tuple[object, ...]:
    return node.gpu_type, node.cards, node.offer, node.offer.card_ids
