"""What delays a job's start, or prevents it."""

from datetime import datetime

import pytest

from gryvia.schema import kinds
from tests.support.clusters import eventually
from tests.support.manifests import apart, gang, job
from tests.support.spaces import FOREVER, outcomes, seconds_between, wait_of


def test_l2_a_rank_that_starts_20_s_late_costs_no_retry(space):
    space.create(job(distributed=gang(3), affinity=apart(), command=FOREVER, suspend=True))
    space.until("train", "Suspended")
    space.cluster.stop(
        "node-0", kill=True
    )  # its heartbeat lapses much later, so it is still chosen
    try:
        space.edit("train", suspend=False)
        status = space.until("train", "Running", lambda status: status["replicasReady"] == 2)
        assert status["attempts"][0]["nodes"][0] == "node-0"
        began = status["attempts"][0]["startedAt"]
        eventually(lambda: seconds_between(began, datetime.now().astimezone().isoformat()) > 20)
    finally:
        space.cluster.start("node-0")

    status = space.until("train", "Running", lambda status: status["replicasReady"] == 3)
    assert (status["retries"], outcomes(status)) == (0, [None])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"image": "registry.invalid/nothing"}, "registry.invalid/nothing"),
        (
            {"env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "wandb", "key": "k"}}}]},
            'secret "wandb" not found',
        ),
        (
            {
                "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
                "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
            },
            'secret "keys" not found',
        ),
        ({"serviceAccountName": "nobody"}, 'serviceaccount "nobody" not found'),
    ],
    ids=["image", "secret-in-env", "secret-volume", "service-account"],
)
def test_l4_what_keeps_a_pod_from_starting_is_named_and_the_gpus_come_back(space, spec, cause):
    space.create(job(command=FOREVER, **spec))

    status = space.until("train", check=lambda status: "releasedAt" in status["attempts"][0])

    first = status["attempts"][0]
    assert first["outcome"] == "StartFailed"
    assert cause in first["message"]
    assert status["retries"] == 0


def test_l4_a_job_that_cannot_start_three_times_fails(space):
    space.create(job(image="registry.invalid/nothing", command=FOREVER))

    status = space.until("train", "Failed", lambda status: status["gpusAllocated"] == 0)

    assert outcomes(status) == ["StartFailed"] * 3
    assert "registry.invalid/nothing" in status["message"]


def test_l4_a_job_waits_for_a_missing_claim_without_taking_gpus(space):
    volumes = [{"name": "set", "persistentVolumeClaim": {"claimName": "dataset"}}]
    mounts = [{"name": "set", "mountPath": "/set"}]
    space.create(job(command=["ls", "/set"], volumes=volumes, volumeMounts=mounts))

    status = space.until("train", "Pending", lambda status: wait_of(status) == "VolumeMissing")
    assert '"dataset"' in status["message"]
    assert not status["attempts"]

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    space.create(kinds.VOLUME_CLAIM.manifest({"name": "dataset"}, spec=claim))
    space.until("train", "Succeeded")


def test_somebody_elses_object_of_the_same_name_is_left_alone(space):
    theirs = space.create(
        kinds.SERVICE.manifest({"name": "train-headless"}, spec={"clusterIP": "None"})
    )
    space.create(job(command=["true"]))

    status = space.until("train", "Failed", lambda status: status["gpusAllocated"] == 0)

    assert 'A Service named "train-headless" exists' in status["message"]
    assert space.get(kinds.SERVICE, "train-headless")["metadata"] == theirs["metadata"]


def test_a_field_that_kubernetes_does_not_know_fails_the_job_by_name(space):
    space.create(job(command=["true"], securityContext={"seccompProfile": {"typo": "x"}}))

    assert "seccompProfile.typo" in space.until("train", "Failed")["message"]
