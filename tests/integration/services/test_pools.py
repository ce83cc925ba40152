"""Pools, with the real ProvisioningRequest CRD and an autoscaler that starts and stops nodes."""

import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from gryvia.schema import kinds
from gryvia.schema.provisioning import CLASS_ANNOTATION, CONSUME_ANNOTATION, PROVISIONING_REQUEST
from tests.integration.cli.user import User
from tests.support.clusters import ApiError, eventually, killed, running_cluster
from tests.support.kueue import REQUEST_CRD
from tests.support.manifests import gang, guard, job, quota
from tests.support.spaces import FOREVER, wait_of

pytestmark = pytest.mark.skipif(not REQUEST_CRD.exists(), reason="the real CRD is not here")
CRD_NAME = "provisioningrequests.autoscaling.x-k8s.io"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {
        "nodes": ["1x8:A100-80G"],
        "pools": ["2x8:H100", "2x8:L4,placeholders"],  # node-1 and node-2; node-3 and node-4
        "workdir": Path(__file__).parents[2] / "support",
        "env": {
            "GRYVIA_POOL_ASK_AFTER_SECONDS": "0",
            "GRYVIA_POOL_RETRY_SECONDS": "1",
            "GRYVIA_LOCAL_IDLE_SECONDS": "20",  # a node is idle between placeholder and rank
            "GRYVIA_PROGRESS_SECONDS": "1",
        },
    }
    with running_cluster(tmp_path_factory.mktemp("home"), **options) as up:
        up.api.patch(kinds.CRD, CRD_NAME, swap_for_real(), patch_type="json")
        yield up


@pytest.fixture(autouse=True)
def empty_pools(cluster):
    """Sooner than the autoscaler would."""
    for pool in ("h100", "l4"):
        cluster.exhaust(pool, 3600)
    eventually(lambda: not cluster.api.list(PROVISIONING_REQUEST, None), 60)
    for name in pool_nodes(cluster):
        cluster.stop(name)
        with suppress(ApiError):
            cluster.api.delete(kinds.NODE, name)
    assert not pool_nodes(cluster)


def swap_for_real():
    real = yaml.safe_load(REQUEST_CRD.read_text())["spec"]["versions"]
    return [{"op": "replace", "path": "/spec/versions", "value": real}]


def pool_nodes(cluster):
    return {it["metadata"]["name"] for it in cluster.api.list(kinds.NODE)} - {"node-0"}


def whole(name="train", nodes=1, **spec):
    world = {"distributed": gang(nodes)} if nodes > 1 else {}
    return job(name, **{"gpus": 8, "gpuType": "H100", "command": FOREVER} | world | spec)


def asked(space, name="train", **expected):
    """The job's record, once it has these values."""
    __tracebackhide__ = True
    status = space.until(name, check=lambda it: expected.items() <= it["provisioning"].items())
    return status["provisioning"]


def made(space):
    """The jobs that something exists for."""
    found = (PROVISIONING_REQUEST, kinds.POD_TEMPLATE, kinds.BATCH_JOB)
    objects = [it for kind in found for it in space.list(kind, labels="gryvia.io/pool")]
    pods = {"pods"} if placeholders(space) else set()
    return {it["metadata"]["labels"]["gryvia.io/job"] for it in objects} | pods


def placeholders(space):
    return space.list(kinds.POD, labels="gryvia.io/job-uid=placeholder")


def answer(space, record, kind, message=""):
    """As an autoscaler would."""

    def patch():
        status = space.get(PROVISIONING_REQUEST, record["name"]).get("status", {})
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        condition = {"type": kind, "status": "True", "reason": kind, "message": message}
        others = [it for it in status.get("conditions", []) if it["type"] != kind]
        body = {"status": {"conditions": [*others, condition | {"lastTransitionTime": now}]}}
        return space.api.patch(
            PROVISIONING_REQUEST, record["name"], body, space.name, subresource="status"
        )

    eventually(patch)


