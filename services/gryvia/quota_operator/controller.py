"""Answers each waiting job with a ticket, one team at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta

from prometheus_client import Metric

from gryvia.accounting.gate import Gate
from gryvia.quota_operator.metrics import measure
from gryvia.quota_operator.report import TeamUse, status_of
from gryvia.quota_operator.surroundings import Surroundings
from gryvia.quota_operator.treasury import Treasury
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.follower import JobFollower
from gryvia.runtime.kube import NotFoundError
from gryvia.runtime.metrics import exporting
from gryvia.runtime.pace import Pace
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.runtime.settings import Settings
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.admission import Ruling, admit, held_by
from gryvia.scheduling.holdings import Holding
from gryvia.schema.events import SliceName
from gryvia.schema.history import EventType, extended
from gryvia.schema.kinds import QUOTA
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.slices import Admission, QuotaSlice
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import TeamKey

WRITES_AT_ONCE = 16
STATUS_DELAY_SECONDS = 1.0  # merges a burst of changes into one write
SHARE_OF_TIME = 0.02
REWORDED = 10
"""How many at the head of a team's queue are told when only the reason for their wait changes."""


class QuotaOperator:
    def __init__(self, context: Context, settings: Settings) -> None:
        self._horizon = timedelta(hours=settings.budget_horizon_hours)
        self._kube = context.kube
        self._teams = Teams()
        self._reworded: set[TeamKey] = set()
        """The teams whose whole queue has been told of the quotas as they are now."""
        self._pace = Pace(SHARE_OF_TIME)
        self._live: dict[str, dict[str, JobSummary]] = defaultdict(dict)
        """By namespace and uid, the jobs that wait or hold GPUs."""
        self._follower = JobFollower(context, SliceName.QUOTA, QuotaSlice, self._on_job)
        self._quotas = Cache(context.kube, QUOTA, Quota.model_validate)
        self._quotas.listen(self._on_quota)
        self._surroundings = Surroundings(context, self._on_foreign_pod, self._report_all)
        # One at a time, because an edited quota can move a job from one team to another.
        self._admissions = WorkQueue("admissions", self._admit, workers=1)
        self._reports = WorkQueue("quota-status", self._report, workers=2)
        self._treasury = Treasury(
            context.kube,
            settings,
            self._quotas,
            self._follower.slices.outbox,
            self._follower.current,
            self._reconsider_all,
        )

    @property
    def is_ready(self) -> bool:
        return self._follower.current.is_set() and self._quotas.synced.is_set()

    async def run(self) -> None:
        sources = (self._follower, self._quotas, self._treasury, self._surroundings)
        parts = (*sources, self._admissions, self._reports)
        await run_together(*(part.run() for part in parts), self._export())

    async def _export(self) -> None:
        await self._until_whole()
        with exporting(self._measure):
            await asyncio.Event().wait()

    def _measure(self) -> Iterable[Metric]:
        teams, around = self._teams, self._surroundings
        uses = {team.key: self._use_of(team.key) for team in teams}
        return measure(teams, uses, around.hardware.supply, around.fair_share(teams), clock.now())

    def _on_job(self, job: JobSummary, gone: bool) -> None:
        self._treasury.track(job, gone)
        self._surroundings.shares.history.track_job(job, gone, clock.now())
        if not gone and (job.is_waiting or job.active_attempt):
            self._live[job.namespace][job.uid] = job
        elif not self._live[job.namespace].pop(job.uid, None):
            return
        self._admissions.add(self._teams.of(job.namespace).key)

    def _on_foreign_pod(self, namespace: str) -> None:
        if (team := self._teams.of(namespace)).quota:
            self._admissions.add(team.key)

    def _on_quota(self, quota: Quota, _gone: bool) -> None:
        self._reports.add(quota.uid)
        if not (teams := Teams(self._quotas.values())).same_as(self._teams):
            self._teams = teams
            self._reworded.clear()
            self._reconsider_all()
            self._report_all()

    def _report_all(self) -> None:
        for uid in self._quotas:
            self._reports.add_after(uid, STATUS_DELAY_SECONDS)

    def _reconsider_all(self) -> None:
        for namespace in self._live:
            self._admissions.add(self._teams.of(namespace).key)

    def _jobs_of(self, key: TeamKey) -> list[JobSummary]:
        ours = (jobs for ns, jobs in self._live.items() if self._teams.of(ns).key == key)
        return [job for jobs in ours for job in jobs.values()]

    def _foreign(self, key: TeamKey) -> Holding:
        return self._surroundings.foreign(lambda namespace: self._teams.of(namespace).key == key)

    def _use_of(self, key: TeamKey) -> TeamUse:
        jobs, foreign = self._jobs_of(key), self._foreign(key)
        held = held_by(jobs)
        return TeamUse(held + foreign, foreign, waiting=len(jobs) - held.jobs)

    def _ticket(self, job: JobSummary) -> QuotaSlice | None:
        ticket = self._follower.slices.get(job.uid)
        return ticket if ticket and ticket.turn == job.turn else None

    async def _until_ready(self) -> None:
        await self._treasury.synced()
        await self._surroundings.synced()
        await self._follower.current.wait()

    async def _until_whole(self) -> None:
        await self._surroundings.shares.synced()
        await self._until_ready()

    async def _admit(self, key: TeamKey) -> None:
        await self._pace.rest()
        await self._until_ready()
        with self._pace.working():
            changed = self._changes(key)
        self._reworded.add(key)
        for uid, quota in self._quotas.items():
            if (quota.spec.team, True) == key:
                self._reports.add_after(uid, STATUS_DELAY_SECONDS)

        # One job whose write fails must not keep the others from their tickets.
        results: list[BaseException | None] = []
        for start in range(0, len(changed), WRITES_AT_ONCE):
            writes = (self._issue(*each) for each in changed[start : start + WRITES_AT_ONCE])
            results += await asyncio.gather(*writes, return_exceptions=True)
        if error := next(filter(None, results), None):
            self._reworded.discard(key)
            raise error

    def _changes(self, key: TeamKey) -> list[tuple[JobSummary, Ruling]]:
        jobs = {job.uid: job for job in self._jobs_of(key)}
        tickets = {uid: ticket for uid, job in jobs.items() if (ticket := self._ticket(job))}
        decisions = {uid: ticket.decision for uid, ticket in tickets.items()}
        rulings = self._rulings(list(jobs.values()), decisions, self._foreign(key))
        news = _news(rulings, tickets, REWORDED if key in self._reworded else len(rulings))
        return [(jobs[uid], rulings[uid]) for uid in news]

    def _rulings(
        self, jobs: list[JobSummary], tickets: dict[str, Admission], foreign: Holding
    ) -> dict[str, Ruling]:
        if not self._treasury.has_a_say:
            return admit(jobs, self._teams, tickets, foreign=foreign)
        books = self._treasury.books()
        gate = Gate(self._treasury.assessed(books), books, jobs, tickets, self._horizon)
        running = (job for job in jobs if job.active_attempt and job.wants_to_run)
        holds = {job.uid: ruling for job in running if (ruling := gate.hold(job))}
        return holds | admit(jobs, self._teams, tickets, gate.review, foreign)

    async def _issue(self, job: JobSummary, ruling: Ruling) -> None:
        history = self._follower.slices.history(job.uid)
        ticket = QuotaSlice(
            decision=ruling.decision,
            message=ruling.message,
            stops=ruling.stops or None,
            team=self._teams.of(job.namespace).name,
            history=extended(history, EventType(ruling.decision), clock.now(), ruling.message),
            **job.turn._asdict(),
        )
        await self._follower.write(job, ticket)

    async def _report(self, uid: str) -> None:
        await self._until_whole()
        if not (quota := self._quotas.get(uid)):
            return
        teams, around = self._teams, self._surroundings
        use, supply = self._use_of((quota.spec.team, True)), around.hardware.supply
        status = status_of(quota, teams, use, supply, around.fair_share(teams), clock.now())
        # A merge patch, since the budget's part of the status is written apart.
        patch = status.to_json()
        if not quota.spec.budget:
            patch["budget"] = None
        elif quota.status:
            status.budget = quota.status.budget
        if status != quota.status:
            try:
                stored = await self._kube.patch(
                    QUOTA, None, quota.name, {"status": patch}, subresource="status"
                )
                self._quotas.observe(stored)
            except NotFoundError:
                return


def _news(
    rulings: Mapping[str, Ruling], tickets: Mapping[str, QuotaSlice], reworded: int
) -> list[str]:
    """The uids whose ticket must be written. A long queue is not rewritten as each job ends."""
    queued = [uid for uid, ruling in rulings.items() if ruling.decision is Admission.QUEUED]
    far_back = set(queued[reworded:])
    return [
        uid
        for uid, ruling in rulings.items()
        if not (ticket := tickets.get(uid))
        or (ruling.decision, ruling.stops) != (ticket.decision, bool(ticket.stops))
        or (ruling.message != ticket.message and uid not in far_back)
    ]
