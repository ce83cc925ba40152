import json
import re

import pytest

from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.workload.objects import Blueprint
from gryvia.ai_operator.workload.watch import without_doubles
from gryvia.schema.attempt import Attempt
from tests.support.lives import exited, member
from tests.support.manifests import gang
from tests.support.world import at, stored_job

SETTINGS = OperatorSettings(nats_url="nats://unused", rdma_resource="rdma/hca")
HOSTS = [f"train-{rank}.train-headless.lab.svc.cluster.local" for rank in (0, 1)]


def workload(job):
    nodes = [f"n{rank}" for rank in range(job.spec.pods)]
    attempt = Attempt(number=3, team="t", nodes=nodes, gpus=1, scheduled_at=at(0))
    return Blueprint(job, attempt, None, SETTINGS).objects()[-1][1]["spec"]


def template(**spec):
    return workload(stored_job(**spec))["template"]


def container(**spec):
    return template(**spec)["spec"]["containers"][0]


def environment(**spec):
    """As rank 1 sees it. A reference to a variable that is not yet set fails the test."""
    values = {}
    for variable in container(**spec)["env"]:
        text = variable.get("value", "1")
        values[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda found: values[found[1]], text)
    return values


def test_torchrun_is_told_everything_and_follows_a_port_that_the_job_sets():
    own = [{"name": "MASTER_PORT", "value": "1234"}, {"name": "OUT", "value": "rank-$(RANK)"}]

    values = environment(gpus=4, distributed=gang(2), env=own)

    assert {name: value for name, value in values.items() if name.startswith("PET_")} == {
        "PET_NNODES": "2",
        "PET_NPROC_PER_NODE": "4",
        "PET_NODE_RANK": "1",
        "PET_MASTER_ADDR": HOSTS[0],
        "PET_MASTER_PORT": "1234",
    }
    assert (values["OUT"], values["GRYVIA_ATTEMPT"]) == ("rank-1", "3")


@pytest.mark.parametrize(("patience", "tolerated"), [(50, []), (900, [900])])
def test_kubernetes_evicts_no_pod_from_a_node_that_is_still_waited_for(patience, tolerated):
    settings = SETTINGS.model_copy(update={"node_loss_seconds": patience})
    attempt = Attempt(number=1, team="t", nodes=["n0"], gpus=0, scheduled_at=at(0))

    _, batch_job = Blueprint(stored_job(gpus=0), attempt, None, settings).objects()[-1]

    tolerations = batch_job["spec"]["template"]["spec"].get("tolerations", [])
    assert [toleration["tolerationSeconds"] for toleration in tolerations] == tolerated


def test_a_gang_without_gpus_has_one_process_a_node():
    values = environment(gpus=0, distributed=gang(2, backend="gloo"))

    assert (values["WORLD_SIZE"], values["NPROC_PER_NODE"]) == ("2", "1")
    assert "NCCL_DEBUG" not in values


def test_tensorflow_gets_its_cluster_and_task():
    config = json.loads(environment(distributed=gang(2, framework="tensorflow"))["TF_CONFIG"])

    assert config == {
        "cluster": {"worker": [f"{host}:29500" for host in HOSTS]},
        "task": {"type": "worker", "index": 1},
    }


def test_jax_gets_its_coordinator():
    values = environment(distributed=gang(2, framework="jax"))

    assert values["JAX_COORDINATOR_ADDRESS"] == f"{HOSTS[0]}:29500"
    assert (values["JAX_NUM_PROCESSES"], values["JAX_PROCESS_ID"]) == ("2", "1")


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (["deepspeed", "t.py"], ["--no_ssh", "--node_rank", "--master_addr", "--master_port"]),
        (["/bin/deepspeed", "--no_ssh", "--master_port=1"], ["--node_rank", "--master_addr"]),
        (["deepspeed", "--launcher", "openmpi"], []),
        (["torchrun", "t.py"], []),
    ],
)
def test_deepspeed_gets_a_hostfile_and_the_flags_that_it_lacks(command, flags):
    pod = template(gpus=8, distributed=gang(2, framework="deepspeed"), command=command)

    hostfile = pod["metadata"]["annotations"]["gryvia.io/hostfile"]
    assert hostfile.splitlines() == [f"{host} slots=8" for host in HOSTS]
    words = pod["spec"]["containers"][0]["command"]
    assert [word.partition("=")[0] for word in words[1 : 1 + len(flags)]] == flags
    assert words[:1] + words[1 + len(flags) :] == command


def test_rdma_grants_the_device_and_the_capability_beside_the_jobs_own():
    main = container(network="rdma", securityContext={"capabilities": {"add": ["SYS_NICE"]}})

    assert main["resources"]["limits"] == {"nvidia.com/gpu": "1", "rdma/hca": "1"}
    assert main["securityContext"]["capabilities"]["add"] == ["IPC_LOCK", "SYS_NICE"]


def test_a_jobs_own_shared_memory_is_not_mounted_over():
    own = {
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }

    assert container(distributed=gang(2), **own)["volumeMounts"] == own["volumeMounts"]


def test_a_jobs_labels_reach_its_pods_but_cannot_replace_gryvias():
    labels = template(labels={"project": "p", "gryvia.io/attempt": "9"})["metadata"]["labels"]

    assert (labels["project"], labels["gryvia.io/attempt"]) == ("p", "3")


def test_a_later_attempt_gets_only_the_retries_and_time_that_are_left():
    job = stored_job(retryLimit=5, timeout="100s")
    job.status.retries, job.status.run_seconds = 2, 60

    spec = workload(job)

    assert (spec["backoffLimit"], spec["activeDeadlineSeconds"]) == (3, 40 + 30)


@pytest.mark.parametrize(
    ("spec", "is_gated", "names_node"),
    [
        ({}, True, True),
        ({"distributed": gang(2)}, True, False),
        ({"type": "inference"}, False, True),
        ({"type": "inference", "distributed": gang(2)}, True, False),
    ],
)
def test_only_a_server_on_one_node_starts_pods_without_the_operator(spec, is_gated, names_node):
    pod = template(**spec)["spec"]
    assert ("schedulingGates" in pod, "affinity" in pod) == (is_gated, names_node)


def test_a_second_pod_of_a_rank_that_is_done_is_no_member():
    ended = [exited(0, 5), exited(1, 5, code=1)]
    double, retry = member(0, gated=True), member(1, gated=True)
    assert without_doubles([*ended, double, retry]) == [*ended, retry]


GATED, REMOVED = member(0, gated=True), member(0, gated=True, gone=True)


@pytest.mark.parametrize(
    ("seen", "members"),
    [
        pytest.param([member(0), GATED], [member(0)], id="beside one that was let go"),
        pytest.param([GATED, GATED], [], id="either may be removed"),
        pytest.param([REMOVED, GATED], [GATED], id="the other is then let go"),
        pytest.param([REMOVED, exited(0, 5, code=1)], [exited(0, 5, code=1)], id="and fails alone"),
        pytest.param([REMOVED, member(1)], [REMOVED, member(1)], id="the only one was deleted"),
        pytest.param(
            [member(0, terminating=True), GATED],
            [member(0, terminating=True), GATED],
            id="a replacement",
        ),
    ],
)
def test_nor_is_one_that_kubernetes_made_twice(seen, members):
    assert without_doubles(seen) == members
