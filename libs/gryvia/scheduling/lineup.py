"""The waiting jobs, each with its place in the cluster's line and its start."""

import math
from collections.abc import Iterable
from operator import attrgetter

from gryvia.scheduling.explain import Blocked, impossibility
from gryvia.scheduling.forecast import Forecaster, HasTime
from gryvia.scheduling.places import in_order
from gryvia.schema.job_status import Phase, Wait
from gryvia.schema.outlook import BEHIND_OTHERS, NOT_YET_SEEN, Basis, Queue, Waiter
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import clipped

MOST_SHAPES_EXPLAINED = 100

_STARTING = "It has its nodes, and its pods are starting."
_STOPPING = "Its pods are stopping."
_IN_BRIEF = {
    None: NOT_YET_SEEN,
    Wait.AWAITING_ADMISSION: NOT_YET_SEEN,
    Wait.AWAITING_JOBS: "Waiting for the jobs of spec.after to succeed.",
    Wait.UNKNOWN_JOB: "Waiting for a job of spec.after that does not exist.",
    Wait.AWAITING_TURN: "Waiting for its turn in its sweep.",
    Wait.HELD: "Waiting for money in a budget.",
    Wait.BACKING_OFF: "Pausing after a failed attempt.",
    Wait.AWAITING_GUARD: "Waiting for the checkpoint-guard's settings.",
    Wait.VOLUME_MISSING: "Waiting for a volume.",
    Wait.NO_MATCHING_NODE: "No nodes could take it, even when empty.",
    Wait.TEAM_AT_CAP: "Waiting within its team's quota.",
    Wait.PROVISIONING: "Waiting for nodes that were requested from the cloud.",
    Wait.PREEMPTING: "Waiting for jobs that yield to it to stop.",
}


class Lineup:
    """The whole cluster's line at one moment, from which each namespace is shown its own jobs."""

    def __init__(self, forecaster: Forecaster, has_time: HasTime = lambda: True) -> None:
        self._forecaster, self.as_of = forecaster, forecaster.now
        line = in_order(forecaster.planner, forecaster.moment)
        self._positions = {job.uid: position for position, job in enumerate(line, 1)}
        self._predictions = forecaster.predict_all(self._positions, has_time)
        self.is_cut_short = not has_time()

    def queue_of(self, jobs: Iterable[JobSummary]) -> Queue:
        """Of all one namespace's jobs, which may have changed since."""
        positions, reasons = self._positions, _Reasons(self._forecaster)
        listed = sorted(filter(_is_listed, jobs), key=attrgetter("place_in_line"))
        placed = [
            Waiter.of(job, None, _STOPPING if attempt.outcome else _STARTING)
            for job in listed
            if (attempt := job.active_attempt)
        ]
        waiting = (job for job in listed if not job.active_attempt)
        in_turn = sorted(waiting, key=lambda job: positions.get(job.uid, math.inf))
        items = [*placed, *(self._waiter(job, reasons) for job in in_turn)]
        return Queue(as_of=self.as_of, waiting=len(positions), items=items)

    def _waiter(self, job: JobSummary, reasons: "_Reasons") -> Waiter:
        if not (job.is_waiting and (position := self._positions.get(job.uid))):
            return reasons.waiter(job, is_in_line=False)
        start = prediction.start if (prediction := self._predictions.get(job.uid)) else None
        if start and start.basis is Basis.FREE_ROOM and job.wait is Wait.PROVISIONING:
            start = None  # those nodes are not yet known to be its own
        if start and start.basis is Basis.FREE_ROOM:
            waiter = Waiter.of(job, None, "It is about to start.")
        else:
            waiter = reasons.waiter(job, is_in_line=True)
        waiter.position = position
        if start:
            waiter.start, waiter.basis = start.time, start.basis
        return waiter


def _is_listed(job: JobSummary) -> bool:
    """A job that waits for others to end is listed too, although it asks for nothing yet."""
    if job.wants_to_run:
        return job.phase is not Phase.RUNNING
    return job.wait in BEHIND_OTHERS and not job.phase.is_final


class _Reasons:
    """Worked out once for a shape, and for so many shapes only."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._known: dict[tuple[tuple[str, str], bool], Blocked | None] = {}

    def waiter(self, job: JobSummary, *, is_in_line: bool) -> Waiter:
        is_seen_to = job.hold or job.placed_by or job.wait is Wait.PROVISIONING
        is_about_nodes = job.wants_to_run and not is_seen_to
        if is_about_nodes and (blocked := self._obstacle(job, is_in_line)):
            return Waiter.of(job, blocked.reason, blocked.message)
        otherwise = f"Waiting for {job.placed_by or 'room'}."
        return Waiter.of(job, job.wait, _IN_BRIEF.get(job.wait, otherwise))

    def _obstacle(self, job: JobSummary, is_in_line: bool) -> Blocked | None:
        forecaster, key = self._forecaster, (job.shape, is_in_line)
        if key not in self._known and len(self._known) < MOST_SHAPES_EXPLAINED:
            blocked = (
                forecaster.obstacle(job)
                if is_in_line
                else impossibility(job, forecaster.cluster, forecaster.now)
            )
            self._known[key] = blocked and Blocked(blocked.reason, clipped(blocked.message))
        return self._known.get(key)
