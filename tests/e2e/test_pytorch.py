"""Real PyTorch, with gloo on CPUs, across two nodes."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.clusters import eventually, running_cluster
from tests.support.guide import guide_manifest
from tests.support.manifests import gang, guard, job
from tests.support.spaces import fresh_space

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    shutil.copytree(EXAMPLES, folder / "examples")
    shutil.copy(EXAMPLES / "programs/pytorch_ddp.py", folder / "train.py")
    nodes = ["2x2:A100-80G"]  # no larger than a pod, or a gang would share one
    with running_cluster(tmp_path_factory.mktemp("home"), nodes=nodes, workdir=folder) as up:
        yield up


def assert_trained_as_one_world(space, name):
    status = space.until(name, check=lambda status: "completionTime" in status, timeout=150)
    logs = "".join(map(space.log, space.pods(name)))

    assert (status["phase"], status["retries"]) == ("Succeeded", 0), logs
    assert status["nodesAllocated"] in (["node-0", "node-1"], ["node-1", "node-0"])
    ends = re.findall(r"rank (\d) of 4 on cpu ends with weights (\w+)", logs)
    assert sorted(rank for rank, _ in ends) == ["0", "1", "2", "3"]
    assert len({weights for _, weights in ends}) == 1
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", logs))
    assert last < first / 2


def test_l8_the_guides_torchrun_command_forms_one_world_without_a_node_rank(cluster):
    text = yaml.safe_dump(guide_manifest("--nnodes=4"))
    manifest = yaml.safe_load(text.replace("per_node=8", "per_node=2").replace("es=4", "es=2"))
    manifest["spec"]["gpus"] = 2
    manifest["spec"]["distributed"] |= {"nodes": 2, "gpusPerNode": 2}
    assert "node_rank" not in text

    with fresh_space(cluster) as space:
        name = space.create(manifest)["metadata"]["name"]
        assert_trained_as_one_world(space, name)


def test_the_example_needs_no_flags_and_saves_where_its_guard_says(cluster):
    with fresh_space(cluster) as space:
        space.create(guard("all", {}, everySteps=50))
        space.create(yaml.safe_load((EXAMPLES / "pytorch-distributed.yaml").read_text()))

        assert_trained_as_one_world(space, "pytorch-distributed")
        assert list(
            cluster.layout.root.glob("volumes/*/checkpoints/*/attempt-1.1/*-step-200/state.pt")
        )


def two_nodes(name, *command, **spec):
    """Each pod takes a whole node, and runs one process."""
    env = [{"name": key, "value": "1"} for key in ("NPROC_PER_NODE", "OMP_NUM_THREADS")]
    spec = {"gpus": 2, "distributed": gang(2), "storage": "standard", "env": env, **spec}
    return job(name, command=["torchrun", *command], **spec)


def steps_in(log):
    return list(map(int, re.findall(r"^step (\d+) loss", log, re.MULTILINE)))


def final_weights(space, name):
    space.until(name, "Succeeded", timeout=150)
    logs = "".join(map(space.log, space.pods(name)))
    first, second = re.findall(r"ends with weights (\w+)", logs)
    assert first == second
    return first


def test_a_preempted_job_loses_no_step_and_ends_with_the_weights_of_an_undisturbed_one(cluster):
    command = ("train.py", "--steps=120", "--log-every=1")
    with fresh_space(cluster) as space:
        space.create(guard("all", {}))
        space.create(two_nodes("victim", *command, "--pause=0.1"))
        space.until("victim", check=lambda s: s["checkpoint"]["progress"][0]["step"], timeout=150)
        # It takes both nodes, and is itself the undisturbed run.
        space.create(two_nodes("urgent", *command, priority=50))

        assert final_weights(space, "urgent") == final_weights(space, "victim")
        status = space.status("victim")
        assert [attempt["outcome"] for attempt in status["attempts"]] == ["Preempted", "Succeeded"]
        assert status["retries"] == 0
        before = steps_in(space.get("ConfigMap", "victim-logs-1")["data"]["rank-0"])
        after = steps_in(space.log(space.pods("victim", 2)[0]))
        assert 0 < before[-1] < 120
        assert after == list(range(before[-1] + 1, 121))


SLOW_TO_SAVE = """
import signal, sys, time

def save(*_):
    time.sleep(33)
    open("/data/saved", "w").close()
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(600)
"""


def test_torchrun_lets_a_trainer_without_the_library_save_for_longer_than_its_own_30_s(cluster):
    (cluster.state().workdir / "slow_to_save.py").write_text(SLOW_TO_SAVE)
    with fresh_space(cluster) as space:
        space.create(guard("all", {}, graceSeconds=60))
        space.create(job(command=["torchrun", "slow_to_save.py"], storage="standard"))
        space.until("train", "Running")
        eventually(lambda: "ready" in space.log(space.pods("train")[0]), 90)

        space.edit("train", suspend=True)

        space.until("train", "Suspended", lambda s: s["attempts"][0]["releasedAt"], timeout=70)
        assert list(cluster.layout.root.glob("volumes/*/saved"))
