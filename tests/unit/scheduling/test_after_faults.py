"""Placement after a fault: silent and failing nodes, lingering pods, and smaller restarts."""

from datetime import timedelta

import pytest

from gryvia.scheduling.liveness import Heartbeat, Liveness
from gryvia.scheduling.placement import place
from gryvia.scheduling.standing import standings
from gryvia.schema.attempt import Outcome
from gryvia.schema.node_faults import Fault, NodeFaults, Standing
from tests.support.manifests import gang
from tests.support.planning import schedule, victims
from tests.support.world import at, cluster, gpus_held, ledger, node, pod, running, teams, waiting

ELASTIC = {"gpus": 8, "distributed": gang(4, elastic={"minNodes": 2})}


def restarting(on="a", outcome=Outcome.LOST, **spec):
    job = running("train", on, **spec)
    job.attempts[0].outcome, job.attempts[0].released_at = outcome, at(9)
    return job


def verdict(job, nodes, *occupants):
    return schedule([job], nodes, ledger(*occupants))[job.uid]


def silent_after(beats, now):
    liveness = Liveness()
    for second, name in sorted((s, name) for name, seconds in beats.items() for s in seconds):
        liveness.hear(Heartbeat(name, at(second), timedelta(seconds=10)), at(second))
    since = {name: liveness.silent_since(name, at(now)) for name in beats}
    return {name: (time - at(0)).total_seconds() for name, time in since.items() if time}


@pytest.mark.parametrize(
    ("beats", "now", "expected"),
    [
        ({"a": [0, 10, 20], "b": [0, 5, 15]}, 29, {}),
        ({"a": [0, 10, 20, 30], "b": [0, 5, 15]}, 30, {"b": 15}),
        ({"a": [0, 10, 20, 30], "b": [0, 5, 15], "c": [0, 12]}, 31, {"b": 15, "c": 12}),
        ({"a": [0, 10, 20], "b": [0, 5, 15]}, 500, {}),
        ({"a": [0, 10, 20, 500], "b": [0, 5, 15]}, 509, {}),
        ({"a": [0, 10, 20, 500, 510], "b": [0, 5, 15]}, 515, {"b": 500}),
        ({"a": [0], "b": [0]}, 14, {}),
    ],
    ids=["on time", "one", "most", "r3 all", "r3 one is back first", "dead in a pause", "start-up"],
)
def test_which_nodes_are_silent(beats, now, expected):
    assert silent_after(beats, now) == expected


def test_a_silent_node_gets_no_job_although_it_looks_ready():
    blocked = verdict(waiting(), cluster(node("a"), silent=frozenset("a")))

    assert "1 without a heartbeat" in blocked.message


def test_r2_a_lost_pod_keeps_its_gpus_even_from_its_own_job_and_none_of_the_cap():
    job = restarting(gpus=8)
    lost = pod("old", "a", 8, job_uid=job.uid, attempt=1, terminating=True)
    capped = teams(maxGPUs=8)

    assert verdict(job, cluster(node("a"), teams=capped), lost).reason == "NoRoom"
    assert verdict(job, cluster(node("a"), node("b"), teams=capped), lost).nodes == ("b",)


def test_a_lost_pod_and_the_next_attempt_add_up_on_one_node():
    job, only = restarting(gpus=4), node("a")
    books = ledger(pod("old", "a", 4, job_uid=job.uid, attempt=1))

    schedule([job], cluster(only), books)

    assert books.usage().free(only)["nvidia.com/gpu"] == 0


def test_a_volume_that_a_dead_node_holds_is_waited_for_without_gpus():
    claim = ("lab", "train-data")
    nodes = cluster(node("b"), claims={claim: None}, stranded={claim: "a"})

    blocked = verdict(restarting(storage="fast"), nodes)

    assert "kubectl taint node a node.kubernetes.io/out-of-service" in blocked.message


def test_a_stalled_gang_goes_elsewhere_if_it_can():
    job = restarting("a b", Outcome.STALLED, gpus=8, distributed=gang(2))

    assert verdict(job, cluster(*map(node, "abcd"))).nodes == ("c", "d")
    assert verdict(job, cluster(*map(node, "ab"))).nodes == ("a", "b")


def record(failed_teams):
    faults = NodeFaults()
    for number, team in enumerate(failed_teams):
        times = {"time": at(number), "expires": at(100 + number)}
        faults = faults.plus(Fault(job=str(number), team=team, reason="Error", **times))
    return faults


