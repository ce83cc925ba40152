"""Nominates victims for jobs that have a higher priority, a guarantee or a due reservation.

A nomination is only a proposal: the ai-operator checks it, and carries it out or declines.
"""

import asyncio
import time
from datetime import datetime, timedelta

from gryvia.priority_controller.enquiries import Enquiries
from gryvia.runtime import clock
from gryvia.runtime.follower import JobFollower
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.pace import Pace
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.service import Context
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.victims import Preemption
from gryvia.schema.events import SliceName
from gryvia.schema.history import EventType, extended
from gryvia.schema.job_status import Wait
from gryvia.schema.slices import PreemptionSlice, Victim
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import count

WAITS_FOR_ROOM = (Wait.QUEUED, Wait.NO_ROOM, Wait.TEAM_AT_CAP, Wait.PROVISIONING)
OUT_OF_LINE = (Wait.HELD, Wait.BACKING_OFF, Wait.AWAITING_GUARD)
PAUSE_BETWEEN_NOMINATIONS = timedelta(seconds=3)
"""For one job, so that two views that disagree cannot trade plans and refusals at full speed."""
PAUSE_BETWEEN_PASSES = 0.05
SECONDS_A_PASS = 0.25
SHARE_OF_TIME = 0.05
"""For the passes that find no victim."""


class PriorityController:
    def __init__(self, context: Context) -> None:
        self._passes = WorkQueue("nominations", self._look_for_victims, workers=1)
        self._pace = Pace(SHARE_OF_TIME)
        self._inventory = Inventory(context, self._request_pass)
        self._planner = Planner(self._inventory.ledger, context.settings.policy)
        """It mirrors the ai-operator's, and decides nothing."""
        self._follower = JobFollower(context, SliceName.PREEMPTION, PreemptionSlice, self._on_job)
        self._enquiries = Enquiries(context, self._inventory, self._planner, self._follower.current)
        self._nominees: set[str] = set()
        """The jobs whose nomination may still await its answer."""

    @property
    def is_ready(self) -> bool:
        return self._follower.current.is_set() and self._enquiries.is_open

    async def run(self) -> None:
        await run_together(
            self._follower.run(), self._inventory.run(), self._passes.run(), self._enquiries.run()
        )

    def _on_job(self, job: JobSummary, gone: bool) -> None:
        self._inventory.track_job(job, gone)
        self._enquiries.track(job, gone)
        if gone:
            self._planner.forget(job)
        else:
            self._planner.track(job, in_line=job.wait not in OUT_OF_LINE)
            if self._awaits_answer(job.uid):
                self._nominees.add(job.uid)
        self._request_pass()

    def _request_pass(self) -> None:
        if len(self._planner.line):
            self._passes.add(None)

    async def _look_for_victims(self, _key: None) -> None:
        await self._pace.rest()
        await self._inventory.synced()
        await self._follower.current.wait()
        with self._pace.working():
            plans = self._plans()
        # No event tells of a checkpoint, so the choice among like victims rests on old news.
        if rivals := {rival.job.uid for plan in plans for rival in plan.rivals}:
            await asyncio.gather(*map(self._follower.refresh, rivals))
            plans = self._plans()
        await asyncio.gather(*map(self._nominate, plans))
        if plans:
            self._pace.forgive()
        await asyncio.sleep(PAUSE_BETWEEN_PASSES)

    def _plans(self) -> list[Preemption]:
        moment = self._inventory.moment()
        team_of, jobs = moment.cluster.teams.of, self._follower.jobs
        self._nominees = set(filter(self._awaits_answer, self._nominees))
        busy = {team_of(jobs[uid].namespace).key for uid in self._nominees}

        def is_ready(job: JobSummary) -> bool:
            is_blocked = job.wait in WAITS_FOR_ROOM and team_of(job.namespace).key not in busy
            return is_blocked and not self._must_pause(job, moment.now)

        plans, deadline = [], time.perf_counter() + SECONDS_A_PASS
        for plan in self._planner.preemptions(moment, is_ready):
            plans.append(plan)
            if time.perf_counter() > deadline:  # the other teams' plans come in the next pass
                self._request_pass()
                break
        if ripens := self._planner.ripens:
            self._passes.add_after(None, (ripens - moment.now).total_seconds())
        return plans

    def _awaits_answer(self, uid: str) -> bool:
        job, plan = self._follower.jobs.get(uid), self._follower.slices.get(uid)
        if not (job and plan and job.is_waiting and job.wait in WAITS_FOR_ROOM):
            return False
        return plan.turn == job.turn and plan.revision != job.answered_nomination

    def _must_pause(self, job: JobSummary, now: datetime) -> bool:
        history = self._follower.slices.history(job.uid)
        if not history:
            return False
        left = (history[-1].time + PAUSE_BETWEEN_NOMINATIONS - now).total_seconds()
        if left > 0:
            self._passes.add_after(None, left)
        return left > 0

    async def _nominate(self, plan: Preemption) -> None:
        job = plan.job
        message = f"Stopping {count(len(plan.victims), 'job')} would make room."
        history = self._follower.slices.history(job.uid)
        nomination = PreemptionSlice(
            victims=[Victim(uid=it.job.uid, attempt=it.attempt.number) for it in plan.victims],
            history=extended(history, EventType.NOMINATED, clock.now(), message),
            **job.turn._asdict(),
        )
        await self._follower.write(job, nomination)
        self._nominees.add(job.uid)
