"""The order of the whole cluster's line, which the scheduler itself never needs to know."""

from collections import defaultdict
from itertools import islice, pairwise

from gryvia.scheduling.explain import HOPELESS
from gryvia.scheduling.holdings import Holding
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.turns import in_turn, turn_of
from gryvia.schema.quota import Teams
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team, TeamKey

BY_SHARE = 1000
"""So many places are dealt by the teams' turns, and the rest by priority and age alone."""


class _Served(Usage):
    """What the teams would hold if the jobs that have been given a place had started."""

    def __init__(self, usage: Usage) -> None:
        super().__init__()
        self._now = usage
        self.more: dict[TeamKey, Holding] = defaultdict(Holding)

    def holding(self, team: Team, teams: Teams) -> Holding:
        return self._now.holding(team, teams) + self.more[team.key]


def in_order(planner: Planner, moment: Moment) -> list[JobSummary]:
    """First those that room is kept for, then as the teams' turns would come if none ended."""
    cluster, served = moment.cluster, _Served(planner.ledger.usage())
    lanes = [[job for job in lane.jobs if job.wait not in HOPELESS] for lane in planner.line]
    holders = (job for lane in lanes for job in lane if job.hold)
    heads = [lane[0] for lane in lanes if lane]
    booked = (
        booking.job
        for booking in planner.reservations.bookings
        if not any(_is_senior(head, booking.job, cluster.teams) for head in heads)
    )
    placed = {job.uid: job for job in (*holders, *booked)}
    lanes = [[job for job in lane if job.uid not in placed] for lane in lanes]
    successors = {job.uid: following for lane in lanes for job, following in pairwise(lane)}
    turns = in_turn(
        (lane[0] for lane in lanes if lane),
        cluster,
        lambda job: turn_of(job, moment, served, planner.policy),
        lambda job: successors.get(job.uid),
    )
    for job in islice(turns, BY_SHARE):
        placed[job.uid] = job
        team, demand = cluster.teams.of(job.namespace), job.demand
        served.more[team.key] += Holding.of(demand.gpus, demand.gpu_type)
    rest = (job for lane in lanes for job in lane if job.uid not in placed)
    return [*placed.values(), *sorted(rest, key=lambda job: job.place_in_line)]


def _is_senior(job: JobSummary, holder: JobSummary, teams: Teams) -> bool:
    """A teammate of higher priority goes before a reservation."""
    is_higher = job.priority > holder.priority
    return is_higher and teams.of(job.namespace).key == teams.of(holder.namespace).key
