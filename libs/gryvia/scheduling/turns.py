"""Whose turn it is: first by guarantee, then by the team's priority, then by fair share."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from gryvia.scheduling import fair_share
from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.holdings import Holding, within_guarantee
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.policy import Policy
from gryvia.schema.quota import Teams
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team, TeamKey

Turn = tuple[bool, int, float, datetime, str]
HOURS_AHEAD = 1
"""What a team holds counts as used this far ahead, or the least served would take all at once."""


def may_be_guaranteed(team: Team, teams: Teams, usage: Usage) -> bool:
    """False if any more GPUs of the team are sure to be borrowed."""
    return bool(team.per_type or (team.guaranteed and usage.gpus_of(team, teams) < team.guaranteed))


def guaranteed_types(job: JobSummary, cluster: Cluster, usage: Usage) -> list[str | None]:
    """The GPU types on which its team could run it without borrowing."""
    team = cluster.teams.of(job.namespace)
    if not (may_be_guaranteed(team, cluster.teams, usage) and job.demand.gpus):
        return []
    held, demand = usage.holding(team, cluster.teams), job.least
    return [
        each
        for each in cluster.suitability(job).gpu_types
        if within_guarantee(team, held + Holding.of(demand.gpus_on(each), each), each)
    ]


def turn_of(job: JobSummary, moment: Moment, usage: Usage, policy: Policy) -> Turn:
    """Sorts the next jobs of different teams."""
    cluster = moment.cluster
    team = cluster.teams.of(job.namespace)
    held = usage.holding(team, cluster.teams)
    rates = [fair_share.rate(gpus, name, cluster.prices) for name, gpus in held.by_type.items()]
    if untyped := held.gpus - sum(held.by_type.values()):
        rates.append(fair_share.rate(untyped, None, cluster.prices))
    served = (moment.shares.used(team.key, moment.now) + HOURS_AHEAD * sum(rates)) / team.weight
    if job.demand.gpus <= 1:
        served /= policy.single_gpu_boost
    borrows = not guaranteed_types(job, cluster, usage)
    return borrows, -team.priority, served, job.created, job.uid


def in_turn(
    jobs: Iterable[JobSummary],
    cluster: Cluster,
    turn: Callable[[JobSummary], Turn],
    successor: Callable[[JobSummary], JobSummary | None] = lambda _job: None,
    keep: Callable[[JobSummary], bool] = lambda _job: True,
) -> Iterator[JobSummary]:
    """Within a team by priority, then age. A team's turn is asked anew after each of its jobs.

    `successor` may then name another job of the team, which joins the rest. A job that `keep`
    refuses when it comes up is left out.
    """
    lines: dict[TeamKey, list[tuple[object, JobSummary]]] = defaultdict(list)
    for job in jobs:
        heapq.heappush(lines[cluster.teams.of(job.namespace).key], (job.place_in_line, job))
    turns: list[tuple[Turn | tuple[()], TeamKey]] = []

    def line_up(team: TeamKey, is_contested: bool) -> None:
        line = lines[team]
        while line and not keep(line[0][1]):
            heapq.heappop(line)
        if line:
            heapq.heappush(turns, (turn(line[0][1]) if is_contested else (), team))

    for team in lines:
        line_up(team, len(lines) > 1)
    while turns:
        _, team = heapq.heappop(turns)
        _, job = heapq.heappop(lines[team])
        if keep(job):
            yield job
            if following := successor(job):
                heapq.heappush(lines[team], (following.place_in_line, following))
        line_up(team, bool(turns))
