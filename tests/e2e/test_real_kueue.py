"""The hand-over, against a real Kueue controller. docs/development.md says how to run it."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.real_kueue import Release, running_kueue
from gryvia.schema import kinds, kueue, names
from gryvia.schema.kinds import Kind
from gryvia.schema.provisioning import PROVISIONING_REQUEST
from tests.integration.cli.user import User
from tests.support.clusters import eventually, running_cluster
from tests.support.kubeflow import container, replica
from tests.support.kueue import (
    KINDS,
    REQUEST_CRD,
    SWITCHED_ON,
    add_cluster_queue,
    add_flavor,
    add_local_queue,
    answer_request,
    create,
    documents,
    grant_rights,
    install_crds,
)
from tests.support.manifests import budget, gang, guard, job, quota, sh
from tests.support.spaces import FOREVER, fresh_space, outcomes, wait_of

BINARY, SOURCE = os.environ.get("KUEUE_BINARY"), os.environ.get("KUEUE_SOURCE")
pytestmark = pytest.mark.skipif(not BINARY, reason="set KUEUE_BINARY")

API = KINDS.workload.api_version
OPERATOR = "ai-operator"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Kueue has 16 A100s and 8 H100s to give, which is all that there is."""
    env = SWITCHED_ON | {"GRYVIA_PROGRESS_SECONDS": "1", "GRYVIA_ADMISSION_GATE": "true"}
    options = {
        "nodes": ["2x8:A100-80G", "1x8:H100"],
        "workdir": Path(__file__).parents[1] / "support",
    }
    with running_cluster(
        tmp_path_factory.mktemp("home"), env=env, job_adapter=True, **options
    ) as up:
        grant_rights(up)
        if REQUEST_CRD.exists():
            install_crds(up.api, documents(REQUEST_CRD))
        with running_kueue(up, Release.at(BINARY, SOURCE)):
            for flavor, gpu_type in {"a100": "A100-80G", "h100": "H100"}.items():
                add_flavor(up.api, flavor, {names.GPU_TYPE_LABEL: gpu_type})
            add_cluster_queue(up.api, "gpus", {"a100": 16, "h100": 8})
            yield up


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as space:
        add_local_queue(space)
        yield space
    eventually(lambda: not space.list(KINDS.workload), 60)  # or its quota would still be taken


def queued(name="train", command=FOREVER, **spec):
    return job(name, command=command, **{"queueName": "q", "gpuType": "A100", "gpus": 8} | spec)


def all_a100s(name="train", command=FOREVER, **spec):
    return queued(name, command, distributed=gang(2), **spec)


def workload(space, name="train"):
    return space.get(KINDS.workload, space.status(name)["kueue"]["workload"])


def waits(space, name, words):
    return space.until(name, "Queued", lambda status: words in status["message"])


def runs(space, name, attempt):
    return space.until(name, "Running", lambda status: status["attempts"][-1]["number"] == attempt)


def test_a_job_waits_for_kueues_quota_and_then_runs_and_is_charged(space):
    space.create(all_a100s("first"))
    status = space.until("first", "Running", lambda status: status["replicasReady"] == 2)
    assert len(set(status["attempts"][0]["nodes"])) == 2
    space.create(queued(command=sh("echo attempt $GRYVIA_ATTEMPT; sleep 2")))

    status = waits(space, "train", "insufficient unused quota")
    assert (wait_of(status), status["attempts"], space.pods("train")) == ("AwaitingKueue", [], [])
    assert space.get(kinds.BATCH_JOB, "train")["spec"]["suspend"]

    space.cancel("first")
    space.until("train", "Succeeded")
    assert space.log(space.pods("train")[0]) == "attempt 1\n"
    space.until_metered("train")
    (record,) = space.records("train")
    assert (record["gpuType"], float(record["gpuHours"]) > 0) == ("A100-80G", True)


