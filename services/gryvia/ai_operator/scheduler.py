"""Hands out the cluster's room. It is the one place where that happens, so none is given twice.

A placement or hold takes its room at once, and is stored afterwards with the job's resourceVersion
as a precondition. It is therefore kept exactly as long as that version: any later one either
contains it or has made it impossible.
"""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol

from gryvia.ai_operator.lifecycle.stopping import PARTING_SECONDS
from gryvia.ai_operator.lifecycle.waiting import HOLD_MARGIN
from gryvia.ai_operator.reasons import Reasons
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.scheduling.backfill import Start
from gryvia.scheduling.explain import Blocked
from gryvia.scheduling.ledger import owner_of
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import within_cap
from gryvia.scheduling.planner import Planner, Verdict
from gryvia.scheduling.pools import Kept
from gryvia.scheduling.reservations import FRESH_LOOK
from gryvia.schema.attempt import Attempt
from gryvia.schema.job_status import Hold, Reservation
from gryvia.schema.slices import Victim
from gryvia.schema.summary import JobSummary


@dataclass(frozen=True)
class Bid:
    """What one version of a job asks of the scheduler."""

    job: JobSummary
    admitted: bool = False
    could_use_room: bool = False
    awaits_word: bool = False
    """Whether another service's decision is stored, and about to be heard."""
    nominees: list[Victim] | None = None


@dataclass
class Case:
    """A job's latest bid, and what has come of it."""

    bid: Bid
    reservation: Reservation | None = None
    verdict: Verdict | None = None
    verdict_since: datetime | None = None
    answer: Hold | str | None = None
    handed_out: bool = False
    """Whether its placement may be stored at any time, and so cannot be taken back."""

    @property
    def is_promised(self) -> bool:
        return isinstance(self.verdict, Start) or self.answer is not None


class Supplier(Protocol):
    """Whoever can get more nodes."""

    def kept(self, planner: Planner, moment: Moment) -> Kept:
        """Before a decision: the nodes that have come for certain jobs."""

    def order(self, planner: Planner, moment: Moment) -> datetime | None:
        """After it: ask for more. Returns when it needs another pass, if it does."""


class Wake(Protocol):
    def __call__(self, uid: str, /, *, can_wait: bool = False) -> None: ...


