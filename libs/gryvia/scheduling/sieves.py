"""Cheap tests that spare a pass most placements. Each is needed, and none is enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache

from gryvia.scheduling.backfill import Booking, outranks
from gryvia.scheduling.gang import Gang
from gryvia.scheduling.grid import GPU, Mask
from gryvia.scheduling.ledger import Ledger, Usage
from gryvia.scheduling.line import Lane, Line, Size
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.runners import UNKNOWN
from gryvia.scheduling.turns import may_be_guaranteed
from gryvia.schema.summary import JobSummary

BACKFILL_DEPTH = 1000
"""How far down a lane a job is looked for whose time limit lets it pass the head."""


class _Shrinking:
    """The sizes that pass a test which, once failed, stays failed."""

    def __init__(self, ledger: Ledger, test: Callable[[Size, Usage], bool]) -> None:
        self._ledger, self._test = ledger, test
        self._passed_under: dict[Size, Usage] = {}
        self._failed: set[Size] = set()

    def __contains__(self, size: Size) -> bool:
        usage = self._ledger.usage()
        if size not in self._failed and self._passed_under.get(size) is not usage:
            self._passed_under[size] = usage
            if not self._test(size, usage):
                self._failed.add(size)
        return size not in self._failed


class Hope:
    """Which lanes might find room. It is for one moment, in which room only shrinks."""

    def __init__(
        self, line: Line, moment: Moment, ledger: Ledger, bookings: Sequence[Booking]
    ) -> None:
        self._line, self._cluster, self._now = line, moment.cluster, moment.now
        self._ledger, self._bookings = ledger, bookings
        self._free_cards = lru_cache(maxsize=1)(self._count_cards)
        self._with_room = _Shrinking(ledger, self._has_room)
        self._with_time = _Shrinking(ledger, self._has_time)
        self._is_privileged = cache(self._may_outrank)

    def __bool__(self) -> bool:
        return any(self._sizes())

    def lanes(self) -> list[Lane]:
        lanes: list[Lane] = []
        for size in self._sizes():
            admitted = self._line.admitted(size)
            lanes += admitted if size in self._with_time else self._privileged(admitted)
        return lanes

    def privileged_lanes(self) -> list[Lane]:
        """Those that may not have to mind some reservation."""
        return self._privileged(lane for it in self._sizes() for lane in self._line.admitted(it))

    def is_left_for(self, job: JobSummary) -> bool:
        lane = self._line.lane_of(job.uid)
        if not (lane and lane.size in self._with_room and self._has_cap(lane)):
            return False
        if lane.size in self._with_time or job.hold or job.reservation:
            return True
        usage, nodes = self._ledger.usage(), self._cluster.eligible(job)
        in_its_way = (it.job for it in self._bookings if not nodes.isdisjoint(it.nodes))
        return any(outranks(job, holder, self._cluster, usage) for holder in in_its_way)

    def _sizes(self) -> Iterator[Size]:
        return (size for size in self._line.sizes if size in self._with_room)

    def _privileged(self, lanes: Iterable[Lane]) -> list[Lane]:
        return [lane for lane in lanes if self._is_privileged(lane.namespace)]

    def _may_outrank(self, namespace: str) -> bool:
        teams = self._cluster.teams
        team, holders = teams.of(namespace), (teams.of(it.job.namespace) for it in self._bookings)
        is_holder = any(holder.key == team.key for holder in holders)
        return is_holder or may_be_guaranteed(team, teams, self._ledger.usage())

    def _count_cards(self, usage: Usage) -> tuple[float, float]:
        free = usage.free_on(self._cluster.grid)[GPU]
        return free.sum().item(), free.max(initial=0).item()

    def _has_room(self, size: Size, usage: Usage) -> bool:
        in_all, on_one = self._free_cards(usage)
        if size.cards_per_pod > on_one or size.cards > in_all:
            return False
        return Gang(size.sample, self._cluster, usage).may_fit()

    def _has_time(self, size: Size, usage: Usage) -> bool:
        """Whether reservations and maintenance leave room for any of its time limits."""
        cluster, bookings, now = self._cluster, self._bookings, self._now
        if not bookings and cluster.grid.maintenance is None:
            return True

        def usable_for(seconds: float) -> Mask | None:
            ends = now.timestamp() + seconds
            closed = (it for it in bookings if not (it.is_after(ends) or it.lends_until(ends, now)))
            return cluster.usable_until(ends, frozenset().union(*(it.nodes for it in closed)))

        limits = self._line.limits(size)
        choices = [usable_for(it) for it in {min(limits), max(limits)}] if limits else []
        if any(lane.key.is_inference for lane in self._line.admitted(size)):
            choices.append(cluster.grid.outside(frozenset().union(*(it.nodes for it in bookings))))
        return any(Gang(size.sample, cluster, usage, usable).may_fit() for usable in choices)

    def _has_cap(self, lane: Lane) -> bool:
        teams, head = self._cluster.teams, lane.head
        team = teams.of(head.namespace)
        if team.max_gpus is None or not lane.size.cards or head.hold:
            return True
        return self._ledger.usage().gpus_of(team, teams) + lane.size.cards <= team.max_gpus


class Passing:
    """Goes down a lane whose head lacks time, to the jobs that might not."""

    def __init__(self, lane: Lane, now: datetime) -> None:
        self._jobs, self._now = iter(lane.jobs[1:BACKFILL_DEPTH]), now
        self._too_late, self._unknown_has_failed = UNKNOWN, False

    def fail(self, job: JobSummary) -> None:
        if job.hold:  # it waits for its own victims, which says nothing of the others
            return
        ends = job.latest_end(self._now)
        self._too_late = min(self._too_late, ends)
        self._unknown_has_failed |= ends == UNKNOWN

    def next(self) -> JobSummary | None:
        return next(filter(self._may_pass, self._jobs), None)

    def _may_pass(self, job: JobSummary) -> bool:
        ends = job.latest_end(self._now)
        return not self._unknown_has_failed if ends == UNKNOWN else ends < self._too_late
