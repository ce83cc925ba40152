"""Jobs that are too long to run before a maintenance must not hide shorter ones of their shape."""

import math
from bisect import bisect_left
from itertools import islice
from weakref import WeakKeyDictionary

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fit import Suitability
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.line import Lane
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.placement import place
from gryvia.scheduling.sieves import BACKFILL_DEPTH
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team

_deadlines: WeakKeyDictionary[Suitability, dict[Team, float]] = WeakKeyDictionary()


def contender(lane: Lane, moment: Moment) -> JobSummary:
    """The job that may reserve and preempt for the lane: its first that could end in time."""
    cluster, head = moment.cluster, lane.head
    if cluster.grid.maintenance is None or len(lane.jobs) == 1:
        return head
    deadlines = _deadlines.setdefault(cluster.suitability(head), {})
    if (team := cluster.teams.of(head.namespace)) not in deadlines:
        deadlines[team] = _deadline(head, cluster)
    deadline, jobs = deadlines[team], islice(lane.jobs, BACKFILL_DEPTH)
    return next((job for job in jobs if job.latest_end(moment.now) <= deadline), head)


def _deadline(job: JobSummary, cluster: Cluster) -> float:
    """The maintenance after which too few nodes are left for such a job, as a timestamp."""
    due = {it.name: time.timestamp() for it in cluster.nodes if (time := it.maintenance_at)}
    times = sorted({*due.values()})

    def is_too_late(time: float) -> bool:
        closed = frozenset(name for name, each in due.items() if each <= time)
        return place(job, cluster, Usage(), avoid=closed) is None

    if not is_too_late(math.inf):
        return math.inf
    return times[bisect_left(times, True, key=is_too_late)]