class Scheduler:
    def __init__(self, context: Context, wake: Wake) -> None:
        self.inventory = Inventory(context, self.request_pass, self.wake_residents)
        self.supplier: Supplier | None = None
        self._planner = Planner(self.inventory.ledger, context.settings.policy)
        self._wake = wake
        self._passes = WorkQueue("scheduling", self._pass, workers=1)
        self._cases: dict[str, Case] = {}
        self._unanswered: dict[str, Case] = {}
        """Those that no pass has seen yet."""
        self._reasons = Reasons(self._planner)
        self._has_news = False
        self._preemptors: dict[tuple[str, int], JobSummary] = {}

    def update(self, bid: Bid) -> None:
        job, old = bid.job, self._cases.get(bid.job.uid)
        is_same_version = old and old.bid.job.resource_version == job.resource_version
        if old and is_same_version and (old.is_promised or old.bid == bid):
            return
        self._release_victims(old)
        case = self._cases[job.uid] = Case(bid, _reservation_after(old, bid))
        wants_nodes = bid.admitted and bid.could_use_room
        if wants_nodes and old and isinstance(old.verdict, Blocked):
            case.verdict, case.verdict_since = old.verdict, old.verdict_since
        self._unanswered.pop(job.uid, None)
        if wants_nodes or bid.nominees is not None:
            self._unanswered[job.uid] = case
        self.inventory.track_job(job)
        if job.reservation is not case.reservation:
            job = job.model_copy(update={"reservation": case.reservation})
        in_line = bid.could_use_room or case.reservation is not None
        self._planner.track(job, in_line=in_line, is_admitted=wants_nodes)
        for victim in job.hold.victims if job.hold else ():
            self._preemptors[victim.uid, victim.attempt] = job
            self._wake(victim.uid)
        self.request_pass()

    def withdraw(self, uid: str) -> None:
        """Forget the job, and free its room."""
        self._unanswered.pop(uid, None)
        if case := self._cases.pop(uid, None):
            self._release_victims(case)
            self.inventory.track_job(case.bid.job, gone=True)
            self._planner.forget(case.bid.job)
            self.request_pass()

    def hand_out(self, uid: str) -> Case:
        """The job's case, for its next status."""
        case = self._cases[uid]
        if isinstance(start := case.verdict, Start) and not case.handed_out:
            job, cluster = case.bid.job, self.inventory.cluster
            usage = self.inventory.ledger.usage(without=[owner_of(job)])
            case.handed_out = within_cap(job, cluster, usage, len(start.nodes), start.gpu_type)
            if not case.handed_out:  # the cap or the holds changed after the pass
                self.withdraw(uid)
                self.update(case.bid)
        return self._cases[uid]

    def preemptor_of(self, job: JobSummary) -> str | None:
        """Whom the job must yield to, and why. Jobs of other namespaces are never named."""
        attempt = job.active_attempt
        other = self._preemptors.get((job.uid, attempt.number)) if attempt else None
        if not (attempt and other):
            return None
        team_of = self.inventory.cluster.teams.of
        is_teammate = team_of(other.namespace).key == team_of(job.namespace).key
        stranger = "a job of the same team" if is_teammate else "another team's job"
        who = other.name if other.namespace == job.namespace else stranger
        if attempt.backfill and other.reservation:
            return f"{who}, in whose reservation it ran as backfill"
        if is_teammate:
            return f"{who}, which has priority {other.priority}"
        return f"{who}, which takes back GPUs that its team is guaranteed"

    def victims_due(self, job: JobSummary, now: datetime) -> datetime | None:
        """When the last victim of the job's hold must have stopped, while any is left."""
        due = []
        for victim in job.hold.victims if job.hold else ():
            case = self._cases.get(victim.uid)
            attempt = case.bid.job.active_attempt if case else None
            if attempt and attempt.number == victim.attempt:
                due.append(_stopped_by(attempt, now))
        return max(due, default=None)

    async def run(self) -> None:
        await self._passes.run()

    def _release_victims(self, case: Case | None) -> None:
        hold = case.bid.job.hold if case else None
        for victim in hold.victims if hold else ():
            self._preemptors.pop((victim.uid, victim.attempt), None)

    def wake_residents(self, nodes: Collection[str]) -> None:
        for runner in self._planner.runners.on(nodes):
            self._wake(runner.job.uid)

    def request_pass(self) -> None:
        if len(self._planner.line) or self._unanswered:
            self._has_news = True
            self._passes.add(None)

    async def _pass(self, _key: None) -> None:
        began, planner = time.perf_counter(), self._planner
        moment = self.inventory.moment()
        if self.supplier:
            moment = moment._replace(kept=self.supplier.kept(planner, moment))
        decisions = planner.decide(moment)
        for uid, start in decisions.starts.items():
            self._tell(uid, start, moment.now)
        for uid, reservation in decisions.reservations.items():
            self._cases[uid].reservation = reservation
            self._wake(uid)
        unanswered, self._unanswered = self._unanswered, {}
        if self._has_news or not self._reasons.is_behind:
            self._has_news = False
            self._reasons.outdate(unanswered)
        self._reasons.catch_up(moment, partial(self._tell, now=moment.now))
        for uid, case in unanswered.items():
            if case.bid.nominees is not None and not case.is_promised:
                case.answer = self._weigh(case.bid, moment)
                self._wake(uid)
        if self.supplier and (due := self.supplier.order(planner, moment)):
            self._passes.add_after(None, (due - moment.now).total_seconds())
        if self._reasons.is_behind:
            self._passes.add_after(None, self._reasons.seconds_to_rest)
        if len(planner.line):
            again = min(filter(None, [planner.reservations.next_grant, moment.now + FRESH_LOOK]))
            self._passes.add_after(None, (again - moment.now).total_seconds())
        await asyncio.sleep(time.perf_counter() - began)  # passes take half the time at most

    def _tell(self, uid: str, verdict: Verdict, now: datetime) -> None:
        if verdict != (case := self._cases[uid]).verdict:
            case.verdict, case.verdict_since = verdict, now
            is_reworded = isinstance(verdict, Blocked) and verdict.reason is case.bid.job.wait
            self._wake(uid, can_wait=is_reworded)

    def _weigh(self, bid: Bid, moment: Moment) -> Hold | str:
        """Check a nomination against this view, and hold the room if it stands."""
        planner, nominees = self._planner, bid.nominees or []
        job = planner.line.get(bid.job.uid)
        if not (job and bid.could_use_room) or job.hold:
            return "the job is no longer waiting for room"
        runners = ((planner.runners.get(it.uid), it.attempt) for it in nominees)
        victims = [it for it, number in runners if it and it.attempt.number == number]
        if len(victims) < len(nominees):
            return "a victim has already stopped"
        if isinstance(plan := planner.check(job, victims, moment), str):
            return plan
        # The plan may count on the nodes or the quota of others that are stopping already.
        team_of, nodes = moment.cluster.teams.of, set(plan.start.nodes)
        awaited = victims + [
            other
            for other in planner.leaving()
            if team_of(other.job.namespace).key == team_of(job.namespace).key
            or not nodes.isdisjoint(other.cards)
        ]
        stopped = max(moment.now, *(_stopped_by(it.attempt, moment.now) for it in awaited))
        return planner.hold(plan, stopped + HOLD_MARGIN)


def _reservation_after(old: Case | None, bid: Bid) -> Reservation | None:
    """What is stored counts only at start-up, since a later plan may not be stored yet."""
    job = bid.job
    if not (job.is_waiting and (bid.could_use_room or bid.awaits_word)):
        return None
    if old is None:
        return job.reservation
    return old.reservation if old.bid.job.turn == job.turn and old.bid.job.is_waiting else None


def _stopped_by(attempt: Attempt, now: datetime) -> datetime:
    """At the latest, if it uses all its time for saving and then all its time for parting."""
    deadline = attempt.deadline or now + timedelta(seconds=attempt.grace_seconds)
    may_save = attempt.saving or not attempt.outcome
    return deadline + timedelta(seconds=PARTING_SECONDS if may_save else 0)
