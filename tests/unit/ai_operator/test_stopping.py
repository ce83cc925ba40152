"""Stops that ask first, lost nodes, stalls and crash loops, in virtual time."""

from dataclasses import replace
from datetime import timedelta

import pytest

from gryvia.ai_operator.lifecycle.facts import Decisions
from gryvia.ai_operator.lifecycle.faults import faults_of
from gryvia.scheduling.backfill import Start
from gryvia.scheduling.liveness import Heartbeat, Pulse
from gryvia.schema.checkpoint import CheckpointSlice, Progress, Verdict
from gryvia.schema.job_status import Hold
from gryvia.schema.slices import QuotaSlice
from gryvia.schema.summary import JobSummary
from tests.support.lives import STOPPED, Life, exited, member, up
from tests.support.manifests import gang
from tests.support.world import at

BOTH = (up(0), up(1))
EVICTED = up(1, terminating=True, disruption="EvictionByEvictionAPI")
BARRED = QuotaSlice(decision="held", team="t", message="No money.", generation=1, preemptions=0)
HELD = BARRED.model_copy(update={"stops": True})


def running(*, listening=None, **spec):
    """A gang of two. With `listening` it is guarded, and has 120 s for saving."""
    life = Life(**{"distributed": gang(2)} | spec)
    guard = None
    if listening is not None:
        progress = [Progress(attempt=1, listening=listening)]
        guard = CheckpointSlice(guard="g", variables={}, grace_seconds=120, progress=progress)
    life.status.checkpoint = guard
    decisions = replace(life.admitted, guard=guard)
    return life.step(0, decisions=decisions, verdict=Start(("n0", "n1"), "H")).step(1, *BOTH)


def found(finding, *nodes, attempt=1):
    verdict = Verdict(attempt=attempt, finding=finding, time=at(0), message="So.", nodes=nodes)
    return Decisions(guard_verdict=verdict)


def heard(second, **state):
    return Pulse(Heartbeat("n", at(second), timedelta(seconds=10)), at(second), **state)


def silent(since):
    return heard(since, silent_since=at(since))


def suspend(life):
    life.edit(suspend=True)
    return life.step(100, *BOTH)


STOPS = {
    "Preempted": lambda life: life.step(100, *BOTH, preemptor="urgent"),
    "Suspended": suspend,
    "Held": lambda life: life.step(100, *BOTH, decisions=Decisions(HELD)),
    "Drained": lambda life: life.step(100, up(0), EVICTED),
}


@pytest.mark.parametrize("outcome", STOPS)
@pytest.mark.parametrize("listening", [True, False])
def test_a_trainer_is_asked_if_it_listens_and_has_the_same_grace_if_not(outcome, listening):
    life = STOPS[outcome](running(listening=listening))

    assert (life.attempt.outcome, bool(life.attempt.saving)) == (outcome, listening)
    assert (life.attempt.deadline, life.status.retries) == (at(220), 0)
    assert "stopping" in [entry.type for entry in life.status.history]


@pytest.mark.parametrize("outcome", ["Preempted", "Suspended", "Held"])
def test_a_job_that_finishes_while_it_is_asked_to_save_has_succeeded(outcome):
    life = STOPS[outcome](running(listening=True))

    life.step(110, exited(0, 110, 0), exited(1, 110, 0))

    assert (life.status.phase, life.attempt.outcome) == ("Succeeded", "Succeeded")
    assert life.attempt.released_at == at(110)


def test_nobody_is_asked_while_the_bus_is_down():
    life = running(listening=True).step(100, up(0), EVICTED, bus_up=False)

    assert (life.attempt.saving, life.attempt.deadline) == (None, at(220))


@pytest.mark.parametrize(
    ("second", "members", "facts", "saving", "deadline"),
    [
        (219, BOTH, {}, True, 220),
        (105, BOTH, {"decisions": found("checkpointed", attempt=7)}, True, 220),
        (105, BOTH, {"decisions": found("checkpointed")}, False, 135),
        (220, BOTH, {}, False, 250),
        (105, (up(0), exited(1, 105, 143)), {}, False, 220),
        (105, BOTH, {"decisions": found("lost", "n1")}, False, 110),
    ],
    ids=["waits", "another attempt's", "saved", "too late", "a rank exits", "a node dies"],
)
def test_when_the_wait_for_a_checkpoint_ends(second, members, facts, saving, deadline):
    life = STOPS["Preempted"](running(listening=True))
    assert life.wake_at == at(220)

    life.step(second, *members, **facts)

    assert (life.attempt.saving, life.attempt.deadline) == (saving, at(deadline))
    assert (life.attempt.outcome, life.status.gpus_allocated) == ("Preempted", 2)


def test_a_commit_that_is_stored_is_waited_for_until_it_is_announced():
    life = STOPS["Preempted"](running(listening=True))
    life.status.checkpoint.progress[0].listening = False

    assert life.step(101, *BOTH, decisions=Decisions(due=at(106))).attempt.saving
    assert life.wake_at == at(106)


