"""Roles, PyTorchJobs and the job-adapter, on two nodes that run pods."""

import base64
import json
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml

from gryvia.ai_operator.workload.objects import Blueprint
from gryvia.formats import load_jobs
from gryvia.schema import adapted, kinds
from gryvia.schema.attempt import Attempt
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, DDP_JOB, PYTORCH_JOB
from tests.integration.cli.user import User
from tests.support.clusters import ApiError, eventually, running_cluster
from tests.support.kubeflow import DATA, client_python, container, pytorch_job, replica, role
from tests.support.lives import SETTINGS
from tests.support.manifests import job, quota
from tests.support.spaces import fresh_space
from tests.support.world import at

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
FOREVER = "exec sleep infinity"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    with running_cluster(tmp_path_factory.mktemp("home"), workdir=folder, job_adapter=True) as up:
        yield up


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as fresh:
        yield fresh
        for kind in adapted.KINDS:
            fresh.delete(kind, None)


def pair(script, worker=None, **spec):
    master, worker = (replica(container(script=each)) for each in (script, worker or script))
    return pytorch_job(master=master, worker=worker, **spec)


def until_state(space, state, name="train"):
    """The PyTorchJob's status, once that is its last condition."""

    def reached():
        status = space.get(PYTORCH_JOB, name)["status"]
        assert (status["conditions"][-1]["type"], status["conditions"][-1]["status"]) == (
            state,
            "True",
        )
        return status

    return eventually(reached, 60)


def until_told(space, reason):
    return eventually(lambda: space.list(kinds.EVENT, fields=f"reason={reason}"), 60)[0]["message"]


def edit(space, **spec):
    space.api.patch(PYTORCH_JOB, "train", {"spec": spec}, space.name)


def adapter_says(cluster):
    with urlopen(f"{cluster.address('job-adapter')}/readyz") as reply:
        return reply.read().decode()


def test_kubeflows_client_creates_a_job_waits_reads_its_log_and_deletes_it(cluster, space):
    script = Path(__file__).with_name("kubeflow_user.py")
    run = subprocess.run(
        [client_python(), script, space.name],
        env=cluster.environ(),
        capture_output=True,
        check=False,
    )

    assert run.returncode == 0, run.stderr.decode()
    seen = json.loads(run.stdout.splitlines()[-1])
    assert "rank 0 of 2 sums to 3" in seen["log"]
    assert (seen["succeeded"], seen["replicas"]) == (True, {"Master": 1, "Worker": 1})
    assert (seen["listed"], seen["nodes"], len(seen["workers"])) == (
        ["sdk"],
        ["node-0", "node-1"],
        1,
    )
    space.until_gone("sdk")
    eventually(lambda: not space.list(kinds.POD) and not space.list(kinds.SERVICE), 60)


def test_a_submitted_pytorchjob_runs_an_all_reduce_on_two_nodes_and_is_charged(cluster, space):
    user, name = User(cluster, space.name), "pytorch-all-reduce"
    example, programs = ROOT / "examples/formats/pytorchjob.yaml", ROOT / "examples/programs"

    user.run(f"submit -f {example} --workdir {programs} --wait")

    for rank in (0, 1):
        log = user.run(f"logs {name} --replica {rank}").stdout
        assert f"rank {rank} of 2 has the sum 3" in log
    assert sorted(space.until_metered(name)["nodesAllocated"]) == ["node-0", "node-1"]
    assert [record["gpus"] for record in space.records(name)] == [2]


def test_roles_know_their_ranks_and_a_crash_beside_a_sidecar_restarts_the_gang(cluster, space):
    says = 'echo "rank $RANK of $NNODES"'
    crashes_once = f'{says}; [ "$GRYVIA_ATTEMPT$RANK" != 12 ]'
    waits_once = f'[ "$GRYVIA_ATTEMPT" = 2 ] || {FOREVER}'
    hands = role(
        "hands",
        container("work", gpus=2, script=crashes_once),
        container("helper", gpus=0, script=waits_once),
        initContainers=[container("fetch", gpus=0, script="true")],
        replicas=2,
    )
    roles = [role("chief", container("lead", script=says)), hands]
    space.create(job(gpus=5, roles=roles, retryLimit=1, cleanPodPolicy="All"))

    status = space.until("train", "Succeeded", lambda it: not it["gpusAllocated"], timeout=90)

    assert (status["retries"], status["attempts"][0]["failure"]["rank"]) == (1, 2)
    eventually(lambda: not space.pods("train"))
    for rank in range(3):
        log = User(cluster, space.name).run(f"logs train --replica {rank}").stdout
        assert log == f"rank {rank} of 3\n"
    with pytest.raises(ApiError, match="has started"):
        space.edit("train", roles=[roles[0], hands | {"template": roles[0]["template"]}])


def test_an_applied_job_follows_its_edits_and_outlasts_the_adapter(cluster, space):
    space.create(pair(FOREVER, runPolicy={"suspend": True}))
    until_state(space, "Suspended")
    uid = space.get(AI_JOB, "train")["metadata"]["uid"]

    cluster.stop("job-adapter", kill=True)
    edit(space, pytorchReplicaSpecs={"Worker": {"replicas": 2}}, runPolicy={"suspend": False})
    cluster.start("job-adapter")
    assert until_state(space, "Running")["replicaStatuses"]["Worker"]["active"] == 2

    edit(space, pytorchReplicaSpecs={"Worker": {"replicas": 3}}, runPolicy={"suspend": True})
    assert "has started" in until_told(space, "EditNotApplied")
    until_state(space, "Suspended")
    assert space.get(AI_JOB, "train")["metadata"]["uid"] == uid

    space.delete(AI_JOB, "train")
    assert "was deleted" in until_state(space, "Failed")["conditions"][-1]["message"]
    assert not space.find(AI_JOB, "train")


