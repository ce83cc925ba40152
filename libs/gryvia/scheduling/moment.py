"""One moment of the cluster, as the planner is shown it."""

from datetime import datetime
from typing import NamedTuple

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.pools import Kept


class Moment(NamedTuple):
    """All that a decision rests on, besides the jobs and pods."""

    cluster: Cluster
    shares: FairShare
    now: datetime
    kept: Kept = Kept()