def test_a_cancel_does_not_wait_for_the_checkpoint():
    life = STOPS["Preempted"](running(listening=True))
    life.job.metadata.annotations["gryvia.io/cancel"] = "true"

    assert (life.step(101, *BOTH).status.phase, life.attempt.saving) == ("Cancelled", False)


def test_a_ticket_that_only_bars_starts_and_comes_after_one_stops_nothing():
    life = running().step(100, *BOTH, decisions=Decisions(BARRED))

    assert (life.status.phase, life.attempt.outcome) == ("Running", None)


def test_a_held_job_waits_as_queued_and_starts_when_it_is_admitted_again():
    life = STOPS["Held"](running())
    life.step(101, workload=STOPPED, decisions=Decisions(HELD))
    life.step(102, decisions=Decisions(HELD), verdict=Start(("n0", "n1"), "H"))
    assert (life.status.phase, life.status.wait, life.status.message) == (
        *("Queued", "Held", "No money."),
    )

    assert life.place(103).attempt.number == 2


@pytest.mark.parametrize(("victims_due", "ends"), [(None, 100), (at(10), 100), (at(500), 560)])
def test_a_hold_outlasts_its_victims(victims_due, ends):
    life = Life().step(2)
    life.status.hold = Hold(nodes=["n0"], victims=[], expires=at(100))

    assert life.step(ends - 1, victims_due=victims_due).status.hold
    assert not life.step(ends, victims_due=victims_due).status.hold


@pytest.mark.parametrize(
    ("members", "outcome"), [((up(0), EVICTED), "Drained"), (BOTH, None)], ids=["drain", "cordon"]
)
@pytest.mark.parametrize("kind", ["training", "inference"])
def test_a_drain_moves_a_job_and_a_cordon_does_not(kind, members, outcome):
    life = running(type=kind).step(9, *members, nodes={"n1": heard(5, cordoned=True)})

    assert life.attempt.outcome == outcome


@pytest.mark.parametrize("kind", ["training", "inference"])
def test_r2_a_lost_attempt_is_charged_to_the_last_heartbeat_and_released(kind):
    dead = {"n1": silent(100)}
    life = running(type=kind).step(149, *BOTH, nodes=dead)
    assert (life.attempt.outcome, life.wake_at) == (None, at(150))

    life.step(150, *BOTH, nodes=dead)
    stuck = up(1, terminating=True)
    life.step(151, exited(0, 151, 143), stuck, nodes=dead, workload=STOPPED)

    assert (life.attempt.outcome, life.attempt.deadline) == ("Lost", at(155))
    assert (life.attempt.gpu_seconds, life.attempt.estimated) == (151 + 100, True)
    assert (life.status.retries, life.status.gpus_allocated) == (0, 0)
    assert life.place(151).attempt.number == 2


def test_survivors_hold_up_a_lost_attempt_for_seconds_at_most():
    life = running().step(100, *BOTH, decisions=found("lost", "n1"), nodes={"n1": heard(85)})

    assert life.step(107, *BOTH, workload=STOPPED).status.gpus_allocated == 2
    assert life.step(108, *BOTH, workload=STOPPED).attempt.gpu_seconds == 108 + 85


@pytest.mark.parametrize(("grace", "lost_at"), [(15, 150), (600, 710)])
def test_the_operator_stands_in_for_a_silent_guard_and_is_never_hastier(grace, lost_at):
    guard = CheckpointSlice(guard="g", variables={}, grace_seconds=1, node_loss_grace_seconds=grace)
    facts = {"decisions": Decisions(guard=guard), "nodes": {"n1": silent(100)}}
    life = running().step(lost_at - 1, *BOTH, **facts)
    assert life.attempt.outcome is None

    assert life.step(lost_at, *BOTH, **facts).attempt.outcome == "Lost"


@pytest.mark.parametrize(("rank", "outcome"), [(up(1), "Lost"), (exited(1, 5), None)])
def test_a_deleted_node_is_lost_at_once_unless_its_rank_is_done(rank, outcome):
    life = running().step(9, up(0), rank, nodes={"n1": Pulse(deleted=True)})

    assert life.attempt.outcome == outcome


def test_a_cancelled_job_does_not_wait_for_a_dead_node():
    life = running()
    life.job.metadata.annotations["gryvia.io/cancel"] = "true"
    facts = {"nodes": {"n1": silent(100)}, "workload": STOPPED}

    life.step(105, *BOTH).step(150, exited(0, 106, 143), up(1, terminating=True), **facts)

    assert (life.attempt.outcome, life.attempt.gpu_seconds) == ("Cancelled", 106 + 100)


def test_nor_for_a_node_that_beats_but_is_not_ready_and_ends_no_pod():
    life = STOPS["Drained"](running())
    members = (exited(0, 101, 143), EVICTED)

    life.step(180, *members, nodes={"n1": heard(179, ready=False)}, workload=STOPPED)

    assert life.attempt.gpu_seconds == 101 + 130