def test_an_evicted_trainer_saves_and_resumes_in_the_same_job_as_a_new_attempt(space):
    space.create(guard("all", {"guarded": "yes"}, graceSeconds=60))
    command = [sys.executable, "-I", "-S", "trainer.py", "--later-steps=3", "--pause=0.1"]
    space.create(all_a100s(command=command, storage="standard", labels={"guarded": "yes"}))
    space.until("train", check=lambda status: status["checkpoint"]["progress"][0]["step"])
    first_job = space.get(kinds.BATCH_JOB, "train")["metadata"]["uid"]

    space.create(queued("urgent", priority=90))
    status = space.until("train", "Queued", lambda status: status["attempts"][0]["releasedAt"])
    assert "Evicted by Kueue: Preempted" in status["attempts"][0]["message"]
    step = space.until("train", check=lambda it: it["checkpoint"]["lastCommittedStep"])
    step = step["checkpoint"]["lastCommittedStep"]
    runs(space, "urgent", 1)
    assert workload(space, "urgent")["spec"]["priority"] == 90

    space.cancel("urgent")
    status = space.until("train", "Succeeded")
    assert (outcomes(status), status["retries"]) == (["Preempted", "Succeeded"], 0)
    assert space.get(kinds.BATCH_JOB, "train")["metadata"]["uid"] == first_job
    assert all(f"resumes after {step}\n" in space.log(pod) for pod in space.pods("train", 2))
    space.until_metered("train", 2)
    first, second = space.records("train")
    assert first["end"] <= second["start"]


def test_raising_the_priority_of_a_waiting_job_lets_it_preempt(space):
    space.create(all_a100s("first", priority=10))
    runs(space, "first", 1)
    space.create(queued())
    waits(space, "train", "insufficient unused quota")
    before = workload(space)["metadata"]["uid"]

    space.edit("train", priority=20)

    runs(space, "train", 1)
    assert workload(space)["metadata"]["uid"] == before
    assert outcomes(space.until("first", "Queued")) == ["Preempted"]


def test_the_flavor_follows_the_gpu_type_and_the_quotas_allowed_types(space):
    space.create(queued("typed", gpuType="H100", gpus=1))
    assert runs(space, "typed", 1)["attempts"][0]["gpuType"] == "H100"

    space.api.create(quota(space.name, [space.name], maxGPUs=2, allowedGPUTypes=["H100"]))
    eventually(lambda: space.api.get(kinds.QUOTA, space.name)["status"])
    space.create(queued("open", gpuType="any", gpus=2))  # which passes the cap: Kueue decides
    assert runs(space, "open", 1)["attempts"][0]["gpuType"] == "H100"

    space.create(job("plain", command=FOREVER))
    assert wait_of(space.until("plain", "Queued")) == "Queued"


def test_gryvias_own_jobs_wait_for_its_room_and_never_preempt_it(space):
    space.create(all_a100s())
    space.until("train", "Running", lambda status: status["replicasReady"] == 2)
    space.create(job("plain", command=FOREVER, gpuType="A100", priority=100))
    space.until("plain", check=lambda status: wait_of(status) == "NoRoom")

    outlook = User(space.cluster, space.name).json("why plain")

    assert outlook["start"].get("basis") != "Preemption"
    assert outcomes(space.status("train")) == [None]


def test_pods_that_find_no_node_are_left_to_kueue(space):
    space.create(job("plain", command=FOREVER, gpuType="H100", gpus=8))
    space.until("plain", "Running")
    space.create(queued(gpuType="H100", command=["true"], timeout="20s"))
    status = space.until("train", "Scheduling", lambda status: "not bind" in status["message"])
    assert status["attempts"][0]["nodes"] == [""]

    space.cancel("plain")

    assert outcomes(space.until("train", "Succeeded")) == ["Succeeded"]


def test_suspend_and_cancel_give_the_quota_back(space):
    space.create(all_a100s())
    runs(space, "train", 1)
    space.create(queued("next"))
    waits(space, "next", "insufficient")

    space.edit("train", suspend=True)
    runs(space, "next", 1)
    space.edit("train", suspend=False)
    waits(space, "train", "insufficient")
    space.cancel("train")

    assert outcomes(space.until("train", "Cancelled")) == ["Suspended"]
    eventually(lambda: len(space.list(KINDS.workload)) == 1)


