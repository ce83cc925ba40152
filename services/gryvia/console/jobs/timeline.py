"""A job's life as lanes: one for each attempt, with the wait before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from gryvia.console.charts import TimeAxis
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.cost import UsageRecord
from gryvia.schema.job import AIJob
from gryvia.wording import words
from gryvia.wording.costs import LOST, WORK


class Bar(NamedTuple):
    kind: str
    """`waiting`, `starting`, `running`, `stopping` or `lost`."""
    left: float
    width: float
    title: str


class Mark(NamedTuple):
    kind: str
    """`checkpoint`, `preempted` or `failed`."""
    at: float
    title: str


@dataclass(frozen=True)
class Lane:
    attempt: Attempt | None
    """None for a wait that has not led to one."""
    bars: list[Bar]
    marks: list[Mark]


_FAULTS = (
    *(Outcome.FAILED, Outcome.START_FAILED, Outcome.REFUSED, Outcome.TIMED_OUT),
    *(Outcome.DISRUPTED, Outcome.LOST, Outcome.STALLED),
)


def tone_of(attempt: Attempt) -> str:
    if attempt.outcome in _FAULTS:
        return "bad"
    tones = {None: "busy", Outcome.SUCCEEDED: "good", Outcome.PREEMPTED: "warn"}
    return tones.get(attempt.outcome, "quiet")


class Timeline:
    def __init__(self, job: AIJob, records: Sequence[UsageRecord], now: datetime) -> None:
        status, attempts = job.status, job.status.attempts
        # A status keeps only the latest attempts.
        start = attempts[0].scheduled_at if attempts and attempts[0].number > 1 else job.created
        ends = [it.released_at or max(now, it.scheduled_at) for it in attempts]
        end = max(status.completion_time or now, start + timedelta(seconds=1), *ends)
        self.axis = TimeAxis(start, end)
        self._job, self._records = job, records
        self.lanes = [
            self._lane(attempt, since, until)
            for attempt, since, until in zip(attempts, [start, *ends], ends, strict=False)
        ]
        since = ends[-1] if ends else start
        if not attempts or (not status.active_attempt and end - since > timedelta(seconds=1)):
            self.lanes.append(Lane(None, list(self._bars([("waiting", since, end)])), []))

    @property
    def kinds(self) -> set[str]:
        """For the legend."""
        bars = {bar.kind for lane in self.lanes for bar in lane.bars}
        return bars | {mark.kind for lane in self.lanes for mark in lane.marks}

    def _lane(self, attempt: Attempt, since: datetime, end: datetime) -> Lane:
        stopping = min(attempt.stopping_at or end, end)
        started = min(attempt.started_at or stopping, stopping)
        stages = [
            ("waiting", since, attempt.scheduled_at),
            ("starting", attempt.scheduled_at, started),
            ("running", started, stopping),
            ("stopping", stopping, end),
        ]
        lost = [
            self._bar("lost", WORK[span.work], span.start, span.end)
            for record in self._records
            if record.spec.attempt == attempt.number
            for span in record.spec.spans or ()
            if span.work in LOST
        ]
        return Lane(attempt, [*self._bars(stages), *lost], list(self._marks(attempt, stopping)))

    def _bars(self, stages: Iterable[tuple[str, datetime, datetime]]) -> Iterator[Bar]:
        return (self._bar(kind, kind, start, end) for kind, start, end in stages if end > start)

    def _bar(self, kind: str, what: str, start: datetime, end: datetime) -> Bar:
        left = self.axis.at(start)
        title = f"{what.capitalize()} for {words.age(start, end)}, from {words.clock(start)}"
        return Bar(kind, left, round(self.axis.at(end) - left, 2), title)

    def _marks(self, attempt: Attempt, stopping: datetime) -> Iterator[Mark]:
        if attempt.outcome is Outcome.PREEMPTED or attempt.outcome in _FAULTS:
            kind = "preempted" if attempt.outcome is Outcome.PREEMPTED else "failed"
            yield Mark(
                kind, self.axis.at(stopping), f"{attempt.outcome} at {words.clock(stopping)}"
            )
        checkpoint = self._job.status.checkpoint
        if (progress := checkpoint and checkpoint.progress_of(attempt.number)) and (
            time := progress.committed_at
        ):
            title = f"Step {progress.committed_step} saved at {words.clock(time)}"
            yield Mark("checkpoint", self.axis.at(time), title)
