"""Each check of the chaos run passes a sound story, and fails on each way of spoiling it."""

import pytest

from tests.support.stories import Story, stamp

BREACHES = []


def breaks(invariant, words):
    def register(tell):
        BREACHES.append(pytest.param(tell, invariant, words, id=tell.__name__))

    return register


def preempting(story, nodes, victims):
    """Two jobs share node a, and a third, which needs half a node, preempts."""
    story.set_cap(100)
    story.wait(10)
    story.start("one", "a", gpus=2)
    story.start("two", "a", gpus=2)
    story.start("other", "b")
    story.submit("urgent", gpus=2)
    story.preempt("urgent", nodes, *victims)
    story.finish(*{"one", "two", "other"} - {*victims})
    for name in ("urgent", *victims):
        story.run(name)


def preempting_beside_a_hold(story):
    """The second plan counts the room that is held for the first, which then starts elsewhere."""
    story.set_cap(100)
    story.wait(10)
    for victim in ("one", "two"):
        story.start(victim, "a", gpus=2)
    story.submit("first", gpus=2)
    story.preempt("first", "a", "one")
    story.submit("second", gpus=2)
    story.update("second", hold={"nodes": ["a"], "victims": [{"uid": "two", "attempt": 1}]})
    story.start("first", "b")
    story.end("two", "Preempted", "Preempted", "stopped")
    story.finish("first")
    for name in ("second", "one", "two"):
        story.run(name)


def without_nats(story, *, cancels=True, retries=True, message="NATS is down", ticket=None):
    story.start("cancelled", "a")
    story.start("retried", "b")
    since = story.now
    story.submit("new", ticket=ticket)
    story.update("new", message=message)
    story.note("actions", "asked", name="cancelled", to="cancel")
    story.end("retried", "Failed", "Pending", "crashed")
    steps = {
        lambda: story.end("cancelled", "Cancelled", "Cancelled", "stopped"): cancels,
        lambda: story.start("retried", "b"): retries,
    }
    for step in (step for step, is_in_time in steps.items() if is_in_time):
        step()
    story.note("actions", "outage", since=since, **{it: it for it in story.jobs})
    for step in (step for step, is_in_time in steps.items() if not is_in_time):
        step()
    story.finish("retried")
    story.update("new", quota={"decision": "admitted"})
    story.run("new")


def losing_events(story, *, wiped=True, told=True, deleted=True):
    story.is_subscriber_deaf = True
    story.run("job")
    if deleted:
        story.delete("job")
    if wiped:
        story.fault("nats", "wiped")
    if told:
        story.note("subscriber", "gap")


def metering_a_deleted_job(story, *, heard=False, wiped=False):
    """The meter is killed as it announces a record, of which no status can tell."""
    story.run("job")
    story.delete("job")
    story.fault("cost-meter", "killed before publishing", event="job.cost.1")
    if heard:
        story.hear("job", "metered", 1, "cost")
    if wiped:
        story.fault("nats", "wiped")
        story.note("subscriber", "gap")


def losing_a_node(story, seconds=0):
    story.start("job", "a")
    story.wait(10)
    story.note("nodes", "away", node="a")
    story.wait(10)
    story.end("job", "Lost", "Pending", "stopped", estimated=True, seconds=seconds - 10 * 4)
    story.note("nodes", "back", node="a")
    story.run("job", "b")


def missing_heartbeats(story, gap):
    def beat():
        story.put("Lease", "a", spec={"leaseDurationSeconds": 8, "renewTime": stamp(story.now)})

    story.start("job", "a")
    beat()
    gap()
    beat()
    story.end("job", "Lost", "Pending", "stopped")
    story.run("job", "b")


def cancelling_at_the_start(story, phase):
    """Its pod is last stored in that phase, and its three seconds are charged as none."""
    story.start("job", "a")
    story.note("actions", "asked", name="job", to="cancel")
    pod = next(it["object"] for it in story.records["history"] if it["object"]["kind"] == "Pod")
    story.write(pod | {"spec": {"nodeName": "a"}, "status": {"phase": phase}}, "removed")
    story.wait(3)
    story.end("job", "Cancelled", "Cancelled", "stopped", estimated=True, seconds=-3 * 4)


def starting_half(story, seconds):
    story.submit("job", pods=2)
    story.place("job", "ab")
    story.start_pods("job", "a")
    story.wait(seconds)
    story.end("job", "Withdrawn", "Pending", "stopped")
    story.run("job", "ab")


def retrying_in_vain(story):
    story.start("job", "a")
    labels = {"gryvia.io/job-uid": "job", "gryvia.io/attempt": "1"}
    story.put("Pod", "never-bound", labels, status={"phase": "Pending"})
    story.wait(12)
    story.end("job", "Withdrawn", "Pending", "crashed")
    story.run("job")


