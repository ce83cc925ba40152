"""Puts together one job's outlook: the reason, the place in line, the start and the remedies."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from gryvia.scheduling import remedies
from gryvia.scheduling.admission import Ruling, admit
from gryvia.scheduling.explain import Blocked, impossibility
from gryvia.scheduling.forecast import UP_TO_THE_CLOUD, Forecaster, Prediction
from gryvia.scheduling.growth import growths
from gryvia.scheduling.limits import never_allowed
from gryvia.scheduling.places import in_order
from gryvia.scheduling.remedies import Change, Ladder
from gryvia.schema.cost import GpuSku
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Phase, Wait
from gryvia.schema.outlook import (
    BEHIND_OTHERS,
    Basis,
    NodeCount,
    Outlook,
    Place,
    Price,
    Remedy,
    Start,
)
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import clipped

MOST_REMEDIES = 5
MOST_FINDINGS = 32
LEAST_GAIN = timedelta(minutes=1)
LEAST_GAIN_SHARE = 0.1
"""A remedy must also save this share of the wait."""

Effort = Callable[[], float]
"""How much of the time for an answer is used up, from 0 to 1."""

_NO_START = {
    Wait.SUSPENDED: "It is not in line until it is resumed.",
    Wait.HELD: "It starts when a budget has money for it.",
    Wait.NO_MATCHING_NODE: "It cannot start until the job or the nodes change.",
    Wait.VOLUME_MISSING: "It cannot start until it can have its volume.",
    Wait.TEAM_AT_CAP: "It cannot start until the job or the quota changes.",
    Wait.AWAITING_ADMISSION: "It depends on when the quota-operator answers.",
    Wait.AWAITING_GUARD: "It depends on when the checkpoint-guard answers.",
    Wait.BUS_DOWN: "It depends on when NATS is back.",
}
_VOIDED_BY_AN_EDIT = ("wait", "hold", "reservation")
_AFTER_OTHERS = "It joins the line only after other jobs have ended."
_AS_BACKFILL = " It started as backfill, and is preempted if that reservation falls due first."
_WAITS_ON_SERVICE = (Wait.AWAITING_ADMISSION, Wait.AWAITING_GUARD, Wait.BUS_DOWN)
_WAITS_ON_NODES = (
    Wait.NO_ROOM,
    Wait.NO_MATCHING_NODE,
    Wait.TEAM_AT_CAP,
    Wait.QUEUED,
    Wait.PROVISIONING,
)


@dataclass(frozen=True)
class Money:
    skus: Collection[GpuSku] = ()
    objection: Callable[[JobSummary], Ruling | None] = lambda _job: None
    """Why the budgets would hold or reject a job that asks for a ticket now."""


class Prospects:
    def __init__(self, forecaster: Forecaster, money: Money, effort: Effort = lambda: 0) -> None:
        self._forecaster, self._money, self._effort = forecaster, money, effort
        self._cluster, self._now = forecaster.cluster, forecaster.now

    def why(self, job: AIJob) -> Outlook:
        if job.spec.colony:
            return Outlook.in_colony(job, self._now)
        outlook, summary = Outlook.of_status(job, self._now), JobSummary.of(job)
        if attempt := summary.active_attempt:
            outlook.price = Price.of(summary, attempt.gpu_type, self._money.skus)
            if attempt.backfill and outlook.phase is Phase.RUNNING:
                outlook.message += _AS_BACKFILL
        elif summary.placed_by and summary.wants_to_run:
            self._leave_to_placer(outlook, summary)
        elif not (job.status.phase.is_final or job.wants_cancel or job.is_deleting):
            self._look_ahead(outlook, job, summary, self._set_aside(job, summary))
        return outlook

    def preview(self, job: AIJob) -> Outlook:
        """For a job that has all that the API server would give it, but is not stored."""
        if job.spec.colony:
            return Outlook.in_colony(job, self._now, is_stored=False)
        outlook = Outlook(namespace=job.namespace, name=job.name, as_of=self._now, message="")
        summary = JobSummary.of(job)
        ruling = self._refusal(summary, is_new=True) if summary.wants_to_run else None
        if ruling and ruling.decision is Admission.REJECTED:
            outlook.phase, outlook.message = Phase.REJECTED, ruling.message
            outlook.price = self._price(summary, None)
            outlook.remedies = self._remedies(job, None, is_stored=False)
            return outlook
        held = Blocked(Wait.HELD, ruling.message) if ruling else None
        if summary.placed_by and summary.wants_to_run and not held:
            outlook.message = f"It would be handed to {summary.placed_by}."
            self._leave_to_placer(outlook, summary)
            return outlook
        self._look_ahead(outlook, job, summary, held or self._set_aside(job, summary))
        return outlook

    def _leave_to_placer(self, outlook: Outlook, job: JobSummary) -> None:
        outlook.start = Start(message=f"When it starts is up to {job.placed_by}.")
        outlook.price = self._price(job, None)

    def _look_ahead(
        self, outlook: Outlook, job: AIJob, summary: JobSummary, aside: Blocked | None
    ) -> None:
        is_stored, prediction = outlook.uid is not None, None
        future = self._forecaster if aside else self._forecaster.with_job(summary)
        if aside:
            outlook.reason, outlook.message = aside.reason, aside.message
            outlook.start = Start(message=_NO_START.get(aside.reason, _AFTER_OTHERS))
        else:
            prediction = future.predict(summary, lambda: self._effort() < 0.5)
            outlook.start, outlook.place = prediction.start, _place(future, summary)
            _give_reason(outlook, future, summary, job.status.not_before)
        outlook.message, outlook.price = clipped(outlook.message), self._price(summary, prediction)
        if outlook.reason in _WAITS_ON_NODES:
            findings = future.census(summary).most_common(MOST_FINDINGS)
            outlook.nodes = [
                NodeCount(nodes=nodes, finding=clipped(each)) for each, nodes in findings
            ]
        if outlook.reason in (*_WAITS_ON_NODES, Wait.HELD, Wait.SUSPENDED):
            outlook.remedies = self._remedies(job, prediction, is_stored=is_stored)
        if outlook.start.basis is Basis.HISTORY and not outlook.start.later_than:
            outlook.start.by_limits = future.by_limits(summary, lambda: self._effort() < 1)

    def _set_aside(self, job: AIJob, summary: JobSummary) -> Blocked | None:
        """What keeps the job out of the line, if anything does."""
        status = job.status
        if job.spec.suspend:
            return Blocked(Wait.SUSPENDED, "It holds no GPUs and asks for none (spec.suspend).")
        if not summary.wants_to_run:
            if status.wait and status.wait in BEHIND_OTHERS:
                return Blocked(status.wait, status.message)
            if awaited := ", ".join(job.awaited):
                return Blocked(Wait.AWAITING_JOBS, f"Waiting for {awaited} to succeed.")
            return Blocked(Wait.AWAITING_TURN, "Waiting for its turn in its sweep.")
        if status.wait and status.wait in (Wait.HELD, *_WAITS_ON_SERVICE):
            return Blocked(status.wait, status.message)
        if refusal := never_allowed(summary.least, self._cluster.teams.of(job.namespace)):
            return Blocked(Wait.TEAM_AT_CAP, refusal)
        return impossibility(summary, self._cluster, self._now)

    def _refusal(self, job: JobSummary, *, is_new: bool) -> Ruling | None:
        """Why the quota-operator would keep a new or edited job out of the line."""
        teams = self._cluster.teams
        team = teams.of(job.namespace)
        if refusal := never_allowed(job.least, team):
            return Ruling(Admission.REJECTED, refusal)
        if is_new and any(quota.max_queued_jobs is not None for quota in team.quotas):
            mates = [it for it in self._forecaster.jobs if teams.of(it.namespace).key == team.key]
            tickets = {it.uid: presumed_ticket(it) for it in mates}
            if (ruling := admit([*mates, job], teams, tickets)[job.uid]).decision is (
                Admission.REJECTED
            ):
                return ruling
        return self._money.objection(job)

    def _price(self, job: JobSummary, prediction: Prediction | None) -> Price | None:
        cluster, skus = self._cluster, self._money.skus
        if prediction and prediction.gpu_type:
            return Price.of(job, prediction.gpu_type, skus)
        accepted = filter(job.demand.accepts, cluster.grid.gpu_types)
        possible = [it for it in cluster.suitability(job).gpu_types or accepted if it]
        possible += [name for it in growths(job, cluster) if (name := it.pool.sample.gpu_type)]
        return Price.of_dearest(job, [*dict.fromkeys(possible)] or job.demand.gpu_types, skus)

    def _remedies(self, job: AIJob, base: Prediction | None, *, is_stored: bool) -> list[Remedy]:
        """First those that start it now, which take one pass each; then, if time allows, more."""
        if job.placed_by:
            return []
        ladders = remedies.ladders(job, self._cluster)
        found = [self._climb(job, it, self._now, is_stored) for it in self._while_time(ladders)]
        if not (base and base.is_cut_short) and (by := _worth_it(base, self._now)) > self._now:
            rest = [ladder for ladder, remedy in zip(ladders, found, strict=False) if not remedy]
            found += [self._climb(job, it, by, is_stored) for it in self._while_time(rest)]
        soonest = sorted(filter(None, found), key=lambda remedy: remedy.start.time or self._now)
        return soonest[:MOST_REMEDIES]

    def _while_time(self, ladders: list[Ladder]) -> Iterator[Ladder]:
        return (ladder for ladder in ladders if self._effort() < 1)

    def _climb(self, job: AIJob, ladder: Ladder, by: datetime, is_stored: bool) -> Remedy | None:
        checked: dict[str, Remedy] = {}

        def works(change: Change) -> bool:
            if self._effort() < 1 and (remedy := self._check(job, change, by, is_stored)):
                checked[change.words] = remedy
            return change.words in checked

        mildest = remedies.mildest(ladder, works)
        return checked[mildest.words] if mildest else None

    def _check(self, job: AIJob, change: Change, by: datetime, is_stored: bool) -> Remedy | None:
        """Run the scheduler with the changed job in the place of this one."""
        if not (edited := remedies.changed(job, change.edits)):
            return None
        resubmit = bool(job.status.attempts) and not job.spec.suspend
        if resubmit:  # it then has neither seniority nor run time
            metadata = job.metadata.model_copy(update={"creation_timestamp": self._now})
            status = JobStatus(predecessors=job.status.predecessors, has_turn=True)
            edited = edited.model_copy(update={"metadata": metadata, "status": status})
        summary = JobSummary.of(edited).model_copy(update=dict.fromkeys(_VOIDED_BY_AN_EDIT))
        if not summary.wants_to_run or impossibility(summary, self._cluster, self._now):
            return None
        if by == self._now and not self._forecaster.has_room_for(summary):
            return None
        if self._refusal(summary, is_new=resubmit or not is_stored):
            return None
        future = self._forecaster.with_job(summary)
        prediction = future.predict(summary, lambda: self._effort() < 1, until=by)
        if not prediction.start.time:
            return None
        return Remedy(
            change=change.words,
            edits=change.edits,
            resubmit=resubmit,
            start=prediction.start,
            price=self._price(summary, prediction),
        )


def presumed_ticket(job: JobSummary) -> Admission:
    """A summary does not hold the quota-operator's decision, but its wait follows from that."""
    is_admitted = job.hold or (job.wait and job.wait.is_blocked)
    return Admission.ADMITTED if is_admitted else Admission.QUEUED


