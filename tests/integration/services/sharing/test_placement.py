"""Which nodes a job gets, and what it is told when none will do."""

from gryvia.schema import kinds
from tests.integration.services.sharing.steps import A100, blocked, nothing_exists_for, run
from tests.support.clusters import eventually
from tests.support.manifests import gang, gpu_pod, job, pod_affinity
from tests.support.spaces import FOREVER


def test_s1_free_gpus_on_different_nodes_do_not_add_up_to_one_pod(space):
    space.create(gpu_pod("left", "node-0", 4))
    space.create(gpu_pod("right", "node-1", 4))
    space.create(job(gpus=8, command=FOREVER, storage="standard"))

    status = blocked(space, "train", "NoRoom")

    assert status["message"] == "Waiting for 1 node with 8 free GPUs; none is free."
    assert nothing_exists_for(space, "train")
    space.delete(kinds.POD, "right")
    assert space.until("train", "Running")["nodesAllocated"] == ["node-1"]


def test_s1_a_gang_is_not_started_in_part(space):
    run(space, "first", gpus=1, **A100)
    space.create(job(gpus=8, distributed=gang(2), command=FOREVER, **A100))

    status = blocked(space, "train", "NoRoom")

    assert status["message"].startswith("Waiting for 2 nodes with 8 free A100-80G GPUs; 1 is free.")
    assert nothing_exists_for(space, "train")


def test_l9_a_typo_in_the_gpu_type_is_named_and_can_be_mended_in_place(space):
    space.create(job(gpuType="A100-08G", command=FOREVER))

    status = blocked(space, "train", "NoMatchingNode")
    assert status["message"] == 'spec.gpuType: no node has "A100-08G". Did you mean "A100-80G"?'

    space.edit("train", gpuType="nvidia-a100-80gb")
    assert space.until("train", "Running")["attempts"][0]["gpuType"] == "A100-80G"


def test_a_gang_with_affinity_is_pinned_within_it(space):
    hosts = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-0", "node-1"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [hosts]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    space.create(job(gpus=8, distributed=gang(2), affinity=affinity, command=FOREVER))

    status = space.until("train", "Running", lambda status: status["replicasReady"] == 2)

    assert status["nodesAllocated"] == ["node-0", "node-1"]
    assert [pod["spec"]["nodeName"] for pod in space.pods("train")] == ["node-0", "node-1"]


def test_kube_scheduler_accepts_a_plan_that_follows_affinity_between_pods(space):
    run(space, "cache", gpuType="H100", labels={"app": "cache"})
    near = {"podAffinity": pod_affinity("kubernetes.io/hostname", app="cache")}
    apart = {"podAntiAffinity": pod_affinity("kubernetes.io/hostname", app="apart")}

    assert run(space, "near", gpus=0, affinity=near)["nodesAllocated"] == ["node-2"]
    run(space, "apart", distributed=gang(2), labels={"app": "apart"}, affinity=apart, **A100)
    space.until("apart", check=lambda status: status["replicasReady"] == 2)
    space.create(job("third", labels={"app": "apart"}, affinity=apart, **A100))
    assert "affinity" in blocked(space, "third", "NoRoom")["message"]


def test_s8_a_gang_whose_node_is_taken_first_is_withdrawn_whole(space):
    space.cluster.stop("kube-scheduler")
    try:
        space.create(job(gpus=8, distributed=gang(2), command=FOREVER))
        space.until("train", "Scheduling")
        space.create(gpu_pod("intruder", "node-1", 1))
    finally:
        space.cluster.start("kube-scheduler")

    status = blocked(space, "train", "NoRoom")
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Withdrawn"]
    eventually(lambda: not space.pods("train"))

    space.delete(kinds.POD, "intruder")
    assert space.until("train", "Running", lambda it: it["replicasReady"] == 2)["retries"] == 0
