"""What a team's quota holds back, rejects and lets through."""

import pytest

from gryvia.schema import kinds
from tests.integration.services.sharing.steps import A100, blocked, nothing_exists_for, run
from tests.support.clusters import eventually
from tests.support.manifests import gang, job, quota
from tests.support.spaces import FOREVER


def test_a_team_queues_at_its_cap_and_goes_on_in_priority_order(space, other_space):
    space.create(quota(space.name, [space.name, other_space.name], maxGPUs=4))
    run(space, "first", gpus=4, priority=50)
    space.create(job("low", gpus=4, command=FOREVER))
    other_space.create(job("high", gpus=4, priority=10, command=FOREVER))

    assert "cap of 4" in space.until("low", "Queued")["message"]
    other_space.until("high", "Queued")
    assert nothing_exists_for(space, "low")
    use = {"usedGPUs": 4, "runningJobs": 1, "waitingJobs": 2}
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"].items() >= use.items())

    space.cancel("first")
    other_space.until("high", "Running")
    assert space.status("low")["phase"] == "Queued"


@pytest.mark.parametrize(
    ("limits", "spec", "limit"),
    [
        ({"maxGPUs": 4}, {"gpus": 8}, "maxGPUs"),
        ({"maxGPUsPerJob": 2}, {"gpus": 2, "distributed": gang(2)}, "maxGPUsPerJob"),
        ({"allowedGPUTypes": ["H100"]}, A100, "allowedGPUTypes"),
    ],
)
def test_a_job_that_is_edited_into_what_its_quota_can_never_allow_is_rejected(
    space, limits, spec, limit
):
    space.create(quota(space.name, [space.name], **limits))
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"])
    space.create(job(command=FOREVER, suspend=True))
    space.edit("train", suspend=False, **spec)

    message = space.until("train", "Rejected")["message"]

    assert f"quota {space.name}" in message
    assert f"({limit})" in message
    assert nothing_exists_for(space, "train")
    assert "admitted" not in space.story("train", "rejected")


def test_a_job_of_any_type_gets_one_that_its_quota_allows(space):
    space.create(quota(space.name, [space.name], allowedGPUTypes=["a100"]))
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"])

    assert run(space, "train")["attempts"][0]["gpuType"] == "A100-80G"


def test_a_blocked_job_does_not_keep_a_runnable_teammate_queued(space):
    space.create(quota(space.name, [space.name], maxGPUs=8))
    space.create(job("stuck", gpus=8, gpuType="B200", priority=90, command=FOREVER))
    blocked(space, "stuck", "NoMatchingNode")

    assert run(space, "runnable", gpus=8)["gpusAllocated"] == 8


def test_a_queued_job_that_is_edited_into_nonsense_is_rejected_and_keeps_no_quota(space):
    space.create(quota(space.name, [space.name], maxGPUs=4))
    run(space, "first", gpus=4)
    for name in ("edited", "next"):
        space.create(job(name, gpus=4, command=FOREVER))
        space.until(name, "Queued")

    space.edit("edited", resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}})

    assert "cpu is above its limit" in space.until("edited", "Rejected")["message"]
    eventually(lambda: space.events("edited", "job")[-1]["data"]["job"]["phase"] == "Rejected")
    space.cancel("first")
    space.until("next", "Running")


def test_a_second_attempt_starts_although_its_own_claim_fills_a_resource_quota(space):
    limit = {"hard": {"requests.storage": "150Gi"}}
    space.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": limit}
    )
    eventually(lambda: space.get("ResourceQuota", "q")["status"]["used"])
    run(space, "train", storage="standard")

    space.edit("train", suspend=True)
    space.until("train", "Suspended")
    space.edit("train", suspend=False)

    assert len(space.until("train", "Running")["attempts"]) == 2


def test_s10_a_lowered_quota_stops_nothing_and_a_deleted_one_frees_the_queue(space):
    space.create(quota(space.name, [space.name], maxGPUs=8))
    run(space, "running", gpus=4)
    lowered = {"maxGPUs": 2, "guaranteedGPUs": 1}  # the status shows when that is heard of
    space.api.patch(kinds.QUOTA, space.name, {"spec": {"gpuQuota": lowered}})
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"]["borrowedGPUs"] == 3)

    space.create(job("next", gpus=1, command=FOREVER))
    space.until("next", check=lambda status: "cap of 2" in status["message"])
    space.delete(kinds.QUOTA, space.name)

    space.until("next", "Running")
    assert len(space.until("running", "Running")["attempts"]) == 1