@pytest.mark.parametrize(
    ("failed_teams", "now", "standing"),
    [
        ("xy", 50, "Good"),
        ("xxx", 50, "Avoided"),
        ("x" * 40, 50, "Avoided"),
        ("y" + "x" * 40, 50, "Avoided"),
        ("xyz", 50, "Quarantined"),
        ("yy" + "x" * 40, 50, "Quarantined"),
        ("xyz", 100, "Good"),
    ],
    ids=["few", "one team", "a flood", "and one other", "three teams", "two teams", "expired"],
)
def test_r6_what_it_takes_to_close_a_node(failed_teams, now, standing):
    assert record(failed_teams).standing(at(now)) == standing


def test_one_job_counts_once_and_a_later_success_clears_the_record():
    faults = record("xyz")

    assert len(faults.plus(faults.faults[-1]).faults) == 3
    assert [len(faults.since(at(start)).faults) for start in (-1, 50)] == [3, 0]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"version": 2}', '{"faults": [{}]}'])
def test_a_record_that_cannot_be_read_accuses_nobody(text):
    assert NodeFaults.of({"gryvia.io/faults": text}).faults == []


@pytest.mark.parametrize(("size", "closed"), [(2, 0), (3, 1), (19, 1), (40, 4)])
def test_r6_most_nodes_stay_open_whatever_fails(size, closed):
    nodes = [node(f"n{number}", faults=record("xyz")) for number in range(size)]

    assert list(standings(nodes, at(50)).values()).count("Quarantined") == closed


@pytest.mark.parametrize(
    ("standing", "gpus", "expected"),
    [
        (Standing.AVOIDED, 4, ("b", "b")),
        (Standing.AVOIDED, 8, ("b", "a")),
        (Standing.QUARANTINED, 8, None),
    ],
)
def test_r6_an_avoided_node_is_the_last_resort(standing, gpus, expected):
    nodes = cluster(node("a"), node("b"), standings={"a": standing})

    placement = place(waiting(gpus=gpus, distributed=gang(2)), nodes, ledger().usage())

    assert (placement and placement.nodes) == expected


@pytest.mark.parametrize(
    ("names", "cap", "pods"), [("abcde", 99, 4), ("abc", 99, 3), ("abcd", 23, 2), ("a", 99, 0)]
)
def test_an_elastic_job_restarts_as_large_as_it_can(names, cap, pods):
    job, books = restarting(**ELASTIC), ledger()

    result = schedule([job], cluster(*map(node, names), teams=teams(maxGPUs=cap)), books)[job.uid]

    assert len(getattr(result, "nodes", ())) == pods
    assert gpus_held(books) == 8 * pods


def test_its_first_start_waits_for_all_its_nodes_and_a_restart_for_the_fewest():
    nodes, other = (
        cluster(*map(node, "abcd")),
        running("other", "a b c", gpus=8, distributed=gang(3)),
    )

    assert verdict(waiting(**ELASTIC), nodes, other).message.startswith("Waiting for 4 nodes")
    assert verdict(restarting(**ELASTIC), nodes, other).message.startswith("Waiting for 2 nodes")


@pytest.mark.parametrize(
    ("busy", "may_preempt", "stopped"), [("abc", True, 1), ("ab", True, 0), ("abc", False, 0)]
)
def test_a_restart_preempts_only_for_its_fewest_and_never_in_a_crash_loop(
    busy, may_preempt, stopped
):
    job = restarting(priority=9, **ELASTIC).model_copy(update={"may_preempt": may_preempt})
    others = [running(name, name, gpus=8) for name in busy]

    assert len(victims(job, cluster(*map(node, "abcd")), *others)) == stopped


@pytest.mark.parametrize(("most", "pods"), [(32, 4), (24, 3), (16, 2)])
def test_a_restart_keeps_to_a_limit_per_job_that_was_lowered(most, pods):
    nodes = cluster(*map(node, "abcd"), teams=teams(maxGPUsPerJob=most))

    assert len(verdict(restarting(**ELASTIC), nodes).nodes) == pods


def test_a_restart_names_the_limit_per_job_that_not_even_its_fewest_meet():
    nodes = cluster(*map(node, "abcd"), teams=teams(maxGPUsPerJob=8))

    assert "allows 8 per job" in verdict(restarting(**ELASTIC), nodes).message


def test_a_restart_preempts_although_the_cap_no_longer_allows_all_its_nodes():
    other = running("other", "a", gpus=8)
    nodes = cluster(*map(node, "abcd"), teams=teams(maxGPUs=16))

    assert victims(restarting(priority=9, **ELASTIC), nodes, other) == [other]
