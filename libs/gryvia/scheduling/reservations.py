"""Which blocked jobs have a reservation, on which nodes, and for when.

A reservation names the nodes that will be free first, by the time limits of the jobs there. It
moves whenever other nodes become free sooner.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from datetime import UTC, datetime, timedelta
from typing import Self

from gryvia.scheduling.backfill import Booking, has_backfilled
from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.explain import impossibility
from gryvia.scheduling.grid import GPU
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.line import Lane
from gryvia.scheduling.maintenance import contender
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import Placement, place, within_cap
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.runners import UNKNOWN, Runner, Runners
from gryvia.scheduling.search import shortest_prefix
from gryvia.scheduling.turns import Turn, in_turn
from gryvia.schema.job_status import Reservation
from gryvia.schema.summary import JobSummary

MOST_RESERVATIONS = 16
FRESH_LOOK = timedelta(minutes=10)
"""How long a plan stands that no job has upset. Other pods come and go without telling it."""
Change = tuple[JobSummary, Reservation | None]


class Reservations:
    """It proposes changes, and learns of them as of anything else: through `track`."""

    def __init__(self, policy: Policy, ledger: Ledger, runners: Runners) -> None:
        self.bookings: list[Booking] = []
        """Oldest first."""
        self.next_grant: datetime | None = None
        """When the next job will have waited long enough for one."""
        self._policy, self._ledger, self._runners = policy, ledger, runners
        self._cluster: Cluster | None = None
        self._looked: dict[str, datetime] = {}
        """When each holder, and each job that can have no reservation, was last planned in full."""
        self._next_review: datetime | None = None
        """Till then only new heads can have earned one. None if any head may have."""
        self._ended: list[Runner] = []
        self._last_starts: dict[str | tuple[str, str], datetime] = {}

    def copy(self, ledger: Ledger, runners: Runners) -> Self:
        twin = copy(self)
        twin._ledger, twin._runners = ledger, runners
        twin._looked, twin._last_starts = self._looked.copy(), self._last_starts.copy()
        twin._ended = self._ended.copy()
        return twin

    def track(self, uid: str, job: JobSummary | None) -> None:
        """`job` is given while it is in line."""
        others = [booking for booking in self.bookings if booking.job.uid != uid]
        if before := next((it for it in self.bookings if it.job.uid == uid), None):
            after = job.reservation if job and job.priority == before.job.priority else None
            if not after or (before.nodes and before.nodes.isdisjoint(after.nodes)):
                self._next_review = None  # it no longer stands in the way of the same jobs
        if not job:
            self._looked.pop(uid, None)  # or on its return it would pass for one that can have none
        elif job.reservation:
            others.append(Booking.of(job, job.reservation))
            others.sort(key=lambda it: (it.reservation.since, it.job.place_in_line))
        self.bookings = others

    def note_start(self, runner: Runner) -> None:
        job, at = runner.job, runner.attempt.scheduled_at
        for key in (job.demand.shape, job.shape):
            self._last_starts[key] = max(at, self._last_starts.get(key, at))
        if len(self._last_starts) > 10_000:
            since = at - self._policy.reserve_after
            recent = sorted(self._last_starts.items(), key=lambda each: each[1])[-5000:]
            self._last_starts = {key: time for key, time in recent if time > since}

    def note_end(self, runner: Runner) -> None:
        if self.bookings:
            self._ended.append(runner)
            # A mirror never revises, and so would keep them all.
            if len(self._ended) > 1000:
                self._ended, self._cluster = [], None

    def revisions(self, moment: Moment) -> Iterator[Change]:
        """Each must be tracked before the next is asked for."""
        ended, self._ended = self._ended, []
        if moment.cluster is not self._cluster:
            self._cluster, self._looked, self._next_review = moment.cluster, {}, None
        since = moment.now - FRESH_LOOK
        self._looked = {uid: time for uid, time in self._looked.items() if time > since}
        for booking in self.bookings:
            job = booking.job
            if job.hold:  # its room is settled, and would count against it
                self._looked.pop(job.uid, None)
                continue
            if job.uid not in self._looked:
                plan = self._plan_in_full(job, moment)
            elif self._is_upset(booking, ended, moment.cluster):
                near = self._runners.on(booking.reservation.nodes)
                plan = self._plan(job, near, moment) or self._plan_in_full(job, moment)
            else:
                continue
            if plan != booking.reservation:
                yield job, plan

    def grants(
        self, lanes: Iterable[Lane], moment: Moment, turn: Callable[[JobSummary], Turn]
    ) -> Iterator[Change]:
        """For the heads that have waited long enough, in their teams' turn.

        Nodes serve one reservation at a time, which keeps most of them free of any. A job whose
        shape has not started for `reserve_after` gets one beside those of other teams.
        """
        now, waiting, starved = moment.now, [], set()
        if self._next_review and now < min(self._next_review, self.next_grant or self._next_review):
            lanes = [lane for lane in lanes if lane.considered is not lane.jobs[0]]
        else:
            self._next_review, self.next_grant = now + FRESH_LOOK, None
        for lane in lanes:
            lane.considered = lane.head
            if (served_until := self._served_until(lane)) and served_until > now:
                self.next_grant = min(served_until, self.next_grant or served_until)
                continue
            job = contender(lane, moment)
            earned, starves = self._times(job, lane, moment.cluster)
            if (later := earned if earned > now else starves) > now:
                self.next_grant = min(later, self.next_grant or later)
            if earned <= now and not (job.reservation or job.hold or job.uid in self._looked):
                waiting.append(job)
                if starves <= now:
                    starved.add(job.uid)

        def is_open_to(job: JobSummary) -> bool:
            has_place = len(self.bookings) < MOST_RESERVATIONS
            return has_place and not self._has_rival(job, job.uid in starved, moment.cluster)

        for job in in_turn(filter(is_open_to, waiting), moment.cluster, turn, keep=is_open_to):
            if plan := self._plan_in_full(job, moment):
                yield job, plan

    def _served_until(self, lane: Lane) -> datetime | None:
        """A short cut for the commonest lanes: of lone pods, whose like keep starting."""
        if lane.key.is_admitted and lane.size.cards == lane.size.cards_per_pod:
            last = self._last_starts.get(lane.head.demand.shape)
            return last and last + self._policy.reserve_after
        return None

    def _times(self, job: JobSummary, lane: Lane, cluster: Cluster) -> tuple[datetime, datetime]:
        """When it has earned a reservation, and when it counts as starving."""
        size, policy, since = lane.size, self._policy, job.waiting_since
        # At its team's cap, only its teammates' starts show that there is room for its like.
        shape = job.demand.shape if lane.key.is_admitted else job.shape
        earned = starves = max(since, self._last_starts.get(shape, since)) + policy.reserve_after
        if size.cards > size.cards_per_pod and size.cards > cluster.suitability(job).most_cards:
            earned = min(since + policy.reserve_gang_after, starves)
        return earned, starves

    def _has_rival(self, job: JobSummary, is_starved: bool, cluster: Cluster) -> bool:
        if not self.bookings:
            return False
        team, nodes = cluster.teams.of(job.namespace).key, cluster.eligible(job)
        for booking in self.bookings:
            other = booking.job
            if cluster.teams.of(other.namespace).key == team:
                if other.priority >= job.priority and not nodes.isdisjoint(cluster.eligible(other)):
                    return True
            elif not (is_starved or nodes.isdisjoint(booking.nodes)):
                return True
        return False

    def _is_upset(self, booking: Booking, ended: Collection[Runner], cluster: Cluster) -> bool:
        """Whether one that it waited for has gone, or has left room for a pod elsewhere."""
        if not ended:
            return False
        team = cluster.teams.of(booking.job.namespace)
        if not booking.nodes:
            return any(cluster.teams.of(it.job.namespace).key == team.key for it in ended)
        grid = cluster.grid
        free = self._ledger.usage().free_on(grid)[GPU]
        per_pod = max(pod_set.cards for pod_set in booking.job.demand.pod_sets)
        return any(
            not runner.attempt.backfill
            if node in booking.nodes
            else node in grid.columns and free[grid.columns[node]] >= per_pod
            for runner in ended
            for node in runner.cards
        )

    def _plan_in_full(self, job: JobSummary, moment: Moment) -> Reservation | None:
        cluster = moment.cluster
        self._looked[job.uid] = moment.now
        if impossibility(job, cluster, moment.now):
            return None
        team = cluster.teams.of(job.namespace)
        relevant = dict.fromkeys(self._runners.on(sorted(cluster.eligible(job))))
        if team.quota:
            relevant |= dict.fromkeys(self._runners.of_team(team, cluster.teams))
        return self._plan(job, relevant, moment)

    def _plan(
        self, job: JobSummary, runners: Iterable[Runner], moment: Moment
    ) -> Reservation | None:
        """Let these end, the soonest first, until the job fits. None if it never would."""
        cluster, now, usage = moment.cluster, moment.now, self._ledger.usage()
        yielding, firm = [], []
        for runner in runners:
            if runner.attempt.outcome or has_backfilled(runner, job, cluster, usage):
                yielding.append(runner.owner)
            elif not runner.stays_for_good:
                firm.append(runner)
        # Run times have a long tail, so of the jobs without a limit the newest tend to end first.
        firm.sort(key=lambda it: (it.ends, now - it.attempt.scheduled_at))
        owners, taken = [it.owner for it in firm], self._taken_before(job) | moment.kept.nodes

        def placement(ended: int, start: datetime = now) -> Placement | None:
            without = self._ledger.usage(without=[*yielding, *owners[:ended]])
            return place(job, cluster, without, start, taken)

        def when_due(ended: int) -> Placement | None:
            due = _time(firm[ended - 1].ends) if ended else None
            return placement(ended, max(now, due or now))

        found = shortest_prefix(len(firm), placement)
        if found and cluster.grid.maintenance is not None:  # which may be too near by then
            in_time = when_due(found[0])
            found = (found[0], in_time) if in_time else shortest_prefix(len(firm), when_due)
        if not found:
            return None
        ended, planned = found
        # Nodes would stand idle for a job that its team's cap keeps waiting anyway.
        has_cap = within_cap(job.asking(job.least), cluster, self._ledger.usage(without=yielding))
        nodes = sorted({*planned.nodes}) if has_cap else []
        before = job.reservation
        if ended:
            due = _time(firm[ended - 1].ends)
        else:
            due = min(before.due, now) if before and before.due else now
        return Reservation(since=before.since if before else now, nodes=nodes, due=due)

    def _taken_before(self, job: JobSummary) -> frozenset[str]:
        taken: frozenset[str] = frozenset()
        for booking in self.bookings:
            if booking.job.uid == job.uid:
                break
            taken |= booking.nodes
        return taken


def _time(timestamp: float) -> datetime | None:
    return None if timestamp == UNKNOWN else datetime.fromtimestamp(math.ceil(timestamp), UTC)
