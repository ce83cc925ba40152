"""Who goes first: priorities, reservations and guarantees."""

import itertools

from gryvia.schema import kinds
from tests.integration.services.sharing.steps import A100, blocked, run
from tests.support.clusters import eventually
from tests.support.manifests import gang, job, quota
from tests.support.spaces import FOREVER, types_of, wait_of


def test_s5_exactly_one_victim_is_stopped_and_it_comes_back(space):
    run(space, "spared", gpus=8, priority=5)
    run(space, "victim", gpus=8, priority=1, storage="standard")

    run(space, "urgent", gpus=8, priority=50)

    status = blocked(space, "victim", "NoRoom")
    assert status["phase"] == "Preempted"
    assert status["attempts"][0]["message"] == "Preempted by urgent, which has priority 50."
    assert space.find(kinds.VOLUME_CLAIM, "victim-data")
    space.cancel("urgent")
    assert space.until("victim", "Running")["retries"] == 0
    assert len(space.until("spared", "Running")["attempts"]) == 1
    space.story("victim", "requeued")
    own = types_of(space.events("victim", "job"))
    assert own[3:7] == ["stopping", "preempted", "released", "requeued"]


def test_s5_nobody_is_stopped_in_vain_nor_for_another_team(space, other_space):
    run(space, "teammate", gpus=8)
    run(other_space, "stranger", gpus=8)
    run(other_space, "bystander", gpus=4, gpuType="H100")

    space.create(job("urgent", gpus=8, distributed=gang(2), priority=99, command=FOREVER))
    blocked(space, "urgent", "NoRoom")
    # The priority-controller has weighed `urgent` by the time that it serves this one.
    run(other_space, "marker", gpus=4, gpuType="H100", priority=1)

    assert "preemption" not in space.status("urgent")
    assert len(space.until("teammate", "Running")["attempts"]) == 1


def test_s2_a_gang_gets_its_reservation_and_starts_in_a_stream_of_small_jobs(space, other_space):
    run(other_space, "first", timeout="1h", **A100)
    space.create(job(gpus=8, distributed=gang(2), command=FOREVER, **A100))
    reservation = space.until("train", check=lambda status: status["reservation"])["reservation"]
    assert (reservation["nodes"], "due" in reservation) == (["node-0", "node-1"], True)

    other_space.create(job("too-long", timeout="2h", command=FOREVER, **A100))
    assert "reserved" in blocked(other_space, "too-long", "NoRoom")["message"]
    assert "backfill" not in run(other_space, "in-time", timeout="30m", **A100)["attempts"][0]
    assert run(other_space, "open-ended", **A100)["attempts"][0]["backfill"]
    for name in ("first", "in-time"):
        other_space.cancel(name)
    numbers = itertools.count()

    def has_started():
        other_space.create(job(f"stream-{next(numbers)}", command=FOREVER, **A100))
        return space.status("train")["phase"] == "Running"

    eventually(has_started, 60, interval=1)
    (attempt,) = other_space.until("open-ended", "Preempted")["attempts"]
    assert "in whose reservation it ran as backfill" in attempt["message"]
    assert not other_space.status("too-long").get("attempts")


def test_s6_jobs_that_cannot_start_say_why_and_delay_nobody(space):
    run(space, "holder", gpus=4, gpuType="H100", priority=99)
    space.create(job("huge", gpus=8, distributed=gang(3), priority=50, command=FOREVER))
    space.create(job("picky", gpus=4, gpuType="H100", priority=50, command=FOREVER))

    assert "Even when empty" in blocked(space, "huge", "NoMatchingNode")["message"]
    assert "4 free H100 GPUs; none is free" in blocked(space, "picky", "NoRoom")["message"]
    (attempt,) = run(space, "modest", gpus=8, distributed=gang(2))["attempts"]
    assert "backfill" not in attempt


def test_s7_the_owner_of_a_guarantee_takes_back_just_enough_and_once(space, other_space):
    space.create(quota(space.name, [space.name], guaranteedGPUs=8))
    names = [f"borrower-{number}" for number in range(5)]
    for name in names:
        other_space.create(job(name, gpus=4, priority=99, command=FOREVER))
    for name in names:
        other_space.until(name, "Running")
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"])

    run(space, "owner", gpus=6)
    space.create(job("beyond", gpus=4, command=FOREVER))
    blocked(space, "beyond", "NoRoom")

    def outcomes():
        return [it.get("outcome") for name in names for it in other_space.status(name)["attempts"]]

    victims = [name for name in names if other_space.status(name)["phase"] == "Preempted"]
    for name in victims:
        (attempt,) = blocked(other_space, name, "NoRoom")["attempts"]
        assert "another team's job, which takes back GPUs" in attempt["message"]
    assert (len(victims), len(outcomes())) == (2, 5)
    space.cancel("beyond")
    space.until("beyond", "Cancelled")
    space.cancel("owner")
    eventually(lambda: outcomes().count(None) == 5)
    assert outcomes().count("Preempted") == 2


def test_priority_preempts_for_the_teams_cap_without_naming_other_namespaces(space, other_space):
    space.create(quota(space.name, [space.name, other_space.name], maxGPUs=4))
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"])
    run(space, "secret-victim", gpus=4)

    status = run(other_space, "secret-preemptor", gpus=4, priority=1)

    assert "secret-victim" not in str(status)
    victim = space.until("secret-victim", "Preempted", lambda it: wait_of(it) == "Queued")
    assert "secret-preemptor" not in str(victim) + str(space.events("secret-victim"))
