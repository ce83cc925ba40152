"""The scheduler without its I/O. The services, the forecast and the simulator all run this one.

It is told of jobs as they change, so that a decision costs as much as there are shapes waiting,
however many jobs there are.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Self

from gryvia.scheduling.backfill import Leeway, Start, leeway, outranks, seat
from gryvia.scheduling.explain import Blocked, explain
from gryvia.scheduling.grounds import Grounds, has_grounds
from gryvia.scheduling.ledger import Ledger, Usage, owner_of
from gryvia.scheduling.line import Lane, Line
from gryvia.scheduling.maintenance import contender
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import place
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.reservations import Change, Reservations
from gryvia.scheduling.runners import Runner, Runners
from gryvia.scheduling.sieves import Hope, Passing
from gryvia.scheduling.turns import Turn, in_turn, turn_of
from gryvia.scheduling.victims import Preemption, Yielding
from gryvia.schema.attempt import Attempt
from gryvia.schema.job_status import Hold, Reservation, Wait
from gryvia.schema.slices import Victim
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import TeamKey

Verdict = Start | Blocked
PREEMPTORS_TRIED = 8
"""Of each team's shapes, in one pass."""
CAP_IS_RESERVED = "Waiting behind a larger job of the team, for which its quota is reserved."


@dataclass
class Decisions:
    starts: dict[str, Start] = field(default_factory=dict)
    """By uid, in the order in which they were made."""
    reservations: dict[str, Reservation | None] = field(default_factory=dict)
    """Those that were made, moved or given up."""


