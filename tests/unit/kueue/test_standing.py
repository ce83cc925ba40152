"""A handed-over job's life in virtual time, with Kueue's word as given facts."""

from dataclasses import replace

import pytest

from gryvia.ai_operator.kueue.decide import Standing
from gryvia.ai_operator.kueue.sights import Check, Condition, HandedJob, Workload
from gryvia.ai_operator.lifecycle.decide import decide
from gryvia.ai_operator.lifecycle.facts import Decisions, Facts, WorkloadFacts
from gryvia.schema import hand_over, kueue
from gryvia.schema.outlook import Outlook
from gryvia.schema.provisioning import Provisioning
from gryvia.schema.slices import QuotaSlice
from tests.support.lives import SETTINGS, STOPPED, Life, exited, member, up
from tests.support.manifests import gang
from tests.support.world import at

HOUR = 3600
SUSPENDED = HandedJob("lab", "train", "j", "uid-train", 1, "", 0, None, True, False, False)
RESUMED = replace(SUSPENDED, generation=2, suspended=False)
EVICTED = replace(SUSPENDED, generation=3)
RESUMED_AGAIN = replace(RESUMED, generation=4)


def workload(*, active=True, checks=(), since=0, **conditions):
    """A condition is a message if it holds, and a reason with a message if not."""
    told = {
        name: Condition(True, name, it, at(since))
        if isinstance(it, str)
        else Condition(False, *it, at(since))
        for name, it in conditions.items()
    }
    return Workload("job-train-1", "w", "j", active, "gpus", told, checks)


ADMITTED = workload(QuotaReserved="", Admitted="")


class Handed(Life):
    def __init__(self, *, enabled=True, **spec):
        super().__init__(**spec if "labels" in spec else {"queueName": "q", **spec})
        self.job, self.enabled = hand_over.claimed(self.job, enabled=enabled), enabled

    def see(self, second, handed=None, of_kueue=None, *members, standing=None, **facts):
        facts = Facts(at(second), members=members, **{"decisions": self.admitted} | facts)
        known = Standing(self.enabled, handed, workload=of_kueue, **standing or {})
        plan = decide(self.job, known.informed(self.job, facts), SETTINGS)
        self.job = self.job.model_copy(update={"status": plan.status})
        return self

    def start(self, *members):
        return self.see(0, RESUMED, ADMITTED).see(1, RESUMED, ADMITTED, *members)


@pytest.mark.parametrize(
    ("of_kueue", "message"),
    [
        (None, "Kueue has made no Workload for it yet."),
        (workload(), "Waiting in Kueue's queue q."),
        (workload(QuotaReserved=("Novel", "2 more needed")), "queue q: 2 more needed."),
        (workload(QuotaReserved=("Novel", "")), "queue q: Novel."),
        (workload(QuotaReserved="", checks=[Check("cloud", "")]), "the admission check cloud."),
        (workload(active=False, Evicted="Too many tries"), "is deactivated (Too many tries)."),
        (ADMITTED, "about to start it."),
    ],
)
def test_it_is_queued_with_kueues_reason(of_kueue, message):
    status = Handed().see(0, SUSPENDED, of_kueue).status
    assert (status.phase, status.wait, status.attempts) == ("Queued", "AwaitingKueue", [])
    assert message in status.message


def test_why_tells_the_whole_chain_and_its_age_costs_no_write():
    how = {"state": "Waiting", "reason": "ResourcePoolExhausted", "zone": "us-central1-a"}
    asked = Provisioning(name="r", nodes=2, gpu_type="A100-80G", requested_at=at(0), **how)
    sight = SUSPENDED, workload(QuotaReserved="")
    life = Handed().see(0, *sight, standing={"request": asked})
    before = life.status

    assert life.see(23 * HOUR, *sight, standing={"request": asked}).status == before
    assert Outlook.of_status(life.job, at(23 * HOUR)).message == (
        "Admitted by Kueue; 2 × A100-80G requested from the cloud 23 h ago;"
        " pool exhausted in us-central1-a."
    )


@pytest.mark.parametrize(
    ("handed", "of_kueue", "decision"),
    [
        pytest.param(RESUMED, workload(), "admitted", id="resumed, but not by Kueue"),
        pytest.param(replace(RESUMED, digest="old"), ADMITTED, "admitted", id="an outdated Job"),
        pytest.param(replace(RESUMED, is_used=True), ADMITTED, "admitted", id="short of a rank"),
        pytest.param(RESUMED, ADMITTED, "held", id="a budget is spent"),
        pytest.param(RESUMED, ADMITTED, "queued", id="its quota no longer allows it"),
    ],
)
def test_no_attempt_begins(handed, of_kueue, decision):
    life = Handed()
    ticket = QuotaSlice(decision=decision, team="t", message="No.", **life.job.turn._asdict())
    status = life.see(0, handed, of_kueue, decisions=Decisions(ticket)).status
    assert (status.phase, status.attempts) == ("Queued", [])