def test_a_gang_waits_for_an_exhausted_pool_and_then_gets_all_its_nodes(cluster, space):
    user, manifest = User(cluster, space.name), whole(nodes=2, timeout="1h", command=["true"])
    dry_run = user.run("submit --dry-run -f -", yaml.safe_dump(manifest))
    assert "The pool h100, of up to 2 nodes, can provide that." in " ".join(dry_run.stdout.split())
    assert "no node has" not in dry_run.output
    assert "Jobs can ask for the nodes of h100" in user.run("doctor").stdout

    space.create(manifest)
    record = asked(space, reason="ResourcePoolExhausted")
    why = eventually(lambda: "exhausted" in (it := user.json("why train"))["message"] and it)
    assert (why["reason"], why["live"], why["price"]["gpuType"]) == ("Provisioning", True, "H100")
    assert why["message"].startswith("2 × H100 requested from the cloud ")
    assert why["message"].endswith(" ago; pool exhausted in us-east-1a.")
    [request] = space.list(PROVISIONING_REQUEST)
    assert [pod_set["count"] for pod_set in request["spec"]["podSets"]] == [2]
    assert not space.pods("train")

    user.run("local exhaust h100 0s")
    status = space.until("train", "Succeeded", timeout=90)
    assert sorted(status["nodesAllocated"]) == ["node-1", "node-2"]
    annotations = [pod["metadata"]["annotations"] for pod in space.pods("train")]
    consumed = [(each[CONSUME_ANNOTATION], each[CLASS_ANNOTATION]) for each in annotations]
    assert consumed == [(record["name"], request["spec"]["provisioningClassName"])] * 2
    space.until("train", check=lambda status: "provisioning" not in status)
    eventually(lambda: not made(space) and not pool_nodes(cluster), 90)


def test_no_more_is_asked_than_fits_and_nothing_is_left_behind(cluster, space):
    names = ["a", "b", "c", "d", "e"]
    for name in names:
        space.create(whole(name))
        space.until(name, check=lambda it: wait_of(it) in ("NoRoom", "Provisioning"))
        if name in "ab":
            asked(space, name)
    eventually(lambda: made(space) == {"a", "b"})
    assert not any("provisioning" in space.status(name) for name in "cde")

    space.cancel("a")
    space.edit("b", suspend=True)
    eventually(lambda: made(space) == {"c", "d"})
    space.cancel("e")  # or it would take the place that an edit gives up
    space.until("e", "Cancelled")
    first = asked(space, "c")["name"]
    space.edit("c", priority=1)
    space.until("c", check=lambda status: status["provisioning"]["name"] != first)
    asked(space, "c", state="Waiting")
    eventually(lambda: not space.find(PROVISIONING_REQUEST, first))

    [kept] = space.list(PROVISIONING_REQUEST, labels="gryvia.io/job=c")
    with killed(cluster, "ai-operator"):
        space.cancel("d")  # unseen
    eventually(lambda: made(space) == {"c"})
    assert [it["metadata"]["uid"] for it in space.list(PROVISIONING_REQUEST)] == [
        kept["metadata"]["uid"]
    ]
    space.delete(kinds.AI_JOB, "c", propagationPolicy="Orphan")
    eventually(lambda: not made(space))


def test_a_job_that_finds_room_elsewhere_withdraws_its_request(space):
    space.create(whole("first", gpuType="A100"))
    space.until("first", "Running")
    space.create(whole(gpuType="any"))
    asked(space, state="Waiting")

    space.cancel("first")
    status = space.until("train", "Running")
    assert (status["nodesAllocated"], status.get("provisioning")) == (["node-0"], None)
    assert CONSUME_ANNOTATION not in space.pods("train")[0]["metadata"]["annotations"]
    eventually(lambda: not made(space))


