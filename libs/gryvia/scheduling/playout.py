"""Runs a planner forward in virtual time. Pods start and stop in no time, and nothing fails."""

import heapq
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from gryvia.scheduling import fair_share
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.runners import Runner
from gryvia.schema.attempt import Outcome
from gryvia.schema.summary import JobSummary

RunTime = Callable[[JobSummary], float | None]
"""For how many more seconds the job's active attempt runs. None stands for ever."""


class What(Enum):
    STARTED = auto()
    ENDED = auto()
    PREEMPTED = auto()
    PASSED = auto()
    """Time has, and all that was due is decided."""


class Happening(NamedTuple):
    time: datetime
    what: What
    runner: Runner | None = None


class Playout:
    """It changes the planner and the moment's shares, so give it copies of any that are in use."""

    def __init__(self, planner: Planner, moment: Moment, run_time: RunTime) -> None:
        self.planner, self.moment, self._run_time = planner, moment, run_time
        self._ends: list[tuple[datetime, int, Runner]] = []
        self._numbers = count()
        self._is_decided = False
        for runner in planner.runners:
            self._expect_end(runner)

    def submit(self, job: JobSummary) -> None:
        self.planner.track(job)
        self._is_decided = False

    def run(self, until: datetime | None = None) -> Iterator[Happening]:
        """Up to that time, at which jobs can then be submitted; or until nothing more happens."""
        while True:
            yield from self.settle()
            due = self._next_time()
            if until is not None and (due is None or due >= until):
                yield from self._advance(until)
                return
            if due is None:
                return
            yield from self._advance(due)

    def settle(self) -> Iterator[Happening]:
        """Decide all that is due, and let no time pass."""
        if not self._is_decided:
            yield from self._decide()

    def _next_time(self) -> datetime | None:
        planner, now = self.planner, self.moment.now
        while self._ends and not self._is_running(self._ends[0][2]):
            heapq.heappop(self._ends)
        times = [self._ends[0][0]] if self._ends else []
        if len(planner.line):
            timers = (planner.ripens, planner.reservations.next_grant)
            times += (time for time in timers if time and time > now)
        return min(times, default=None)

    def _advance(self, time: datetime) -> Iterator[Happening]:
        self.moment, self._is_decided = self.moment._replace(now=time), False
        while self._ends and self._ends[0][0] <= time:
            *_, runner = heapq.heappop(self._ends)
            if self._is_running(runner):
                yield from self._end(runner)

    def _decide(self) -> Iterator[Happening]:
        planner, moment = self.planner, self.moment
        while len(planner.line):
            for uid in planner.decide(moment).starts:
                if runner := planner.runners.get(uid):
                    self._account(runner, moment.shares.start)
                    self._expect_end(runner)
                    yield Happening(moment.now, What.STARTED, runner)
            if not (plan := next(planner.preemptions(moment), None)):
                break
            planner.hold(plan, expires=moment.now)
            for victim in plan.victims:
                yield from self._preempt(victim)
        self._is_decided = True
        yield Happening(moment.now, What.PASSED)

    def _end(self, runner: Runner) -> Iterator[Happening]:
        if runner.attempt.outcome is Outcome.PREEMPTED:
            yield from self._preempt(runner)
            return
        self._release(runner)
        self.planner.forget(runner.job)
        yield Happening(self.moment.now, What.ENDED, runner)

    def _preempt(self, runner: Runner) -> Iterator[Happening]:
        job, now = runner.job, self.moment.now
        self._release(runner)
        ended = runner.attempt.model_copy(update={"outcome": Outcome.PREEMPTED, "released_at": now})
        ran = (now - ended.scheduled_at).total_seconds()
        self.planner.track(
            job.model_copy(update={"attempts": [ended], "run_seconds": job.run_seconds + ran})
        )
        yield Happening(now, What.PREEMPTED, runner)

    def _release(self, runner: Runner) -> None:
        self._account(runner, self.moment.shares.stop)
        self.planner.ledger.forget_pods(runner.owner)

    def _expect_end(self, runner: Runner) -> None:
        now, attempt = self.moment.now, runner.attempt
        if attempt.outcome:
            end = max(now, attempt.deadline or now)
        elif (seconds := self._run_time(runner.job)) is not None:
            end = now + timedelta(seconds=seconds)
        else:
            return
        heapq.heappush(self._ends, (end, next(self._numbers), runner))

    def _is_running(self, runner: Runner) -> bool:
        return self.planner.runners.get(runner.job.uid) is runner

    def _account(self, runner: Runner, enter: Callable[..., None]) -> None:
        cluster, attempt = self.moment.cluster, runner.attempt
        rate = fair_share.rate(attempt.gpus, attempt.gpu_type, cluster.prices)
        enter(cluster.teams.of(runner.job.namespace).key, rate, self.moment.now)
