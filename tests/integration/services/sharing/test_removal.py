"""The GPUs of a deleted job come back, whatever becomes of its pods."""

from gryvia.schema import kinds
from tests.integration.services.sharing.steps import blocked, run
from tests.support.clusters import eventually
from tests.support.manifests import job, quota
from tests.support.spaces import FOREVER


def test_s9_a_job_deleted_without_its_dependents_leaves_no_pod_running(space):
    run(space, "train", gpus=4, gpuType="H100")
    space.create(job("next", gpus=4, gpuType="H100", command=FOREVER))
    blocked(space, "next", "NoRoom")

    space.delete(kinds.AI_JOB, "train", propagationPolicy="Orphan")

    assert len(space.until("next", "Running")["attempts"]) == 1
    assert not [pod for pod in space.pods("train") if pod["status"]["phase"] == "Running"]
    space.until_gone("train")
    eventually(lambda: space.records("train")[0]["outcome"] == "Deleted")


def test_s9_a_pod_that_a_finalizer_keeps_holds_its_gpus_only_until_it_has_ended(space):
    space.create(quota(space.name, [space.name], maxGPUs=4))
    run(space, "train", gpus=4, gpuType="H100")
    space.create(job("next", gpus=4, gpuType="H100", command=FOREVER))
    space.until("next", "Queued")
    name = space.pods("train")[0]["metadata"]["name"]
    space.api.patch(kinds.POD, name, {"metadata": {"finalizers": ["example.com/x"]}}, space.name)
    try:
        space.delete(kinds.AI_JOB, "train")

        space.until("next", "Running")
        assert space.get(kinds.POD, name)["status"]["phase"] in ("Succeeded", "Failed")
    finally:
        space.api.patch(kinds.POD, name, {"metadata": {"finalizers": None}}, space.name)