def rejecting_after_a_power_cut(story, *, released):
    """The budget has ten seconds of a node. Its only job dies at once, and 20 s go by."""
    limits = {"limits": {"gpuHours": 10 * 4 / 3600}, "enforcement": {"action": "block"}}
    story.put("GryviaBudget", "lab", spec=limits)
    story.start("job", "a")
    story.note("nodes", "away", node="a")
    [(node, pod, _)] = story.running.pop("job")
    story.note("nodes", "ended", node=node, pod=pod, cause="power lost")
    steps = [lambda: story.wait(20), lambda: story.end("job", "Lost", "Pending", estimated=True)]
    for step in reversed(steps) if released else steps:
        step()
    story.submit("late")
    story.update("late", phase="Rejected")
    story.run("job", "b")


SOUND = {
    "a gang": lambda story: story.run("job", "ab"),
    "a preemption": lambda story: preempting(story, "a", ["one"]),
    "a preemption beside a hold": preempting_beside_a_hold,
    "an outage": without_nats,
    "a visible gap": losing_events,
    "a deleted job's charge": lambda story: metering_a_deleted_job(story, heard=True),
    "that charge's event in a gap": lambda story: metering_a_deleted_job(story, wiped=True),
    "a lost node": losing_a_node,
    "a starved node": lambda story: missing_heartbeats(story, lambda: story.wait(9)),
    "money that a dead job holds": lambda story: rejecting_after_a_power_cut(story, released=False),
    "a pod removed as it is bound": lambda story: cancelling_at_the_start(story, "Pending"),
    "a withdrawal": lambda story: starting_half(story, 12),
    "a retry that is never bound": retrying_in_vain,
}


@pytest.mark.parametrize("tell", SOUND.values(), ids=SOUND)
def test_a_sound_story_passes(tell):
    tell(story := Story())

    assert story.violations() == {}


@breaks(1, "took a to 8 of its 4 GPUs")
def two_attempts_on_a_full_node(story):
    story.start("first", "a")
    story.submit("second")
    story.place("second", "a")
    story.finish("first")
    story.start_pods("second", "a")
    story.finish("second")


@breaks(1, "a ran pods with 5 GPUs")
def a_node_runs_more_than_it_has(story):
    story.start("job", "a")
    story.note("nodes", "started", node="a", pod="extra", job=None, attempt=0, rank=0, gpus=1)
    story.finish("job")


@breaks(1, "past its cap of 4")
def a_lowered_cap_is_passed(story):
    story.set_cap(4)
    story.wait(10)
    story.run("job", "ab")


@breaks(2, "has nodes for 1 of its 2 pods")
def half_a_gang_is_placed(story):
    story.submit("job", pods=2)
    story.place("job", "a")
    story.end("job", "Withdrawn", "Pending")
    story.run("job", "ab")


@breaks(2, "stayed partly started for 30 s")
def a_partial_start_is_left(story):
    starting_half(story, 30)


@breaks(2, "ran on b, against the plan")
def a_pod_leaves_its_planned_node(story):
    story.submit("job")
    story.place("job", "a")
    story.start_pods("job", "b")
    story.finish("job")


@breaks(2, "placed with the ticket queued")
def a_queued_job_is_placed(story):
    story.submit("job", ticket="queued")
    story.run("job")


@breaks(2, "the Service early was made")
def something_is_made_for_a_waiting_job(story):
    story.submit("job")
    story.put("Service", "early", {"gryvia.io/job-uid": "job"})
    story.run("job")


@breaks(3, "was Succeeded, and Running")
def a_final_phase_is_undone(story):
    story.run("job")
    story.update("job", phase="Running")
    story.update("job", phase="Succeeded")


@breaks(3, "placed after it was Succeeded")
def a_finished_job_runs_again(story):
    story.run("job")
    story.run("job")


@breaks(3, "the subscriber was told Failed")
def two_ends_are_announced(story):
    story.run("job")
    story.update("job", "failed")


@breaks(4, "stored as []")
def an_acknowledged_submit_is_lost(story):
    story.note("actions", "submitted", namespace="lab", name="lost", uid="lost")


@breaks(4, "stored as ['job']")
def a_repeated_submit_gets_another_job(story):
    story.run("job")
    story.note("actions", "submitted", namespace="lab", name="job", uid="other")


@breaks(4, "ended as Pending")
def a_job_never_runs(story):
    story.submit("job")


@breaks(4, "ended as Rejected")
def a_job_is_rejected_with_money_left(story):
    story.submit("job")
    story.update("job", phase="Rejected")


@breaks(4, "ended as Rejected")
def a_job_is_rejected_for_time_after_a_release(story):
    rejecting_after_a_power_cut(story, released=True)