class Planner:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self.ledger, self.policy = ledger, policy
        self.line, self.runners = Line(), Runners()
        self.reservations = Reservations(policy, ledger, self.runners)
        self.ripens: datetime | None = None
        """When a victim that `preemptions` last had to pass over has had its minimum run."""
        self._holders: dict[str, JobSummary] = {}

    def copy(self) -> Self:
        """A planner that goes its own way from here."""
        twin = copy(self)
        twin.ledger, twin.line = self.ledger.copy(), self.line.copy()
        twin.runners, twin._holders = self.runners.copy(), self._holders.copy()
        twin.reservations = self.reservations.copy(twin.ledger, twin.runners)
        return twin

    def track(self, job: JobSummary, *, in_line: bool = True, is_admitted: bool = True) -> None:
        """A waiting job that is not admitted never starts, but may reserve and preempt."""
        self.ledger.track_job(job)
        self._enter(job, in_line and job.is_waiting and not job.placed_by, is_admitted)
        attempt, before = job.active_attempt, self.runners.pop(job.uid)
        if before and before.owner != (owner_of(job) if attempt else None):
            self.reservations.note_end(before)
        if attempt:
            self.runners.add(runner := Runner.of(job, attempt))
            self.reservations.note_start(runner)
        if job.hold:
            self._holders[job.uid] = job
        else:
            self._holders.pop(job.uid, None)

    def forget(self, job: JobSummary) -> None:
        self.ledger.track_job(job, gone=True)
        self._enter(job, in_line=False, is_admitted=False)
        self._holders.pop(job.uid, None)
        if runner := self.runners.pop(job.uid):
            self.reservations.note_end(runner)

    def decide(self, moment: Moment) -> Decisions:
        """Start what may start. Each decision is tracked at once, as if it were stored."""
        decisions = Decisions()
        self._start_on_kept_nodes(moment, decisions)
        self._reserve(self.reservations.revisions(moment), decisions)
        for job in [*self._holders.values(), *(it.job for it in self.reservations.bookings)]:
            lane = self.line.lane_of(job.uid)
            start = self.seat(job, moment) if lane and lane.key.is_admitted else None
            if start and (job.hold or not self._is_outranked(job, moment)):
                self._start(job, start, moment, decisions)
        self._start_in_turn(moment, decisions)
        grants = self.reservations.grants(self.line, moment, partial(self._turn, moment))
        self._reserve(grants, decisions)
        for uid in decisions.starts:
            decisions.reservations.pop(uid, None)
        return decisions

    def seat(self, job: JobSummary, moment: Moment) -> Start | None:
        """Where the job would start if it were its turn."""
        usage = self._usage_for(job)
        return seat(job, self.leeway(job, moment), moment, usage)

    def leeway(self, job: JobSummary, moment: Moment) -> Leeway:
        return leeway(job, self.reservations.bookings, moment, self._usage_for(job))

    def explain(self, job: JobSummary, moment: Moment, *, first: bool = True) -> Blocked:
        """Why `seat` finds nothing."""
        cluster, usage, left = moment.cluster, self._usage_for(job), self.leeway(job, moment)
        if left.cap_is_barred and place(job, cluster, usage, moment.now):
            return Blocked(Wait.TEAM_AT_CAP, CAP_IS_RESERVED)
        return explain(job, cluster, usage, moment.now, left.barred, first=first)

    def preemptions(
        self, moment: Moment, is_ready: Callable[[JobSummary], bool] = lambda _job: True
    ) -> Iterator[Preemption]:
        """At most one for each team, since its next depends on whether that one is carried out.

        Each is worked out when asked for. Nothing may be tracked between two.
        """
        self.ripens, cluster = None, moment.cluster
        if not len(self.line):
            return
        usage = self._usage_after(leaving := self.leaving())
        heads = {job.uid: job for job in (contender(lane, moment) for lane in self.line)}
        heads |= {booking.job.uid: booking.job for booking in self.reservations.bookings}
        jobs = [job for job in heads.values() if is_ready(job) and has_grounds(job, cluster, usage)]
        spoken_for = set(leaving)
        tries: Counter[TeamKey] = Counter()

        def is_tried(job: JobSummary) -> bool:
            most = PREEMPTORS_TRIED + bool(job.reservation)
            return not job.hold and tries[cluster.teams.of(job.namespace).key] < most

        for job in in_turn(jobs, cluster, partial(self._turn, moment), keep=is_tried):
            tries[team := cluster.teams.of(job.namespace).key] += not job.reservation
            grounds = Grounds(job, moment, usage, self.policy)
            suspects = (it for it in grounds.suspects(self.runners) if it not in spoken_for)
            if not (candidates := grounds.candidates(suspects)):
                continue
            plan = self._yielding(grounds, leaving).choose(candidates)
            if isinstance(plan, datetime):
                self.ripens = min(plan, self.ripens or plan)
            elif plan:
                tries[team] = PREEMPTORS_TRIED + 1
                spoken_for.update(plan.victims)
                yield plan

    def check(self, job: JobSummary, victims: Sequence[Runner], moment: Moment) -> Preemption | str:
        """Another's plan as it stands in this view, or the objection to it."""
        leaving = self.leaving()
        if any(victim in leaving for victim in victims):
            return "a victim is already stopping"
        grounds = Grounds(job, moment, self._usage_after(leaving), self.policy)
        return self._yielding(grounds, leaving).check(victims)

    def hold(self, plan: Preemption, expires: datetime) -> Hold:
        """Keep the plan's room for its job while the victims stop."""
        victims = [Victim(uid=it.job.uid, attempt=it.attempt.number) for it in plan.victims]
        hold = Hold(nodes=list(plan.start.nodes), victims=victims, expires=expires)
        self._amend(plan.job, hold=hold)
        return hold

    def leaving(self) -> list[Runner]:
        """Those that are stopping, or are named in a hold."""
        holds = (job.hold for job in self._holders.values() if job.hold)
        named = {(victim.uid, victim.attempt) for hold in holds for victim in hold.victims}
        found = (self.runners.get(uid) for uid, _ in sorted(named))
        victims = (it for it in found if it and it.owner[1:] in named)
        return list(dict.fromkeys([*self.runners.stopping, *victims]))

    def _enter(self, job: JobSummary, in_line: bool, is_admitted: bool) -> None:
        self.line.discard(job.uid)
        if in_line:
            self.line.add(job, is_admitted)
        if job.reservation or self.reservations.bookings:
            self.reservations.track(job.uid, job if in_line else None)

    def _usage_for(self, job: JobSummary) -> Usage:
        return self.ledger.usage(without=[owner_of(job)] if job.hold else ())

    def _usage_after(self, leaving: Sequence[Runner]) -> Usage:
        """What a team is giving back already, it neither borrows nor has of its guarantee."""
        return self.ledger.usage(without=(runner.owner for runner in leaving))

    def _turn(self, moment: Moment, job: JobSummary) -> Turn:
        return turn_of(job, moment, self.ledger.usage(), self.policy)

    def _reserve(self, changes: Iterator[Change], decisions: Decisions) -> None:
        for job, reservation in changes:
            self._amend(job, reservation=reservation)
            decisions.reservations[job.uid] = reservation

    def _amend(self, job: JobSummary, **fields: object) -> None:
        lane = self.line.lane_of(job.uid)
        self.track(job.model_copy(update=fields), is_admitted=bool(lane and lane.key.is_admitted))

    def _hope(self, moment: Moment) -> Hope:
        return Hope(self.line, moment, self.ledger, self.reservations.bookings)

    def _is_outranked(self, holder: JobSummary, moment: Moment) -> bool:
        cluster, usage = moment.cluster, self.ledger.usage()
        heads = (lane.head for lane in self._hope(moment).privileged_lanes())
        return any(outranks(it, holder, cluster, usage) and self.seat(it, moment) for it in heads)

    def _start_on_kept_nodes(self, moment: Moment, decisions: Decisions) -> None:
        """Nodes that came for a job are paid for already, so it minds no turn or reservation."""
        cluster = moment.cluster
        for uid, own in moment.kept.open_to.items():
            job, lane = self.line.get(uid), self.line.lane_of(uid)
            if not (job and lane and lane.key.is_admitted):
                continue
            others = frozenset(cluster.grid.names) - own
            if found := place(job, cluster, self._usage_for(job), moment.now, others):
                start = Start(found.nodes, found.gpu_type, is_provided=True)
                self._start(job, start, moment, decisions)

    def _start_in_turn(self, moment: Moment, decisions: Decisions) -> None:
        """Room only shrinks during this, so a lane whose head found none is not tried again."""
        if not len(self.line):
            return
        hope = self._hope(moment)
        successors: dict[str, JobSummary | None] = {}
        passing: dict[Lane, Passing] = {}
        for job in in_turn(
            (lane.head for lane in hope.lanes()),
            moment.cluster,
            partial(self._turn, moment),
            lambda it: successors.pop(it.uid, None),
            hope.is_left_for,
        ):
            lane = self.line.lane_of(job.uid)
            assert lane
            if start := self.seat(job, moment):
                self._start(job, start, moment, decisions)
                if not (len(self.line) and hope):
                    return
            elif lane in passing or job.hold or self._is_short_of_time(job, moment):
                passing.setdefault(lane, Passing(lane, moment.now)).fail(job)
            else:
                continue
            following = passing[lane].next() if lane in passing else next(iter(lane.jobs), None)
            successors[job.uid] = following

    def _is_short_of_time(self, job: JobSummary, moment: Moment) -> bool:
        """Whether it would fit but for a reservation or a maintenance time."""
        cluster = moment.cluster
        is_timed = self.reservations.bookings or cluster.grid.maintenance is not None
        return bool(is_timed and place(job, cluster, self.ledger.usage()))

    def _start(self, job: JobSummary, start: Start, moment: Moment, decisions: Decisions) -> None:
        attempt = Attempt(
            number=owner_of(job)[2],
            team=moment.cluster.teams.of(job.namespace).name,
            nodes=list(start.nodes),
            gpus=job.demand.gpus_of(len(start.nodes), start.gpu_type),
            gpu_type=start.gpu_type,
            scheduled_at=moment.now,
            backfill=start.backfill or None,
        )
        self.track(
            job.model_copy(update={"attempts": [attempt], "hold": None, "reservation": None})
        )
        decisions.starts[job.uid] = start

    def _yielding(self, grounds: Grounds, leaving: Sequence[Runner]) -> Yielding:
        return Yielding(grounds, leaving, self.ledger, self.reservations.bookings)
