"""The planner in virtual time, from a cluster that is already at work."""

import pytest

from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.playout import Playout
from gryvia.scheduling.policy import Policy
from gryvia.schema.attempt import Outcome
from tests.support.manifests import gang
from tests.support.world import EPOCH, at, cluster, node, pod, running, waiting

MIN_RUN = Policy().min_run.total_seconds()


def playout(nodes, *jobs, seconds):
    """Running jobs have their pods, as on a real cluster. `seconds` are the run times by name."""
    facts = cluster(*map(node, nodes))
    planner = Planner(Ledger(nodes=facts.nodes), Policy())
    for job in jobs:
        planner.track(job)
        for on in job.active_attempt.nodes if job.active_attempt else ():
            gpus = job.demand.pod_sets[0].cards
            planner.ledger.track_pod(pod(job.name + on, on, gpus, job_uid=job.uid, attempt=1))
    return Playout(planner, Moment(facts, FairShare(), EPOCH), lambda job: seconds.get(job.name))


def story(happenings):
    return [
        ((it.time - EPOCH).total_seconds(), it.runner.job.name, it.what.name.lower())
        for it in happenings
        if it.runner
    ]


def test_a_job_that_ends_takes_its_pods_with_it():
    play = playout("a", running("old", "a", gpus=8), waiting("new", gpus=8), seconds={"old": 50})

    assert story(play.run()) == [(50, "old", "ended"), (50, "new", "started")]


def test_a_victim_has_its_minimum_run_and_starts_again_with_that_counted():
    jobs = running("low", "a", gpus=8), waiting("high", gpus=8, priority=5)
    play = playout("a", *jobs, seconds={"high": 100})

    assert story(play.run()) == [
        (MIN_RUN, "low", "preempted"),
        (MIN_RUN, "high", "started"),
        (MIN_RUN + 100, "high", "ended"),
        (MIN_RUN + 100, "low", "started"),
    ]
    (again,) = play.planner.runners
    assert (again.attempt.number, again.job.run_seconds) == (2, MIN_RUN)


@pytest.mark.parametrize(
    ("outcome", "what"), [(Outcome.PREEMPTED, "preempted"), (Outcome.CANCELLED, "ended")]
)
def test_a_job_that_is_stopping_is_gone_at_its_deadline(outcome, what):
    old = running("old", "a", gpus=8, created=1)
    old.attempts[0].outcome, old.attempts[0].deadline = outcome, at(20)
    play = playout("a", old, waiting("new", gpus=8), seconds={"old": 999})

    assert story(play.run()) == [(20, "old", what), (20, "new", "started")]


def test_a_gang_reserves_while_nothing_else_happens_and_a_long_job_keeps_off():
    pair = waiting("pair", gpus=8, distributed=gang(2))
    play = playout("ab", running("old", "a", timeout="1h"), pair, seconds={"old": 3600, "pair": 10})

    assert story(play.run(until=at(120))) == []
    play.submit(waiting("long", timeout="2h", created=120))

    assert story(play.run()) == [
        (3600, "old", "ended"),
        (3600, "pair", "started"),
        (3610, "pair", "ended"),
        (3610, "long", "started"),
    ]