@pytest.mark.parametrize(
    ("peer", "pulse", "outcome", "phase"),
    [
        (up(1), heard(100), "Failed", "Running"),
        (up(1), heard(110), "Failed", "Failed"),
        (exited(1, 103, 143), heard(100), "Failed", "Failed"),
        (up(1), silent(100), "Lost", "Pending"),
        (
            exited(1, 101, 137, disruption="TerminationByKubelet"),
            heard(100),
            "Disrupted",
            "Pending",
        ),
    ],
    ids=["no news", "heartbeat", "its pod ends", "dead", "shutting down"],
)
@pytest.mark.parametrize("restart", ["gang", "pod"])
def test_a_crash_counts_only_once_the_other_nodes_prove_alive(restart, peer, pulse, outcome, phase):
    crashed = exited(0, 102, 1)
    life = running(distributed=gang(2, restart=restart))
    life.step(102, crashed, up(1), nodes={"n1": heard(100)})
    assert life.attempt.unconfirmed

    life.step(150, crashed, peer, nodes={"n1": pulse}, workload=STOPPED)

    assert (life.attempt.outcome, life.status.phase) == (outcome, phase)
    if phase == "Pending":
        assert life.status.retries == 0


@pytest.mark.parametrize("heartbeat", [100, 110], ids=["in doubt", "after the retry was counted"])
def test_l5_a_kill_for_memory_is_blamed_although_it_is_reported_second(heartbeat):
    crashed = exited(0, 102, 1)
    life = running(retryLimit=1).step(102, crashed, up(1), nodes={"n1": heard(heartbeat)})

    life.step(103, crashed, exited(1, 102, 137, "OOMKilled", terminating=True))

    assert (life.attempt.failure.rank, life.attempt.failure.reason) == (1, "OOMKilled")
    assert life.status.message.startswith("Rank 1 on n1 failed: OOMKilled")
    assert life.status.retries == 1


def test_a_job_that_is_suspended_while_a_crash_is_in_doubt_stays_suspended():
    crashed = exited(0, 102, 1)
    life = running(retryLimit=1).step(102, crashed, up(1), nodes={"n1": heard(100)})
    life.edit(suspend=True)

    life.step(103, crashed, up(1), nodes={"n1": heard(100)}).step(104, crashed, workload=STOPPED)

    assert [entry.type for entry in life.status.history].count("suspended") == 1
    assert (life.status.phase, life.status.retries) == ("Suspended", 1)


@pytest.mark.parametrize(("commits", "phase"), [((5, 5, 5), "Failed"), ((5, 5, 9), "Pending")])
def test_stalls_use_no_retry_but_must_not_repeat_without_progress(commits, phase):
    life = running(listening=True)
    for number, step in enumerate(commits, 1):
        now = 1000 * number
        life.status.checkpoint.last_committed_step = step
        if number > 1:
            life.place(now)
        life.step(now + 900, *BOTH, decisions=found("stalled", attempt=number))
        assert (life.attempt.outcome, life.attempt.deadline) == ("Stalled", at(now + 905))
        life.step(now + 901, workload=STOPPED)

    assert (life.status.phase, life.status.retries) == (phase, 0)


def crash(life, now, *, ran=1, rank=0, reason="Error"):
    members = [
        exited(rank, now + ran, 1, reason, since=now),
        member(1 - rank, gone=True, seen=now + ran + 5),
    ]
    life.place(now).step(now, up(0, now), up(1, now)).step(now + ran, *members)
    return life.step(now + ran, *members, workload=STOPPED)


def test_r6_a_job_that_keeps_crashing_preempts_nobody_until_it_has_run_well():
    life, allowed = Life(distributed=gang(2), retryLimit=9), []
    for now, ran in ((0, 1), (100, 1), (200, 1), (300, 600), (1000, 1)):
        allowed.append(JobSummary.of(crash(life, now, ran=ran).job).may_preempt)

    assert allowed == [True, False, False, True, True]


def test_r6_the_back_off_grows_although_a_large_gang_remembers_few_attempts():
    life = Life(distributed=gang(129), retryLimit=20)
    for number in range(10):
        crash(life, 1000 * number)

    assert life.wake_at == at(9001 + 300)


@pytest.mark.parametrize(
    ("crashes", "blamed"),
    [
        ([(1, "Error")], ["n1"]),
        ([(1, "Error"), (1, "Error")], ["n1"]),
        ([(0, "Error"), (1, "Error")], []),
        ([(1, "OOMKilled")], []),
    ],
    ids=["once", "twice", "it fails anywhere", "out of memory"],
)
def test_r6_which_failures_count_against_a_node(crashes, blamed):
    life = Life(distributed=gang(2), retryLimit=9)
    for number, (rank, reason) in enumerate(crashes):
        crash(life, 100 * number, rank=rank, reason=reason)

    assert [node for node, _ in faults_of(life.job, at(0), timedelta(hours=1))] == blamed


def test_a_smaller_attempt_is_charged_for_its_own_pods_alone():
    life = Life(gpus=2, distributed=gang(4, elastic={"minNodes": 2}))
    life.step(0, decisions=life.admitted, verdict=Start(("n0", "n1"), "H")).step(1, *BOTH)
    assert (life.status.gpus_allocated, life.attempt.gpus) == (4, 4)

    life.step(10, exited(0, 10), exited(1, 10))

    assert (life.status.phase, life.attempt.gpu_seconds) == ("Succeeded", 40)
