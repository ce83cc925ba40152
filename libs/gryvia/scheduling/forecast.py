"""When waiting jobs will start: the scheduler itself, played forward from this moment.

Each job runs as long as `run_times` expects, and no new one arrives. Nothing here reads a clock,
so whoever asks says how long the work may go on.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from copy import copy
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self

from gryvia.scheduling.explain import Blocked
from gryvia.scheduling.growth import growths
from gryvia.scheduling.ledger import owner_of
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import place
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.playout import Happening, Playout, What
from gryvia.scheduling.run_times import History, RunTimes
from gryvia.scheduling.runners import Runner
from gryvia.scheduling.vacancy import Vacancy
from gryvia.schema.job_status import Wait
from gryvia.schema.outlook import Basis, Start
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import count

HasTime = Callable[[], bool]
EXACT_UP_TO = 100
TICK = 1.05
"""With more jobs running, ends are rounded to powers of this, so that one pass serves many."""

_GROUNDS = {
    Basis.FREE_ROOM: "There is room for it.",
    Basis.PREEMPTION: "Jobs that must yield, or are stopping already, have only to stop.",
    Basis.TIME_LIMITS: "This assumes that the jobs before it run until their timeouts.",
    Basis.HISTORY: "This assumes that the jobs before it run as long as earlier ones did.",
}
UP_TO_THE_CLOUD = "It depends on when the cloud provides nodes."
_TOO_FAR = "There are too many jobs before it to work them all through at once."
_NOT_REACHED = " A longer forecast, which runs in the background, has not reached it yet."
_RECALLED = " It comes from a longer forecast of the last few minutes."
_BACKFILL = " It would run on reserved nodes, and be preempted when they are due."


class Prediction(NamedTuple):
    start: Start
    gpu_type: str | None = None

    @property
    def is_cut_short(self) -> bool:
        return self.start.later_than is not None


Recall = Callable[[JobSummary, datetime], Prediction | None]
"""What an earlier forecast, which had more time, said of a job, if that still counts by then."""


class Forecaster:
    """It changes neither the planner nor the moment, which nobody else may change meanwhile."""

    def __init__(
        self, planner: Planner, moment: Moment, history: History, recall: Recall | None = None
    ) -> None:
        self.planner, self.moment, self._recall = planner, moment, recall
        self.cluster, self.now = moment.cluster, moment.now
        self._run_times = RunTimes(moment.now, history, (it.job for it in planner.runners))

    @property
    def jobs(self) -> Iterator[JobSummary]:
        """Those that run, and those in line."""
        yield from (runner.job for runner in self.planner.runners)
        yield from (job for lane in self.planner.line for job in lane.jobs)

    def with_job(self, job: JobSummary) -> Self:
        """With this job in line, in the place of any that has its uid."""
        twin = copy(self)
        twin.__dict__.pop("_settled", None)
        twin.planner = self.planner.copy()
        twin.planner.track(job)
        return twin

    def predict(
        self, job: JobSummary, has_time: HasTime = lambda: True, until: datetime | None = None
    ) -> Prediction:
        """For a job that is in line. A start after `until` is not looked for."""
        run = _Run(self.planner, self.moment, self._run_times)
        for _, prediction in run.starts({job.uid}, has_time, until):
            return prediction
        if run.is_over:
            return Prediction(Start(message=run.why_never(job)))
        if not until and (recalled := self._recalled(job, run.now)):
            return recalled
        message = _TOO_FAR + (_NOT_REACHED if self._recall else "")
        return Prediction(Start(later_than=run.now, message=message))

    def has_room_for(self, job: JobSummary) -> bool:
        """Whether there is room for it without preemption, whoever else is in line."""
        without = self.planner.ledger.usage(without=[owner_of(job)])
        return place(job, self.cluster, without, self.now) is not None

    def predict_all(self, uids: Collection[str], has_time: HasTime) -> dict[str, Prediction]:
        """By uid, for those that are seen to start."""
        if not uids:
            return {}
        run = _Run(self.planner, self.moment, self._run_times)
        found = dict(run.starts(uids, has_time))
        for uid in () if run.is_over else uids:
            job = None if uid in found else self.planner.line.get(uid)
            if job and (recalled := self._recalled(job, run.now)):
                found[uid] = recalled
        return found

    def starts(self, uids: Collection[str], has_time: HasTime) -> Iterator[tuple[str, Prediction]]:
        """With their uids, as they are found."""
        return _Run(self.planner, self.moment, self._run_times).starts(uids, has_time)

    def by_limits(self, job: JobSummary, has_time: HasTime) -> datetime | None:
        """Its start if no job ends before its timeout."""
        run = _Run(self.planner, self.moment, RunTimes(self.now, History(), ()))
        return next((it.start.time for _, it in run.starts({job.uid}, has_time)), None)

    def obstacle(self, job: JobSummary) -> Blocked:
        """What keeps a job in line from starting now."""
        planner = self._settled
        job = planner.line.get(job.uid) or job
        if planner.seat(job, self.moment):
            return Blocked(Wait.NO_ROOM, "Waiting behind earlier jobs of the same size.")
        blocked = planner.explain(job, self.moment)
        if not (job.reservation and (nodes := len(job.reservation.nodes))):
            return blocked
        return Blocked(blocked.reason, f"{blocked.message} It has {count(nodes, 'node')} reserved.")

    def census(self, job: JobSummary) -> Counter[str]:
        planner = self._settled
        reserved = planner.leeway(job, self.moment).barred
        vacancy = Vacancy(job.asking(job.least), self.cluster, planner.ledger.usage())
        return vacancy.census(self.now, reserved)

    def _recalled(self, job: JobSummary, later_than: datetime) -> Prediction | None:
        """Unless it is a start that this forecast has just seen not to happen."""
        earlier = self._recall(job, self.now) if self._recall else None
        if not (earlier and (start := earlier.start).time and start.time > later_than):
            return None
        news = {"later_than": later_than, "message": f"{start.message}{_RECALLED}"}
        return earlier._replace(start=start.model_copy(update=news))

    @cached_property
    def _settled(self) -> Planner:
        """Once those have started that can start now."""
        planner = self.planner.copy()
        planner.decide(self.moment)
        return planner


class _Run:
    """One playout, with what its starts rest on."""

    def __init__(self, planner: Planner, moment: Moment, run_times: RunTimes) -> None:
        self.now, self.is_over = moment.now, False
        self._run_times, self._began = run_times, moment.now
        self._is_coarse = sum(1 for _ in planner.runners) > EXACT_UP_TO
        own = moment._replace(shares=moment.shares.copy())
        self._playout = Playout(planner.copy(), own, self._run_time)
        self._ends: Basis | None = None
        self._last_is_an_end = False
        self._has_made_way = False
        self._stopping = timedelta(0)
        """How long this instant's victims may take, which the playout leaves out."""

    def starts(
        self, uids: Collection[str], has_time: HasTime, until: datetime | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        """The first of each of these jobs."""
        awaited = set(uids)
        for happening in self._playout.run():
            if until and happening.time > until:
                return
            self._note(happening)
            if happening.what is What.STARTED and (runner := happening.runner):
                if (uid := runner.job.uid) in awaited:
                    awaited.remove(uid)
                    yield uid, self._prediction(runner)
                if not awaited:
                    return
            elif happening.what is What.PASSED and (until == self.now or not has_time()):
                return
        self.is_over = True

    def why_never(self, job: JobSummary) -> str:
        """Once the playout is over, only what has no end is left."""
        cluster = self._playout.moment.cluster
        if growths(job, cluster):
            return UP_TO_THE_CLOUD
        nodes, team = cluster.eligible(job), cluster.teams.of(job.namespace)
        in_the_way = [
            runner.job
            for runner in self._playout.planner.runners
            if not nodes.isdisjoint(runner.cards)
            or (team.quota and cluster.teams.of(runner.job.namespace).key == team.key)
        ]
        serving = sum(each.is_inference for each in in_the_way)
        if unlimited := len(in_the_way) - serving:
            return (
                f"It waits for {count(unlimited, 'job')} without a timeout, and no earlier jobs"
                " show how long such jobs run."
            )
        if serving:
            return f"It waits for {count(serving, 'inference job')}, which can run for ever."
        return "It waits for something other than Gryvia's jobs, such as other pods or maintenance."

    def _run_time(self, job: JobSummary) -> float | None:
        seconds = self._run_times.of(job).seconds
        if not (self._is_coarse and seconds):
            return seconds
        start = max((job.attempts[-1].scheduled_at - self._began).total_seconds(), 0)
        end = round(TICK ** round(math.log(start + seconds, TICK)))
        return end - start if end > start else seconds

    def _note(self, happening: Happening) -> None:
        if happening.time > self.now:
            self.now, self._stopping = happening.time, timedelta(0)
            self._last_is_an_end = self._has_made_way = False
        if not (runner := happening.runner) or happening.what is What.STARTED:
            return
        if runner.attempt.outcome:  # it was stopping already, and its deadline has come
            self._has_made_way = True
        elif happening.what is What.PREEMPTED:
            self._has_made_way = True
            self._stopping = max(self._stopping, timedelta(seconds=runner.attempt.grace_seconds))
        else:
            is_learnt = self._ends is Basis.HISTORY or self._run_times.of(runner.job).is_learnt
            self._ends = Basis.HISTORY if is_learnt else Basis.TIME_LIMITS
            self._last_is_an_end = True

    def _prediction(self, runner: Runner) -> Prediction:
        if self._ends and (self._last_is_an_end or not self._has_made_way):
            basis = self._ends
        elif self._has_made_way or self.now > self._began:
            basis = Basis.PREEMPTION
        else:
            basis = Basis.FREE_ROOM
        backfill = runner.attempt.backfill or None
        message = _GROUNDS[basis] + (_BACKFILL if backfill else "")
        start = Start(
            time=self.now + self._stopping, basis=basis, backfill=backfill, message=message
        )
        return Prediction(start, runner.attempt.gpu_type)