def test_a_failed_gang_is_retried_and_at_last_keeps_its_logs_but_no_quota(space):
    script = "echo try $GRYVIA_ATTEMPT; [ $RANK = 0 ] && exec sleep 600; sleep 2; exit 3"
    space.create(all_a100s(command=sh(script), retryLimit=1))

    status = space.until("train", "Failed", lambda status: status["attempts"][1]["releasedAt"], 90)

    assert (outcomes(status), status["retries"]) == (["Failed", "Failed"], 1)
    eventually(lambda: [space.log(pod) for pod in space.pods("train", 2)] == ["try 2\n"])
    space.create(all_a100s("next"))
    runs(space, "next", 1)


def test_a_single_pod_is_retried_within_its_attempt(space):
    script = "[ -e /data/tried ] || { touch /data/tried; exit 1; }"
    space.create(queued(command=sh(script), retryLimit=1, storage="standard"))
    status = space.until("train", "Succeeded", timeout=90)
    assert (outcomes(status), status["retries"]) == (["Succeeded"], 1)


def test_a_timeout_ends_it(space):
    space.create(queued(timeout="5s"))
    assert outcomes(space.until("train", "Failed")) == ["TimedOut"]


def test_a_spent_budget_stops_it_and_keeps_it_out_of_kueue(space):
    space.api.create(budget(space.name, space.name, "hold", gpuHours=0.005))
    space.create(queued())

    status = space.until("train", "Queued", lambda status: status["attempts"][0]["releasedAt"], 120)

    assert (outcomes(status), wait_of(status)) == (["Held"], "Held")
    eventually(lambda: not space.list(KINDS.workload))


def test_a_deactivated_workload_stays_so(space):
    def activate(active):
        space.api.patch(KINDS.workload, name, {"spec": {"active": active}}, space.name)

    space.create(queued())
    name = runs(space, "train", 1)["kueue"]["workload"]

    activate(False)
    waits(space, "train", f"Its Workload {name} is deactivated")
    activate(True)

    assert runs(space, "train", 2)["kueue"]["workload"] == name


def test_an_eviction_and_a_new_admission_while_the_operator_is_down(space):
    def activate(active):
        space.api.patch(KINDS.workload, name, {"spec": {"active": active}}, space.name)

    space.create(queued(command=sh("echo $GRYVIA_ATTEMPT; exec sleep 600")))
    name = runs(space, "train", 1)["kueue"]["workload"]
    space.cluster.stop(OPERATOR, kill=True)
    try:
        activate(False)
        eventually(lambda: not space.pods("train"))
        activate(True)
        (held,) = eventually(lambda: space.pods("train"))
        assert held["spec"]["schedulingGates"]
    finally:
        space.cluster.start(OPERATOR)

    status = runs(space, "train", 2)
    assert (outcomes(status), status["retries"]) == (["Preempted", None], 0)
    eventually(lambda: space.log(held) == "2\n")


def test_a_restart_leaves_running_and_waiting_jobs_as_they_are(space):
    space.create(all_a100s())
    space.until("train", "Running", lambda status: status["replicasReady"] == 2)
    space.create(queued("next"))
    waits(space, "next", "insufficient")
    before = {each["metadata"]["uid"] for each in [*space.pods("train"), workload(space, "next")]}

    space.cluster.stop(OPERATOR, kill=True)
    space.cluster.start(OPERATOR)
    space.create(queued("probe", command=["true"], gpuType="H100"))
    space.until("probe", "Succeeded")

    after = {each["metadata"]["uid"] for each in [*space.pods("train"), workload(space, "next")]}
    assert (after, outcomes(space.status("train"))) == (before, [None])