def test_failures_back_off_and_no_other_job_takes_the_nodes_that_come(cluster, space):
    with killed(cluster, "autoscaler"):
        space.create(whole(nodes=2))
        first = asked(space, state="Requested")
        answer(space, first, "Failed", "Out of quota.")
        second = asked(space, state="Requested", failures=1)
        answer(space, second, "BookingExpired")
        third = asked(space, state="Requested", failures=2)
        times = [datetime.fromisoformat(it["requestedAt"]) for it in (first, second, third)]
        assert (times[1] - times[0]).total_seconds() >= 1
        assert (times[2] - times[1]).total_seconds() >= 2
        told = [entry.get("message", "") for entry in space.status("train")["history"]]
        assert any("that failed (Out of quota); asking again at" in each for each in told)

        space.create(whole("rival", gpus=1, priority=10))
        cluster.start("node-1")
        cluster.start("node-2")
        space.until("rival", check=lambda it: "reserved for a job that is ahead" in it["message"])
        assert not space.status("train").get("attempts")
        user = User(cluster, space.name)
        eventually(lambda: "reserved for a job that is ahead" in user.json("why rival")["message"])
        space.edit("rival", priority=0)  # or it would go on to preempt
        space.until("rival", check=lambda status: status["observedGeneration"] == 2)
        answer(space, third, "Provisioned")
        space.until("train", "Running")
        assert not space.status("rival").get("attempts")
        space.cancel("rival")


def test_a_guarded_job_saves_when_its_nodes_are_revoked_and_uses_no_retry(cluster, space):
    if not cluster.state().isolated:
        pytest.skip("pods have no mounts of their own on this machine")
    cluster.exhaust("h100", 0)
    command = [sys.executable, "-I", "-S", "trainer.py", "--later-steps=2", "--pause=0.1"]
    space.create(guard("all", {}, graceSeconds=600))
    space.create(whole(command=command, storage="standard", retryLimit=0))
    space.until("train", check=lambda it: it["checkpoint"]["progress"][0]["step"], timeout=90)

    revoked = asked(space)
    answer(space, revoked, "CapacityRevoked", "Time is up.")
    status = space.until("train", "Succeeded", timeout=90)
    first, _second = status["attempts"]
    assert (first["outcome"], status["retries"]) == ("Drained", 0)
    assert first["message"].startswith("The cloud takes its nodes back (Time is up).")
    [pod] = space.pods("train", attempt=2)
    assert pod["metadata"]["annotations"][CONSUME_ANNOTATION] != revoked["name"]
    assert first["committedStep"] > 0
    assert f"resumes after {first['committedStep']}\n" in space.log(pod)


def test_placeholders_bring_nodes_and_are_neither_use_nor_cost(cluster, space):
    cluster.api.create(quota(space.name, [space.name], maxGPUs=16))
    with killed(cluster, "autoscaler"):
        space.create(whole(nodes=2, gpuType="L4", command=["true"]))
        cluster.start("node-3")
        asked(space, message="1 of 2 placeholder pods placed")
        eventually(lambda: any(it["status"]["phase"] == "Running" for it in placeholders(space)))
        nodes = {it["name"]: it for it in User(cluster, space.name).json("list nodes")["items"]}
        assert nodes["node-3"]["gpus"] == {"total": 8, "free": 8}
        assert cluster.api.get(kinds.QUOTA, space.name)["status"]["usedGPUs"] == 0

    cluster.exhaust("l4", 0)
    status = space.until("train", "Succeeded", timeout=90)
    assert (sorted(status["nodesAllocated"]), len(status["attempts"])) == (["node-3", "node-4"], 1)
    eventually(lambda: not made(space))
    space.until_metered("train")
    assert [it["spec"].get("job") for it in space.list(kinds.USAGE_RECORD)] == ["train"]


def test_a_missing_crd_is_a_clear_message(cluster, space):
    real = yaml.safe_load(REQUEST_CRD.read_text())
    with killed(cluster, "ai-operator"):
        cluster.api.delete(kinds.CRD, CRD_NAME)
        eventually(lambda: not cluster.api.find(kinds.CRD, CRD_NAME))
    try:
        space.create(whole())
        space.until("train", check=lambda it: "has no ProvisioningRequest CRD" in it["message"])
        report = User(cluster, space.name).run("doctor", exits=1).stdout
        assert "has no ProvisioningRequest CRD, so h100 cannot be asked" in " ".join(report.split())
    finally:
        cluster.api.create(real)
    asked(space, reason="ResourcePoolExhausted")