def test_the_masters_success_ends_the_job_and_its_time_to_live_removes_it(space):
    policy = {"cleanPodPolicy": "Running"}
    master = "until getent hosts train-worker-0; do sleep 0.2; done"
    space.create(pair(master, FOREVER, runPolicy=policy))

    until_state(space, "Succeeded")
    space.until("train", check=lambda status: not status["gpusAllocated"])
    eventually(lambda: [it["spec"]["hostname"] for it in space.pods("train")] == ["train-master-0"])

    edit(space, runPolicy={"ttlSecondsAfterFinished": 0})
    eventually(lambda: not space.find(PYTORCH_JOB, "train"))
    space.until_gone("train")


def test_a_jobs_own_time_to_live_removes_it_after_it_is_charged(space):
    space.create(job(command=["true"], ttlSecondsAfterFinished=0))

    assert "succeeded" in space.story("train", "deleted")
    eventually(lambda: space.records("train")[0]["final"])


def test_an_invalid_job_can_be_mended_and_one_over_the_quota_fails(cluster, space):
    cluster.api.create(quota(space.name, [space.name], maxGPUsPerJob=2))
    eventually(lambda: cluster.api.get(kinds.QUOTA, space.name)["status"])
    space.create(pytorch_job(worker=replica(container("main", script="true"))))
    space.create(pytorch_job("large", worker=replica(container(script="true"), replicas=3)))

    assert 'named "pytorch"' in until_state(space, "Failed")["conditions"][-1]["message"]
    until_state(space, "Failed", "large")
    edit(space, pytorchReplicaSpecs={"Worker": replica(container(script="true"))})
    assert "Failed" not in json.dumps(until_state(space, "Succeeded"))


def test_a_ddpjobs_key_is_only_in_its_secret(cluster, space):
    key, script = "0123-not-for-logs", cluster.state().workdir / "has_key.py"
    script.write_text("import os; assert os.environ['WANDB_API_KEY']")
    spec = {"image": "i", "scriptPath": script.name, "cpuJob": True, "wandbApiKey": key}
    manifest = yaml.safe_dump(DDP_JOB.manifest({"name": "ddp"}, spec=spec))
    cluster.kubectl("-n", space.name, "apply", "-f", "-", stdin=manifest)

    done = {"jobName": "ddp", "phase": "Completed"}
    eventually(lambda: space.get(DDP_JOB, "ddp")["status"] == done, 120)

    (secret,) = space.list(kinds.SECRET)
    assert base64.b64decode(secret["data"]["WANDB_API_KEY"]).decode() == key
    made = [space.list(kind) for kind in (AI_JOB, kinds.BATCH_JOB, kinds.POD, kinds.EVENT)]
    logs = [cluster.log_path(name).read_text() for name in ("job-adapter", "ai-operator")]
    assert key not in json.dumps([made, logs, space.events("ddp")])


def test_it_stands_aside_while_the_original_operator_is_installed(cluster, space):
    labels = {"control-plane": "kubeflow-training-operator"}
    pod = {"containers": [container(gpus=0, script=FOREVER)], "schedulerName": "none"}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    space.create(kinds.DEPLOYMENT.manifest({"name": "training-operator"}, spec=spec))
    try:
        eventually(lambda: "PyTorchJob: standing aside" in adapter_says(cluster))
        space.create(pair("true"))

        assert "own operator is installed" in until_told(space, "StandingAside")
        assert not space.find(AI_JOB, "train")
    finally:
        space.delete(kinds.DEPLOYMENT, "training-operator")
    until_state(space, "Succeeded")


def test_the_api_server_accepts_the_public_files_and_their_jobs_pods(space):
    files = [it for it in DATA.glob("manifests/pytorchjob/*.yaml") if "karmada" not in it.name]
    if not files:
        pytest.skip("the public manifests are not beside the checkout")
    for path in files:
        (converted,) = load_jobs(path).jobs
        converted.metadata.namespace = space.name
        stored = AIJob.model_validate(space.api.create(converted.to_json(), dryRun="All"))
        nodes = ["node-0"] * stored.spec.pods
        attempt = Attempt(number=1, team="t", nodes=nodes, gpus=0, scheduled_at=at(0))
        for _, made in Blueprint(stored, attempt, None, SETTINGS).objects():
            assert space.api.create(made, dryRun="All")


def test_it_waits_for_a_missing_crd_and_serves_kubeflows_own(cluster, space):
    name, theirs = "pytorchjobs.kubeflow.org", DATA / "crds/kubeflow.org_pytorchjobs.yaml"
    crd = (
        yaml.load(theirs.read_text(), yaml.CSafeLoader)
        if theirs.exists()
        else adapted.crd_of(PYTORCH_JOB)
    )
    cluster.stop("job-adapter")
    cluster.api.delete(kinds.CRD, name)
    eventually(lambda: not cluster.api.find(kinds.CRD, name), 60)
    eventually(lambda: not cluster.api.find(PYTORCH_JOB, None))
    cluster.start("job-adapter")
    assert f"waiting for the CRD {name}" in adapter_says(cluster)

    cluster.api.create(crd)
    eventually(lambda: space.create(pair("exit 3", runPolicy={"backoffLimit": 0})), 60)

    status = until_state(space, "Failed")
    assert "exit code 3" in status["conditions"][-1]["message"]