@breaks(4, "ended as Failed")
def a_job_fails_with_retries_left(story):
    story.start("job", "a")
    story.jobs["job"]["spec"]["retryLimit"] = 1
    story.end("job", "Failed", "Failed", "crashed")


@breaks(5, "could have been spared")
def one_victim_would_have_done(story):
    preempting(story, "a", ["one", "two"])


@breaks(5, "would not fit")
def the_victim_frees_another_node(story):
    preempting(story, "b", ["one"])


@breaks(5, "preempted for nobody")
def a_victim_has_no_preemptor(story):
    story.start("job", "a")
    story.end("job", "Preempted", "Preempted", "stopped")
    story.run("job")


@breaks(6, "has the final records ['job-1', 'again']")
def an_attempt_is_charged_twice(story):
    story.run("job")
    story.charge("again", "job", 0)


@breaks(6, "has the final records []")
def a_record_is_never_closed(story):
    story.start("job", "a")
    story.end("job", final=False)


@breaks(6, "ran for 40.0 GPU-seconds, and is charged for 48.0")
def two_seconds_too_many(story):
    story.start("job", "a")
    story.wait(10)
    story.end("job", seconds=8)


@breaks(6, "is charged for 20.0")
def an_estimate_leaves_out_what_was_seen(story):
    losing_a_node(story, seconds=-20)


@breaks(6, "though nothing was down")
def an_estimate_has_no_cause(story):
    story.start("job", "a")
    story.end("job", estimated=True)


@breaks(6, "is an estimate, though nothing was down")
def a_pod_that_reported_its_end_is_estimated(story):
    cancelling_at_the_start(story, "Failed")


@breaks(6, "costs 1")
def the_price_is_wrong(story):
    story.start("job", "a")
    story.end("job", cost=1)


@breaks(6, "shows 1 GPU-hours")
def a_total_differs_from_its_records(story):
    story.run("job")
    story.update("job", cost={"gpuHours": 1})


@breaks(7, "never came")
def events_are_lost_in_silence(story):
    losing_events(story, told=False)


@breaks(7, "never came")
def events_are_lost_without_a_wipe(story):
    losing_events(story, wiped=False)


@breaks(7, "never came")
def stored_events_are_not_published_again(story):
    losing_events(story, deleted=False)


@breaks(7, "metered of lab/job (job.cost.1) never came")
def a_deleted_job_is_charged_in_silence(story):
    metering_a_deleted_job(story)


@breaks(7, "job.cost.2 came, and was never stored")
def a_deleted_job_is_said_to_be_charged_and_is_not(story):
    metering_a_deleted_job(story, heard=True)
    story.hear("job", "metered", 2, "cost")


@breaks(7, "was being published at a kill, and had not been stored")
def an_event_is_sent_before_its_write(story):
    story.run("job")
    story.fault("ai-operator", "killed before publishing", event="job.job.9")


@breaks(7, "is not one transition's")
def an_id_is_used_twice(story):
    story.run("job")
    story.hear("job", "blocked", 2)


@breaks(7, "was never stored")
def an_event_is_published_and_never_stored(story):
    story.run("job")
    story.hear("job", "blocked", 9)


@breaks(8, "ended as Lost without cause")
def a_restart_is_taken_for_a_lost_node(story):
    story.start("job", "a")
    story.fault("ai-operator", "killed")
    story.end("job", "Lost", "Pending", "stopped")
    story.run("job")


@breaks(8, "ended as Lost without cause")
def one_late_heartbeat_is_taken_for_a_lost_node(story):
    missing_heartbeats(story, lambda: story.wait(3))


@breaks(8, "ended as Lost without cause")
def the_api_servers_silence_is_taken_for_a_nodes(story):
    missing_heartbeats(story, lambda: story.fault("kube-apiserver", "restarted", seconds=9))


@breaks(8, "ended as Withdrawn without cause")
def a_running_gang_is_withdrawn(story):
    story.start("job", "ab")
    story.wait(10)
    story.end("job", "Withdrawn", "Pending", "stopped")
    story.run("job", "ab")


@breaks(8, "was not cancelled without NATS")
def a_cancel_waits_for_nats(story):
    without_nats(story, cancels=False)


@breaks(8, "was not retried without NATS")
def a_retry_waits_for_nats(story):
    without_nats(story, retries=False)


@breaks(8, "did not say that NATS was down")
def a_status_hides_the_outage(story):
    without_nats(story, message="Waiting.")


@breaks(8, "got a ticket without NATS")
def a_job_is_admitted_without_nats(story):
    without_nats(story, ticket="admitted")


@pytest.mark.parametrize(("tell", "invariant", "words"), BREACHES)
def test_a_breach_is_found_by_its_own_check_alone(tell, invariant, words):
    tell(story := Story())

    violations = story.violations()
    assert list(violations) == [invariant]
    assert words in violations[invariant]
