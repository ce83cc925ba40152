"""Which of the jobs that found no room ask a pool for nodes, and which stop waiting for theirs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from gryvia.ai_operator.pools import asks
from gryvia.ai_operator.pools.keeping import Claim, Member
from gryvia.runtime.backoff import Backoff
from gryvia.scheduling.growth import Growth, growths
from gryvia.scheduling.holdings import Holding, has_room
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.turns import in_turn, turn_of
from gryvia.schema.provisioning import Provisioning
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import TeamKey


class Pace(NamedTuple):
    ask_after: timedelta
    retry: Backoff


class Ask(NamedTuple):
    """A waiting job and its record."""

    job: JobSummary
    record: Provisioning


@dataclass
class Orders:
    records: dict[str, Provisioning | None] = field(default_factory=dict)
    """By uid, those that are to change."""
    next_up: dict[str, Claim] = field(default_factory=dict)
    """By pool: a job that has long found it too full, and for which its nodes are to drain."""
    again_at: datetime | None = None


class Ordering:
    """One look at the line, straight after the planner has started all that it could."""

    def __init__(
        self,
        planner: Planner,
        moment: Moment,
        members: Mapping[str, Sequence[Member]],
        open_asks: Mapping[str, Ask],
        pace: Pace,
    ) -> None:
        self._planner, self._moment, self._members = planner, moment, members
        self._asks, self._pace = open_asks, pace
        self._orders = Orders()
        self._closed: set[str] = set()
        """The pools that a job is waiting for. None may pass it, or a gang would wait for ever."""
        self._asked: dict[TeamKey, Holding] = defaultdict(Holding)
        self._room = {
            pool.name: pool.spec.max_nodes
            - sum(it.is_busy or it.is_leaving for it in members[pool.name])
            for pool in moment.cluster.pools
        }

    def orders(self) -> Orders:
        for job, record in self._asks.values():
            if not record.retry_at:
                self._review(job, record)
            elif self._is_past(record.retry_at):
                self._orders.records[job.uid] = None  # unless it gets to ask again below
        lanes = [lane for lane in self._planner.line if lane.key.is_admitted]
        lines = (self._due(lane.jobs) for lane in lanes if growths(lane.head, self._moment.cluster))
        rest = {head.uid: (head, line) for line in lines if (head := next(line, None))}
        successors: dict[str, JobSummary] = {}
        for job in in_turn(
            [head for head, _ in rest.values()],
            self._moment.cluster,
            lambda it: turn_of(
                it, self._moment, self._planner.ledger.usage(), self._planner.policy
            ),
            lambda it: successors.pop(it.uid, None),
        ):
            _, line = rest.pop(job.uid)
            if self._ask(job) and (following := next(line, None)):
                successors[job.uid], rest[following.uid] = following, (following, line)
        return self._orders

    def _review(self, job: JobSummary, record: Provisioning) -> None:
        lane, ends = self._planner.line.lane_of(job.uid), asks.booking_ends(record, job)
        if lane and lane.key.is_admitted and ends and self._is_past(ends):
            now, retry = self._moment.now, self._pace.retry
            self._orders.records[job.uid] = asks.given_up(record, job, now, retry)
        else:
            self._count(job, record)

    def _due(self, jobs: Sequence[JobSummary]) -> Iterator[JobSummary]:
        """Room often comes in a moment, as when jobs yield, and that costs no new node."""
        for job in jobs:
            ask = self._asks.get(job.uid)
            due = ask.record.retry_at if ask else job.waiting_since + self._pace.ask_after
            if due and not job.hold and self._is_past(due):
                yield job

    def _ask(self, job: JobSummary) -> bool:
        before = ask.record if (ask := self._asks.get(job.uid)) else None
        choices = [it for it in self._choices(job, before) if it.pool.name not in self._closed]
        for growth in choices:
            if growth.nodes <= self._room[growth.pool.name]:
                record = asks.new_record(job, growth, before, self._moment.now)
                self._orders.records[job.uid] = record
                self._count(job, record)
                return True
        if awaited := next(filter(self._could_drain, choices), None):
            self._queue_for(job, awaited)
        return False

    def _choices(self, job: JobSummary, before: Provisioning | None) -> list[Growth]:
        """Within the team's caps. After a failure, the pools that follow that one come first."""
        cluster = self._moment.cluster
        team, found = cluster.teams.of(job.namespace), growths(job, cluster)
        held = self._planner.ledger.usage().holding(team, cluster.teams) + self._asked[team.key]
        failed = before.pool if before and before.failures else None
        first = next((index + 1 for index, it in enumerate(found) if it.pool.name == failed), 0)
        return [
            growth
            for growth in found[first:] + found[:first]
            if has_room(team, held, _holding(job, growth.pool.sample.gpu_type))
        ]

    def _could_drain(self, growth: Growth) -> bool:
        lasting = sum(member.stays_busy for member in self._members[growth.pool.name])
        return growth.nodes <= growth.pool.spec.max_nodes - lasting

    def _queue_for(self, job: JobSummary, growth: Growth) -> None:
        """The pool drains for it when it would earn a reservation, if its nodes were there."""
        self._closed.add(growth.pool.name)
        policy = self._planner.policy
        patience = policy.reserve_gang_after if growth.nodes > 1 else policy.reserve_after
        if not job.reservation and self._is_past(job.waiting_since + patience):
            self._orders.next_up[growth.pool.name] = Claim(job.uid, growth.nodes, asked=None)

    def _count(self, job: JobSummary, record: Provisioning) -> None:
        if record.pool in self._room:
            self._room[record.pool] -= record.nodes
        team = self._moment.cluster.teams.of(job.namespace)
        self._asked[team.key] += _holding(job, record.gpu_type)

    def _is_past(self, time: datetime) -> bool:
        """If not, the line is looked at again when it is."""
        if time > self._moment.now:
            self._orders.again_at = min(time, self._orders.again_at or time)
        return time <= self._moment.now


def _holding(job: JobSummary, gpu_type: str | None) -> Holding:
    return Holding.of(job.demand.gpus_on(gpu_type), gpu_type)