def test_a_pytorchjob_is_admitted_as_one_gang(space):
    script = (
        "until getent hosts $MASTER_ADDR >/dev/null; do sleep 0.1; done;"
        ' echo "$RANK of $PET_NNODES"; [ $RANK != 0 ] || sleep 10'
    )
    pod = container(script=script, gpus=4)
    replicas = {"Master": replica(pod), "Worker": replica(pod, replicas=2)}
    metadata = {"name": "torch", "labels": {kueue.QUEUE_LABEL: "q"}}
    space.create(kinds.PYTORCH_JOB.manifest(metadata, spec={"pytorchReplicaSpecs": replicas}))

    space.until("torch", "Succeeded", lambda status: status["attempts"][0]["releasedAt"])

    assert [each["count"] for each in workload(space, "torch")["spec"]["podSets"]] == [3]
    assert [space.log(pod) for pod in space.pods("torch")] == [f"{n} of 3\n" for n in range(3)]
    assert "2 of 3" in User(space.cluster, space.name).run("logs torch --replica 2").stdout


def test_a_konduktor_task_takes_its_queue_and_its_priority_class(space):
    labels = {kueue.QUEUE_LABEL: "q", kueue.PRIORITY_CLASS_LABEL: space.name}
    resources = {"image_id": "i", "accelerators": "H100:1", "labels": labels}
    task = yaml.safe_dump({"name": "task", "run": "true", "resources": resources})
    User(space.cluster, space.name).submit(task)
    name = space.list(kinds.AI_JOB)[0]["metadata"]["name"]
    waits(space, name, "there is no WorkloadPriorityClass")

    kind = KINDS.priority_class
    create(space.api, kind, kind.manifest({"name": space.name}, value=1234))

    space.until(name, "Succeeded")
    assert workload(space, name)["spec"]["priority"] == 1234


@pytest.mark.skipif(not REQUEST_CRD.exists(), reason="needs the ProvisioningRequest CRD")
def test_why_tells_of_the_request_that_kueues_admission_check_made(space):
    config = Kind(API, "ProvisioningRequestConfig", "provisioningrequestconfigs", namespaced=False)
    check = Kind(API, "AdmissionCheck", "admissionchecks", namespaced=False)
    named = {"name": "cloud"}
    spec = {"provisioningClassName": "queued-provisioning.gke.io"}
    create(space.api, config, config.manifest(named, spec=spec))
    parameters = {"apiGroup": kueue.GROUP, "kind": config.name, **named}
    spec = {"controllerName": f"{kueue.GROUP}/provisioning-request", "parameters": parameters}
    create(space.api, check, check.manifest(named, spec=spec))
    add_cluster_queue(
        space.api, "cloud", {"a100": 16}, admissionChecksStrategy={"admissionChecks": [named]}
    )
    add_local_queue(space, "cloud", "cloud")
    space.create(all_a100s(command=["true"], queueName="cloud"))
    name = eventually(lambda: space.list(PROVISIONING_REQUEST)[0]["metadata"]["name"])

    answer_request(space, name, provisioned=False)
    waits(space, "train", "pool exhausted")
    told = " ".join(User(space.cluster, space.name).run("why train").stdout.split())
    chain = r"Admitted by Kueue; 2 × A100-80G requested from the cloud \d+ s ago; pool exhausted"
    assert re.search(f"{chain} in us-central1-a", told), told

    answer_request(space, name, provisioned=True)
    assert "provisioning" not in space.until("train", "Succeeded")


def test_a_default_queue_does_capture_other_jobs_as_doctor_warns(space):
    add_local_queue(space, kueue.DEFAULT_QUEUE)
    findings = User(space.cluster, space.name).json("doctor")["findings"]
    assert [it["verdict"] for it in findings if it["check"] == "kueue"] == ["warning"]

    def is_captured():
        name = space.create(job("", command=["true"]) | {"metadata": {"generateName": "plain-"}})
        made = eventually(lambda: space.get(kinds.BATCH_JOB, name["metadata"]["name"]))
        return made["metadata"]["labels"].get(kueue.QUEUE_LABEL) == kueue.DEFAULT_QUEUE

    eventually(is_captured)
