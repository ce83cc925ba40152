"""How long jobs are expected to run, from their timeouts and from the jobs before them.

Of a job with a timeout, what is learnt is the share of it that gets used; of one without, the time
itself. A job that has run for a while is compared only with those that ran longer still, and jobs
that are running count as having lasted at least so long (Kaplan and Meier's estimator), since
finished ones alone are the short ones. The steps that a job reports are not used.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

from gryvia.schema.summary import JobSummary

KEPT = 500
"""The latest jobs of each namespace with a timeout, and as many without."""
FEWEST = 10
"""Fewer finished jobs than this are no evidence."""

_Kind = tuple[str, bool]


class _Run(NamedTuple):
    ended: datetime
    uid: str
    length: float


class History:
    """How long each namespace's latest jobs ran."""

    def __init__(self) -> None:
        self._runs: dict[_Kind, list[_Run]] = {}

    def note(self, job: JobSummary) -> None:
        """Any job may be noted, at any time and repeatedly. Those count that ran and ended."""
        if job.phase.is_final and job.attempts and (ended := job.attempts[-1].released_at):
            self.record(job, job.run_seconds, ended)

    def record(self, job: JobSummary, seconds: float, ended: datetime) -> None:
        if job.is_inference or seconds <= 0:
            return
        runs = self._runs.setdefault(_kind(job), [])
        at = bisect_left(runs, (ended, job.uid))
        if at == len(runs) or runs[at].uid != job.uid:
            runs.insert(at, _Run(ended, job.uid, seconds / _unit(job)))
            del runs[:-KEPT]

    def copy(self) -> Self:
        twin = type(self)()
        twin._runs = {kind: runs.copy() for kind, runs in self._runs.items()}
        return twin

    def lengths(self, kind: _Kind) -> list[float]:
        return [run.length for run in self._runs.get(kind, ())]


class Expectation(NamedTuple):
    seconds: float | None
    """Of run time still to come. None if nothing says that the job will end."""
    is_learnt: bool = False


class RunTimes:
    """What is expected at one moment. A job gets the same answer each time."""

    def __init__(self, now: datetime, history: History, running: Iterable[JobSummary]) -> None:
        self._now, self._history = now, history
        self._unfinished: dict[_Kind, list[float]] = defaultdict(list)
        for job in running:
            if not job.is_inference:
                self._unfinished[_kind(job)].append(self._elapsed(job) / _unit(job))
        self._curves: dict[_Kind, _Survival] = {}

    def of(self, job: JobSummary) -> Expectation:
        """For the job as it stands now."""
        attempt, limit = job.active_attempt, job.demand.time_limit_seconds
        if attempt and (attempt.outcome or not job.wants_to_run):
            stops_by = attempt.deadline or self._now
            return Expectation(max((stops_by - self._now).total_seconds(), 0))
        elapsed, kind = self._elapsed(job), _kind(job)
        if kind not in self._curves:
            self._curves[kind] = _Survival(self._history.lengths(kind), self._unfinished[kind])
        length = self._curves[kind].median_beyond(elapsed / _unit(job))
        if length is not None and not job.is_inference and not (limit and length >= 1):
            return Expectation(length * _unit(job) - elapsed, is_learnt=True)
        return Expectation(max(limit - elapsed, 0) if limit else None)

    def _elapsed(self, job: JobSummary) -> float:
        attempt = job.active_attempt
        current = (self._now - attempt.scheduled_at).total_seconds() if attempt else 0
        return job.run_seconds + max(current, 0)


class _Survival:
    """The share of jobs that have ended by each length."""

    def __init__(self, finished: list[float], unfinished: list[float]) -> None:
        self._lengths = sorted(finished) if len(finished) >= FEWEST else []
        self._ended: list[float] = []
        unfinished, alive = sorted(unfinished), 1.0
        for index, length in enumerate(self._lengths):
            at_risk = len(finished) - index + len(unfinished) - bisect_left(unfinished, length)
            alive *= 1 - 1 / at_risk
            self._ended.append(1 - alive)

    def median_beyond(self, length: float) -> float | None:
        """Among the jobs that last longer than this, if half of those have been seen to end."""
        passed = bisect_right(self._lengths, length)
        before = self._ended[passed - 1] if passed else 0
        middle = bisect_left(self._ended, (1 + before) / 2 - 1e-9, lo=passed)
        return self._lengths[middle] if middle < len(self._lengths) else None


def _kind(job: JobSummary) -> _Kind:
    return job.namespace, job.demand.time_limit_seconds is not None


def _unit(job: JobSummary) -> int:
    return job.demand.time_limit_seconds or 1