def _give_reason(
    outlook: Outlook, future: Forecaster, job: JobSummary, not_before: datetime | None
) -> None:
    """The status may be older than the cluster, or speak for all jobs of one size."""
    start = outlook.start or Start()
    if not_before and not_before > future.now:
        if start.time and start.time < not_before:
            pause = "It pauses after a failed attempt, and would have room by then."
            outlook.start = Start(time=not_before, basis=Basis.BACK_OFF, message=pause)
    elif outlook.reason is Wait.PROVISIONING:
        if start.basis is Basis.FREE_ROOM:  # on nodes that are not yet known to be its own
            outlook.start = Start(message=UP_TO_THE_CLOUD)
    elif start.basis is Basis.FREE_ROOM:
        outlook.reason = None
        outlook.message = "It is about to start." if outlook.uid else "It would start now."
    elif outlook.reason is not Wait.PREEMPTING:
        blocked = future.obstacle(job)
        # The quota-operator's own words also tell of the team's other pods.
        if (outlook.reason, blocked.reason) != (Wait.QUEUED, Wait.TEAM_AT_CAP):
            outlook.reason, outlook.message = blocked.reason, blocked.message


def _place(future: Forecaster, job: JobSummary) -> Place | None:
    teams, line = future.cluster.teams, in_order(future.planner, future.moment)
    team = teams.of(job.namespace).key
    everyone = [each.uid for each in line]
    mates = [each.uid for each in line if teams.of(each.namespace).key == team]
    if job.uid not in mates:
        return None
    return Place(
        position=everyone.index(job.uid) + 1,
        waiting=len(everyone),
        in_team=mates.index(job.uid) + 1,
        waiting_in_team=len(mates),
    )


def _worth_it(base: Prediction | None, now: datetime) -> datetime:
    """The latest start for which a change would be worth making."""
    if not (base and base.start.time):
        return datetime.max.replace(tzinfo=now.tzinfo)
    return base.start.time - max(LEAST_GAIN, (base.start.time - now) * LEAST_GAIN_SHARE)
