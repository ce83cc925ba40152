"""Where a job may start, given what is reserved for others.

A job that ends before a reservation is due may use its room. One whose end is unknown, or that
meets a reservation with no known time, may use it as backfill, which is preempted when the
reservation is due. Inference, and a job that is known to run too long, must keep off.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.holdings import Holding, borrowed, has_room
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import Placement, place
from gryvia.scheduling.runners import UNKNOWN, Runner
from gryvia.scheduling.turns import guaranteed_types
from gryvia.schema.job_status import Reservation
from gryvia.schema.summary import JobSummary


@dataclass(frozen=True)
class Start(Placement):
    backfill: bool = False
    is_provided: bool = False
    """Whether these are nodes that an autoscaler was asked for."""


class Booking(NamedTuple):
    """A reservation and its job."""

    job: JobSummary
    reservation: Reservation
    nodes: frozenset[str]
    due: float

    @classmethod
    def of(cls, job: JobSummary, reservation: Reservation) -> "Booking":
        due = reservation.due.timestamp() if reservation.due else UNKNOWN
        return cls(job, reservation, frozenset(reservation.nodes), due)

    def is_after(self, ends: float) -> bool:
        return ends <= self.due < UNKNOWN

    def lends_until(self, ends: float, now: datetime) -> bool:
        return self.due > now.timestamp() and UNKNOWN in (ends, self.due)


class Leeway(NamedTuple):
    """What the reservations leave to one job."""

    barred: frozenset[str] = frozenset()
    lent: frozenset[str] = frozenset()
    """The nodes that it may use only as backfill."""
    cap_is_barred: bool = False
    cap_is_lent: bool = False


def outranks(job: JobSummary, holder: JobSummary, cluster: Cluster, usage: Usage) -> bool:
    """Whether the job need not mind the holder's reservation."""
    if _are_teammates(job, holder, cluster):
        return job.priority > holder.priority
    return bool(guaranteed_types(job, cluster, usage))


def has_backfilled(runner: Runner, holder: JobSummary, cluster: Cluster, usage: Usage) -> bool:
    """Whether it must yield to the holder's reservation. A guarantee is stronger."""
    attempt, reservation = runner.attempt, holder.reservation
    if not (attempt.backfill and reservation and attempt.scheduled_at >= reservation.since):
        return False
    if _are_teammates(runner.job, holder, cluster):
        return runner.job.priority <= holder.priority
    team = cluster.teams.of(runner.job.namespace)
    held = usage.holding(team, cluster.teams)
    return not attempt.gpus or borrowed(team, held, attempt.gpu_type) > 0


def leeway(job: JobSummary, bookings: Sequence[Booking], moment: Moment, usage: Usage) -> Leeway:
    """`bookings` are oldest first. A job that has one minds only the older ones."""
    cluster, ends = moment.cluster, job.latest_end(moment.now)
    found = Leeway(barred=moment.kept.nodes)
    for booking in bookings:
        if booking.job.uid == job.uid:
            break
        is_in_time = booking.is_after(ends) and not job.is_inference
        if is_in_time or outranks(job, booking.job, cluster, usage):
            continue
        needs_cap = _needs_its_cap(job, booking.job, cluster, usage)
        # Victims have been stopped for a job with a hold, so nothing may keep that one waiting.
        if job.hold or (booking.lends_until(ends, moment.now) and not job.is_inference):
            lent = _union(found.lent, booking.nodes)
            found = found._replace(lent=lent, cap_is_lent=found.cap_is_lent or needs_cap)
        else:
            barred = _union(found.barred, booking.nodes)
            found = found._replace(barred=barred, cap_is_barred=found.cap_is_barred or needs_cap)
    return found


def seat(job: JobSummary, left: Leeway, moment: Moment, usage: Usage) -> Start | None:
    """On reserved nodes only if no others will do."""
    cluster, now = moment.cluster, moment.now
    if left.cap_is_barred:
        return None
    is_backfill = left.cap_is_lent
    placement = place(job, cluster, usage, now, _union(left.barred, left.lent))
    if not placement and left.lent:
        placement, is_backfill = place(job, cluster, usage, now, left.barred), True
    if not placement:
        return None
    return Start(placement.nodes, placement.gpu_type, is_backfill and not job.is_inference)


def _are_teammates(one: JobSummary, other: JobSummary, cluster: Cluster) -> bool:
    return cluster.teams.of(one.namespace).key == cluster.teams.of(other.namespace).key


def _needs_its_cap(job: JobSummary, holder: JobSummary, cluster: Cluster, usage: Usage) -> bool:
    team = cluster.teams.of(holder.namespace)
    if not (team.quota and _are_teammates(job, holder, cluster)):
        return False
    held, taken, wanted = usage.holding(team, cluster.teams), _claim(job), _claim(holder)
    # Both ways round, so that it is a cap which they share: a job without GPUs takes none.
    return not has_room(team, held + taken, wanted) and not has_room(team, held + wanted, taken)


def _claim(job: JobSummary) -> Holding:
    return Holding.of(job.least.gpus, job.demand.gpu_type)


def _union(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    """The same object where it can be, since `place` remembers the last."""
    return one | other if one and other else one or other
