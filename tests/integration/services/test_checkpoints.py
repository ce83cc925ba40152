"""The checkpoint-guard with trainers in plain Python, which have only the mounted library."""

import json
import os
import re
import signal
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from gryvia.cli.views.status import describe
from gryvia.runtime import clock
from gryvia.schema import kinds, names
from gryvia.schema.job import AIJob
from tests.integration.cli.user import User
from tests.support.clusters import eventually, running_cluster
from tests.support.manifests import gang, guard, job
from tests.support.published import check_stored
from tests.support.spaces import outcomes

# No site-packages, and so no installed gryvia.
PYTHON = [sys.executable, "-I", "-S"]
REPORT = {"training": True, "listening": True, "stopped": False, "start": {"step": 0, "age": 1}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"GRYVIA_LOCAL_HEARTBEAT_SECONDS": "3", "GRYVIA_PROGRESS_SECONDS": "1"}
    workdir = Path(__file__).parents[2] / "support"
    with running_cluster(tmp_path_factory.mktemp("home"), env=env, workdir=workdir) as up:
        if not up.state().isolated:
            pytest.skip("pods have no mounts of their own on this machine")
        yield up


def trainer(*flags, name="train", ranks=2, **spec):
    world = {"gpus": 8, "distributed": gang(ranks)} if ranks > 1 else {}
    spec = {"storage": "standard", **world, **spec}
    return job(name, command=[*PYTHON, "trainer.py", *flags], **spec)


def progress(space, attempt=1, name="train", check=lambda progress: progress["step"]):
    def of(status):
        return {p["attempt"]: p for p in status["checkpoint"]["progress"]}[attempt]

    return of(space.until(name, check=lambda status: check(of(status)), timeout=60))


def saved_steps(space, attempt):
    logs = space.get(kinds.CONFIG_MAP, names.saved_logs("train", attempt))["data"].values()
    return [int(re.findall(r"step (\d+)", log)[-1]) for log in logs]


def annotate(space, value):
    patch = {"metadata": {"annotations": {names.PAUSE_STALL_ANNOTATION: value}}}
    space.api.patch(kinds.AI_JOB, "train", patch, space.name)


def test_a_suspended_gang_saves_one_step_and_takes_no_other(space):
    space.create(guard("all", {}, graceSeconds=600))
    space.create(trainer("--later-steps=3", "--pause=0.2"))
    slow, slower = progress(space, check=lambda p: p["stepSeconds"])["stepSeconds"]
    assert slow < slower

    space.edit("train", suspend=True)
    status = space.until("train", "Suspended", lambda status: status["attempts"][0]["releasedAt"])
    step = status["checkpoint"]["lastCommittedStep"]
    assert saved_steps(space, 1) == [step, step]
    shown = describe(AIJob.model_validate(space.get(kinds.AI_JOB, "train")), clock.now())
    assert f"{step}; saved up to {step}" in "".join(shown)
    story = space.story("train", "released")
    assert story.index("stopping") < story.index("checkpointed") < story.index("released")
    check_stored(space, "train", "checkpointed")

    space.edit("train", suspend=False)
    status = space.until("train", "Succeeded")
    assert (outcomes(status), status["retries"]) == (["Suspended", "Succeeded"], 0)
    last = progress(space, 2, check=lambda p: not p["training"])
    assert (last["resumedFrom"], last["step"], last["listening"]) == (step, step + 3, False)
    assert last["beganAt"] < last["stepAt"]
    [library] = space.list(kinds.CONFIG_MAP, labels="app.kubernetes.io/name=gryvia")
    assert library["immutable"]


def test_r4_a_stalled_trainer_restarts_from_its_last_commit(space):
    space.create(guard("all", {}, everySteps=5, stallSeconds=5, graceSeconds=600))
    space.create(trainer("--steps=12", "--hang-in=8"))

    status = space.until("train", "Succeeded", timeout=60)

    assert (outcomes(status), status["retries"]) == (["Stalled", "Succeeded"], 0)
    assert status["checkpoint"]["verdict"]["message"] == "No step has ended for 5 s, after step 7."
    assert progress(space, 2)["resumedFrom"] == 5
    check_stored(space, "train", "stalled")


@pytest.mark.slow
def test_r5_a_rank_that_is_killed_in_mid_save_costs_only_that_save(space):
    space.create(guard("all", {}, everySteps=5, graceSeconds=600))
    space.create(trainer("--steps=12", "--die-saving=10", retryLimit=1))

    status = space.until("train", "Succeeded", timeout=60)

    assert outcomes(status) == ["Failed", "Succeeded"]
    assert progress(space, 2)["resumedFrom"] == 5


@pytest.mark.slow
def test_an_evicted_rank_has_all_ranks_save_even_without_the_guard(space):
    space.create(guard("all", {}, graceSeconds=600))
    space.create(trainer("--later-steps=2", "--pause=0.1"))
    progress(space)
    name = space.pods("train")[1]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}

    space.cluster.stop("checkpoint-guard", kill=True)
    try:
        space.api.request("POST", kinds.POD.path(space.name, name, "eviction"), eviction)
        status = space.until("train", "Succeeded", timeout=60)
    finally:
        space.cluster.start("checkpoint-guard")

    assert (outcomes(status), status["retries"]) == (["Drained", "Succeeded"], 0)
    [resumed] = re.findall(r"resumes after (\d+)", space.log(space.pods("train", 2)[0]))
    assert int(resumed) >= max(saved_steps(space, 1)) > 0


