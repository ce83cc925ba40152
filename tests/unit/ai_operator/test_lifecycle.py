"""The lifecycle in virtual time, above all for what a real cluster cannot be made to do on cue."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gryvia.ai_operator.lifecycle.facts import Decisions, StartReport, WorkloadFacts
from gryvia.scheduling.explain import Blocked
from gryvia.schema.history import HISTORY_LENGTH
from gryvia.schema.job_status import Wait
from tests.support.lives import STOPPED, Life, exited, member, up
from tests.support.manifests import gang
from tests.support.world import at


def test_a_new_job_is_not_written_to_until_it_has_waited_a_while():
    life = Life().step(0.5)
    assert (life.status.history, life.wake_at) == ([], at(2))

    assert life.step(2).status.wait == "AwaitingAdmission"


def test_nor_while_the_quota_operator_is_busy_with_others():
    life = Life().step(30, decisions=Decisions(last_ticket_at=at(29)))
    assert (life.status.history, life.wake_at) == ([], at(31))

    assert life.step(60, decisions=Decisions(last_ticket_at=at(60))).status.wait


def test_a_figure_that_keeps_changing_is_not_written_each_time():
    def told(second, message, since):
        verdict = Blocked(Wait.NO_ROOM, message)
        facts = {"decisions": life.admitted, "verdict": verdict, "verdict_since": at(since)}
        return life.step(second, **facts).status.message

    life = Life()

    assert [told(0, "0", 0), told(1, "1", 1), told(2, "2", 2), told(4, "2", 2)] == list("0002")


def test_a_job_that_ran_and_ended_unseen_still_tells_its_whole_story_in_one_write():
    life = Life(gpus=2).place(0).step(100, exited(0, 61, since=1))

    assert [entry.type for entry in life.status.history] == [
        *("submitted", "scheduled", "started", "succeeded", "released")
    ]
    assert (life.attempt.gpu_seconds, life.attempt.estimated) == (120, None)


def test_finished_work_wins_over_a_cancel_that_came_with_it():
    life = Life().place(0)
    life.job.metadata.annotations["gryvia.io/cancel"] = "true"

    assert life.step(5, exited(0, 4)).status.phase == "Succeeded"


def test_the_timeout_adds_up_attempts_and_leaves_out_the_waits():
    life = Life(timeout="100s").place(50).step(51, up(0))
    life.step(110, up(0), preemptor="urgent").step(111, exited(0, 111, 143), workload=STOPPED)

    life.place(1000).step(1001, up(0))

    assert life.wake_at == at(1040)
    assert life.step(1040, up(0)).status.phase == "Failed"
    assert (life.status.retries, life.status.run_seconds) == (0, 100)


@pytest.mark.parametrize(
    ("members", "rank"),
    [
        ([exited(0, 10, 1), exited(1, 9, 1), up(2)], 1),
        ([exited(0, 9, 1), exited(1, 9, 1), exited(2, 10, 137, "OOMKilled")], 2),
        ([exited(0, 9, 1), exited(1, 9, 139), up(2)], 1),
        ([exited(0, 9, 1), up(1), replace(up(2, terminating=True), seen=at(8))], 2),
    ],
    ids=["earliest", "out of memory", "killed by a signal", "deleted"],
)
def test_the_cause_is_told_from_its_effects(members, rank):
    assert Life(distributed=gang(3)).place(0).step(11, *members).attempt.failure.rank == rank


def test_a_disruption_uses_no_retry_although_the_other_ranks_crash_first():
    victim = exited(1, 10, 137, disruption="TerminationByKubelet")

    life = Life(distributed=gang(2)).place(0).step(11, exited(0, 9, 1), victim)

    assert (life.attempt.outcome, life.status.retries, life.status.phase) == (
        *("Disrupted", 0, "Pending"),
    )


def test_a_night_with_the_cluster_down_is_not_run_time():
    life = Life(timeout="100s").place(0).step(1, up(0))

    life.step(40_000, exited(0, 20, 143, disruption="TerminationByKubelet"))

    assert (life.status.phase, life.status.run_seconds) == ("Pending", 20)


def test_a_single_pod_is_retried_by_kubernetes_and_every_run_is_charged():
    first, second = exited(0, 10, 1), exited(0, 35, 2, since=20, created=19)
    life = Life(retryLimit=1).place(0).step(11, first)
    assert (life.status.phase, life.status.retries) == ("Running", 1)

    life.step(36, first, second).step(37, first, second, workload=STOPPED)

    assert (life.status.phase, life.status.retries) == ("Failed", 2)
    assert (life.attempt.failure.exit_code, life.attempt.gpu_seconds) == (2, 25)


def test_a_crashing_gang_backs_off_ever_longer():
    life, now, pauses = Life(distributed=gang(2), retryLimit=9), 0, []
    for _ in range(4):
        crashed = [exited(rank, now + 1, 1, since=now) for rank in (0, 1)]
        life.place(now).step(now + 1, *crashed).step(now + 1, *crashed, workload=STOPPED)
        pauses.append((life.wake_at - at(now + 1)).total_seconds())
        assert not life.place(now + 1.5).status.active_attempt
        now += 1 + pauses[-1]

    assert pauses == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("late", "report", "seconds", "outcome"),
    [
        (member(1), StartReport(), 300, "Withdrawn"),
        (member(1), StartReport(pulling=True), 3600, "Withdrawn"),
        (member(1), StartReport("FailedAttachVolume: slow"), 300, "Withdrawn"),
        (member(1), StartReport('secret "s" not found'), 60, "StartFailed"),
        (member(1, obstacle="ImagePullBackOff"), StartReport(), 60, "StartFailed"),
        (member(1, unschedulable="Insufficient cpu"), StartReport(), 15, "Withdrawn"),
        (
            member(1, unschedulable="unbound PersistentVolumeClaims"),
            StartReport(),
            300,
            "Withdrawn",
        ),
    ],
)
def test_how_long_a_gang_may_stay_half_started(late, report, seconds, outcome):
    workload = WorkloadFacts(report=report)
    life = Life(distributed=gang(2)).place(0).step(seconds - 1, up(0), late, workload=workload)
    assert (life.attempt.outcome, life.wake_at) == (None, at(seconds))

    life.step(seconds, up(0), late, workload=workload)

    assert (life.attempt.outcome, life.status.retries) == (outcome, 0)


@pytest.mark.parametrize(
    ("late", "seconds"), [(member(0), 300), (member(0, obstacle="ErrImagePull"), 60)]
)
def test_patience_starts_over_after_a_long_pull_or_a_restart(late, seconds):
    life = Life().place(0).step(1001, late, workload=WorkloadFacts(last_progress=at(1000)))
    assert (life.attempt.outcome, life.wake_at) == (None, at(1000 + seconds))

    life.step(3600, late, workload=WorkloadFacts(last_progress=at(3599)))

    assert life.attempt.outcome
    assert life.status.run_seconds == 0


def test_a_rank_that_finished_and_was_cleaned_up_unseen_is_done():
    done = WorkloadFacts(done_ranks=frozenset({1}))
    life = Life(distributed=gang(2)).place(0).step(1, up(0), up(1))

    assert life.step(5000, up(0), workload=done).status.phase == "Running"
    assert life.step(5001, exited(0, 5001), workload=done).status.phase == "Succeeded"


def test_an_unseen_end_is_not_charged_past_the_end_of_its_job():
    ended = WorkloadFacts(failure="DeadlineExceeded", ended=at(36), stopped=True)

    life = Life(timeout="5s").place(0).step(1, up(0)).step(5000, workload=ended)

    assert (life.attempt.gpu_seconds, life.attempt.estimated) == (35, True)


def test_gpus_are_held_until_the_last_pod_has_ended_and_no_other_can_come():
    life = Life().place(0).step(1, up(0))
    life.edit(suspend=True)

    assert life.step(2, up(0)).status.phase == "Suspended"
    assert life.step(3, up(0, terminating=True), workload=STOPPED).status.gpus_allocated == 1
    assert life.step(4, exited(0, 4, 143)).status.gpus_allocated == 1
    assert life.step(5, exited(0, 4, 143), workload=STOPPED).status.gpus_allocated == 0


def test_a_pod_that_ended_while_nobody_watched_is_charged_up_to_its_deadline_as_an_estimate():
    life = Life().place(0).step(1, up(0)).step(100, up(0), preemptor="urgent")

    life.step(5000, workload=STOPPED)

    assert (life.attempt.gpu_seconds, life.attempt.estimated) == (130, True)


def test_a_pod_that_vanished_unseen_is_noticed_through_its_job():
    life = Life(distributed=gang(2), retryLimit=1).place(0).step(1, up(0), up(1))

    life.step(9, up(0), workload=WorkloadFacts(failed_pods=1))

    assert (life.attempt.outcome, life.status.retries) == ("Failed", 1)


MOVES = {
    "place": lambda life, t: life.place(t),
    "run": lambda life, t: life.step(t, up(0), up(1)),
    "finish": lambda life, t: life.step(t, exited(0, t), exited(1, t)),
    "crash": lambda life, t: life.step(t, exited(0, t, 1), up(1)),
    "preempt": lambda life, t: life.step(t, up(0), up(1), preemptor="urgent"),
    "stop": lambda life, t: life.step(t, workload=STOPPED),
    "suspend": lambda life, _: life.edit(suspend=True),
    "resume": lambda life, _: life.edit(suspend=False),
    "cancel": lambda life, _: life.job.metadata.annotations.update({"gryvia.io/cancel": "true"}),
}


@given(st.lists(st.sampled_from([*MOVES, *["place", "stop"] * 3]), min_size=10, max_size=60))
def test_whatever_happens_the_status_stays_consistent(moves):
    life = Life(distributed=gang(2), retryLimit=2)
    for number, move in enumerate(moves):
        before = life.status
        frozen = before.model_copy(deep=True)

        MOVES[move](life, 100 * number)

        status = life.status
        assert before == frozen, "the stored job was changed in place"
        assert status.phase == before.phase or not before.phase.is_final
        assert status.retries <= 2
        assert sum(attempt.is_active for attempt in status.attempts) <= 1
        assert status.gpus_allocated == (2 if status.active_attempt else 0)
        numbers = [entry.number for entry in status.history]
        assert numbers == list(range(1, status.revision + 1))[-HISTORY_LENGTH:]