def test_pods_without_a_node_are_waited_for_and_use_none_of_the_timeout():
    unbound = member(0, unschedulable="0/2 nodes are available")
    unbound = replace(unbound, pod=replace(unbound.pod, node=None))
    life = Handed(timeout="1m").see(0, RESUMED, ADMITTED).see(HOUR, RESUMED, ADMITTED, unbound)
    assert (life.attempt.outcome, life.attempt.nodes) == (None, [""])
    assert "0/2 nodes" in life.status.message

    running = up(0, since=HOUR + 5)
    assert life.see(HOUR + 64, RESUMED, ADMITTED, running).attempt.outcome is None
    assert life.see(HOUR + 65, RESUMED, ADMITTED, running).attempt.outcome == "TimedOut"


def test_a_gang_on_several_types_is_charged_at_the_dearest():
    known = {"gpu_types": {"n0": "T4", "n1": "H100"}, "prices": {"T4": 1, "H100": 9}}
    life = Handed(distributed=gang(2)).see(0, RESUMED, ADMITTED)
    life.see(1, RESUMED, ADMITTED, up(0), up(1), standing=known)
    assert (life.attempt.nodes, life.attempt.gpu_type) == (["n0", "n1"], "H100")


@pytest.mark.parametrize("code", [0, 143])
def test_an_eviction_ends_the_attempt_without_a_retry_and_the_same_job_begins_the_next(code):
    why = workload(Evicted="Preempted by a better one", since=50)
    life = Handed().start(up(0, since=1)).see(50, EVICTED, why, up(0, since=1, terminating=True))
    assert (life.status.phase, life.status.retries) == ("Queued", 0)
    assert life.attempt.message == "Evicted by Kueue: Preempted by a better one."

    ended = exited(0, 61, code, since=1, terminating=True)
    life.see(62, RESUMED_AGAIN, ADMITTED, ended, workload=STOPPED, decisions=Decisions())
    assert (life.status.phase, life.attempt.gpu_seconds) == ("Queued", 60)
    assert life.see(63, RESUMED_AGAIN, ADMITTED).attempt.number == 2


def test_an_eviction_that_was_not_seen_is_charged_up_to_kueues_time():
    since = workload(Admitted="", Evicted=("QuotaReserved", "Previously: Preempted"), since=101)
    life = (
        Handed()
        .start(up(0, since=1))
        .see(HOUR, RESUMED_AGAIN, since, workload=STOPPED, decisions=Decisions())
    )
    attempt = life.attempt
    assert (attempt.message, attempt.estimated) == ("Evicted by Kueue: Preempted.", True)
    assert (attempt.gpu_seconds, life.status.run_seconds) == (100, 100)


def test_work_that_was_finished_before_the_eviction_stands():
    life = Handed().start(up(0)).see(9, EVICTED, workload(Evicted="x", since=9), exited(0, 8))
    assert life.status.phase == "Succeeded"


def test_one_admission_never_serves_two_attempts():
    life = Handed(retryLimit=1, distributed=gang(2)).start(up(0), up(1))
    life.see(5, RESUMED, ADMITTED, exited(0, 5, 1), exited(1, 5, 1), workload=STOPPED)
    assert len(life.see(99, RESUMED, ADMITTED).status.attempts) == 1
    assert life.see(99, replace(RESUMED, uid="new"), ADMITTED).attempt.number == 2


def test_a_job_that_is_deleted_from_outside_is_handed_over_again():
    life = Handed().start(up(0)).see(5, None, None, up(0), workload=WorkloadFacts())
    assert (life.attempt.outcome, life.status.retries) == ("Disrupted", 0)


def test_it_fails_if_kueue_gives_up_starting_it():
    given_up = Condition(True, "FailedToStart", "conflict for key=zone", at(0))
    status = Handed().see(0, SUSPENDED, replace(ADMITTED, conditions={"Finished": given_up})).status
    assert (status.phase, "key=zone" in status.message) == ("Failed", True)


def test_without_the_integration_the_field_is_refused_and_the_label_is_told_of():
    status = Handed(enabled=False).see(0).status
    assert (status.phase, "kueue.enabled" in status.message) == ("Rejected", True)

    life = Handed(enabled=False, labels={kueue.QUEUE_LABEL: "q"}).see(3, decisions=Decisions())
    assert "kueue.enabled" in Outlook.of_status(life.job, at(3)).notice
    assert life.place(4).attempt.nodes == ["n0"]


def test_a_waiting_job_follows_its_label_and_says_so():
    life = Handed(labels={kueue.QUEUE_LABEL: "q"}).see(0)
    life.job.metadata.labels.clear()
    assert (life.see(1).job.placed_by, life.status.history[-1].reason) == (None, "Rerouted")
    life.job.metadata.labels[kueue.QUEUE_LABEL] = "other"
    assert life.see(2).status.kueue.queue == "other"