@pytest.mark.slow
def test_a_job_without_a_volume_is_watched_too_unless_someone_is_debugging_it(space):
    space.create(guard("all", {}, everySteps=2, stallSeconds=5))
    paused = {names.PAUSE_STALL_ANNOTATION: "true"}
    for name, annotations in (("train", paused), ("witness", {})):
        flags = ("--steps=5", "--hang-in=4")
        space.create(trainer(*flags, name=name, ranks=1, storage=None, annotations=annotations))

    space.until("witness", "Succeeded", timeout=60)
    assert outcomes(space.status("train")) == [None]
    hung = progress(space)
    assert (hung["step"], hung["listening"], hung.get("committedStep")) == (3, False, None)
    assert "give the job `storage`" in hung["problem"]

    annotate(space, None)
    assert outcomes(space.until("train", "Succeeded", timeout=60)) == ["Stalled", "Succeeded"]


@pytest.mark.slow
def test_r3_only_a_node_that_alone_is_silent_is_lost(space):
    manifest = guard("all", {}, everySteps=5)
    manifest["spec"]["restore"] = {"nodeLossGraceSeconds": 15}
    space.create(manifest)
    space.create(trainer("--later-steps=2", "--pause=0.2", ranks=1))
    progress(space, check=lambda p: p["committedStep"])
    [node] = space.status("train")["nodesAllocated"]
    agents = [c.pid for c in space.cluster.status() if c.name.startswith("node-")]

    for pid in agents:
        os.kill(pid, signal.SIGSTOP)
    try:
        time.sleep(17)  # the fault itself: longer than the grace
    finally:
        for pid in agents:
            os.kill(pid, signal.SIGCONT)
    step = progress(space)["step"]
    progress(space, check=lambda p: p["step"] > step + 20)
    assert "verdict" not in space.status("train")["checkpoint"]

    space.cluster.stop(node, kill=True)
    try:
        status = space.until("train", "Succeeded", timeout=60)
    finally:
        space.cluster.start(node)
    assert (outcomes(status), status["retries"]) == (["Lost", "Succeeded"], 0)
    assert status["checkpoint"]["verdict"]["nodes"] == [node]
    check_stored(space, "train", "lost")
    assert progress(space, 2)["resumedFrom"] >= step


def test_only_a_pod_of_the_attempt_can_report_and_within_limits(space):
    space.create(guard("all", {}))
    space.create(job(command=["sleep", "infinity"]))
    space.until("train", "Running")
    pod = {key: space.pods("train")[0]["metadata"][key] for key in ("name", "uid")}
    host, port = space.cluster.state().guard_address

    def token(audience=names.GUARD_AUDIENCE, bound=True):
        spec = {"audiences": [audience], "boundObjectRef": pod | {"kind": "Pod"} if bound else None}
        path = kinds.SERVICE_ACCOUNT.path(space.name, "default", "token")
        return space.api.request("POST", path, {"spec": spec})["status"]["token"]

    def post(token, body=REPORT):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"http://{host}:{port}/v1/report", data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as it:
                return it.status, json.load(it)["order"]
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    for wrong in ("", "a.b.c", token(audience="other"), token(bound=False)):
        assert post(wrong)[0] == 401
    own = token()
    assert post(own, b" " * 70_000)[0] == 413
    assert post(own, b"\xff")[0] == 400
    status, text = post(own, REPORT | {"step": {"step": -1, "age": 0}})
    assert (status, text) == (400, "step.step: Input should be greater than or equal to 0")
    assert not space.status("train")["checkpoint"]["progress"]
    eventually(lambda: post(own) == (200, "train"))
    assert progress(space, check=lambda p: p["listening"])["resumedFrom"] == 0

    space.edit("train", suspend=True)
    eventually(lambda: post(own) == (200, "save"))
    assert not space.pods("train")[0]["metadata"].get("deletionTimestamp")
    saved = REPORT | {"stopped": True, "commit": {"step": 7, "age": 0}}
    eventually(lambda: post(own, saved) == (200, "quit"))
    assert post(own, REPORT | {"commit": {"step": 9, "age": 0}}) == (200, "quit")
    assert space.until("train", "Suspended")["checkpoint"]["lastCommittedStep"] == 7


def test_a_rerun_resumes_on_the_volume_of_a_job_that_is_deleted(space):
    user = User(space.cluster, space.name)
    space.create(guard("all", {}, everySteps=2))
    user.run("submit -f - --set steps=4 --wait", json.dumps(trainer("--steps={{ .steps }}")))

    user.run("rerun train --set steps=6")
    assert "train-data stays, for train-rerun-1" in user.run("delete job train --yes").stderr

    user.run("wait train-rerun-1")
    log = user.run("logs train-rerun-1 --replica 1").stdout.splitlines()
    assert log == ["resumes after 4", "step 5", "step 6", "saved 6", "ends after 6"]
