"""What is charged when an operator stops an attempt, and its successor finds the pods gone."""

from gryvia.ai_operator.lifecycle.facts import WorkloadFacts
from tests.support.lives import STOPPED, Life, exited, member, up
from tests.support.manifests import gang

WATCHED = WorkloadFacts(was_watched=True)
WATCHED_AND_STOPPED = WorkloadFacts(was_watched=True, stopped=True)


def charge(life):
    assert (life.attempt.is_active, life.attempt.pod_times) == (False, None)
    return life.attempt.gpu_seconds, life.attempt.estimated


def test_a_pod_that_had_ended_is_charged_exactly():
    life = Life(retryLimit=0, distributed=gang(2)).place(0).step(1, up(0), up(1))
    life.step(10, exited(0, 9, code=1), exited(1, 7), workload=WATCHED)

    assert charge(life.step(500, workload=STOPPED)) == (9 + 7, None)


def test_a_rank_that_never_started_is_not_charged_with_its_peer():
    life = Life(distributed=gang(2)).place(0).step(1, up(0), member(1))
    life.step(10, exited(0, 2, code=1), member(1), workload=WATCHED)

    assert charge(life.step(500, workload=STOPPED)) == (2, True)


def test_a_rank_that_never_had_a_pod_is_not_charged():
    life = Life(distributed=gang(2)).place(0).step(1, up(0))
    life.step(10, up(0), preemptor="urgent", workload=WATCHED)

    assert charge(life.step(12, exited(0, 12), workload=WATCHED_AND_STOPPED)) == (12, None)


def test_a_pod_that_starts_after_the_stop_was_decided_is_not_free():
    life = Life().place(0).step(5, member(0), preemptor="urgent", workload=WATCHED)
    life.step(6, up(0, since=6), workload=WATCHED)

    assert charge(life.step(20, workload=STOPPED)) == (14, True)


def test_a_pod_that_may_have_started_unseen_makes_the_charge_an_estimate():
    life = Life().place(0).step(5, member(0), preemptor="urgent", workload=WATCHED)

    assert charge(life.step(20, member(0, gone=True), workload=WATCHED_AND_STOPPED)) == (0, True)


def test_a_pod_that_is_still_there_is_charged_once_and_its_end_costs_no_write():
    life = Life(distributed=gang(2)).place(0).step(1, up(0), up(1))
    stopping = life.step(10, up(0), up(1), preemptor="urgent").attempt

    assert life.step(11, exited(0, 11), up(1)).attempt == stopping
    assert charge(life.step(20, exited(1, 15), workload=STOPPED)) == (20 + 15, True)
