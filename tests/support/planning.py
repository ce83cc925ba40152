"""A planner that knows some jobs and pods, and its answers in a form that tables can state."""

from datetime import timedelta

from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.policy import Policy
from gryvia.schema.summary import JobSummary
from tests.support.world import at, ledger

AT_ONCE = Policy(min_run=timedelta(0), reserve_gang_after=timedelta(0))


def moment(cluster, second=100, shares=None) -> Moment:
    return Moment(cluster, shares or FairShare(), at(second))


def planner(cluster, *jobs_and_pods, policy=AT_ONCE, books=None) -> Planner:
    jobs = [each for each in jobs_and_pods if isinstance(each, JobSummary)]
    books = books or ledger(*(each for each in jobs_and_pods if not isinstance(each, JobSummary)))
    for node in cluster.nodes:
        books.track_node(node)
    made = Planner(books, policy)
    for job in jobs:
        made.track(job)
    return made


def schedule(jobs, cluster, books) -> dict:
    """A start or a reason for each job, by uid, with no reservations."""
    patient = Policy(reserve_gang_after=timedelta(days=1))
    made, now = planner(cluster, *jobs, policy=patient, books=books), moment(cluster)
    return made.decide(now).starts | {
        job.uid: made.explain(job, now, first=job is lane.head)
        for lane in made.line
        for job in lane.jobs
    }


def victims(job, cluster, *others, policy=AT_ONCE, second=100) -> list[JobSummary]:
    plans = planner(cluster, job, *others, policy=policy).preemptions(moment(cluster, second))
    return [victim.job for plan in plans if plan.job.uid == job.uid for victim in plan.victims]
