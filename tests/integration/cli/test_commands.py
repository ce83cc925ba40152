import asyncio
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gryvia.client import Client, ConflictError, InvalidError, Phase
from gryvia.schema.kinds import AI_JOB, QUOTA
from tests.integration.cli.user import FOREVER, job
from tests.support.clusters import eventually
from tests.support.quotas import enforced
from tests.support.spaces import Space

GANG = {"enabled": True, "nodes": 2}
LIFE = ["submitted", "admitted", "scheduled", "started", "succeeded", "released", "metered"]


def test_a_job_from_submit_to_its_cost(user):
    script = r"printf 'one\n\377 [red]two\nthree\n'; sleep 1.2"
    result = user.run("submit --file - --logs", job("train", script, gpus=8))
    assert result.stdout_bytes == b"one\n\xff [red]two\nthree\n"
    assert re.search(r"train Succeeded after \d+s \([\d.]+ GPU-hours, [\d.]+ USD\)", result.stderr)
    assert "Note" not in result.stderr  # so it went over the bus

    assert user.run("logs train --tail 1").stdout == "three\n"
    assert user.run("logs train -f").stdout_bytes == result.stdout_bytes
    assert user.rows("list jobs")[0][:5] == ["train", "training", "Succeeded", "8", "A100-80G"]
    assert [user.namespace, "train"] in [row[:2] for row in user.rows("list jobs -A")]
    assert re.search(r"Phase: +Succeeded", user.run("status train").stdout)
    assert [row[2] for row in user.rows("events train -f")] == LIFE
    assert user.json("events --since 2999-01-01") == []
    assert "No events of train" in user.run("events train --since 2999-01-01").stderr
    assert f"Teams with usage: {user.namespace}." in user.run("cost tema").stderr

    (team,) = user.json(f"cost {user.namespace} --period week --detailed")["teams"]
    total = user.json("status train")["status"]["cost"]["total"]
    assert team["cost"]["USD"] == pytest.approx(total)
    assert user.rows("cost --detailed")[0][:3] == [user.namespace, user.namespace, "train"]

    now, smaller = user.json("simulate cluster --since 1d --vs '--nodes 1x4:A100-80G'")["scenarios"]
    assert (now["gpus"], now["total"]["unserved"], smaller["total"]["unserved"]) == (16, 0, 1)
    ran = user.json("status train")["status"]["runSeconds"]
    assert now["total"]["gpuHours"] == pytest.approx(8 * ran / 3600, abs=1e-4)
    user.run("delete job train --yes")
    assert "from usage records alone" in user.run("simulate cluster").stderr


def test_logs_go_on_across_attempts_and_outlive_their_pods(user):
    script = 'printf "attempt $GRYVIA_ATTEMPT rank $RANK"; [ $RANK = 0 ] && exec sleep 600; '
    file = job("gang", script + "sleep 1; exit 7", distributed=GANG, retryLimit=1)
    result = user.run("submit -f - --logs", file, exits=3)
    assert result.stdout == "attempt 1 rank 0\nattempt 2 rank 0"
    assert "exit code 7" in result.stderr
    assert f"gryvia logs gang --replica 1 --attempt 2 -n {user.namespace}" in result.stderr

    assert "gryvia logs gang --replica 1 --attempt 2" in user.run("status gang").stdout
    saved = user.run("logs gang --replica 1 --attempt 1")
    assert saved.stdout.strip() == "attempt 1 rank 1"
    assert "saved tail" in saved.stderr
    assert "replicas 0 to 1" in user.run("logs gang --replica 2", exits=1).stderr
    assert "its latest is 2" in user.run("logs gang --attempt 3", exits=1).stderr


def test_a_pod_that_has_outlasted_its_log_gives_way_to_the_saved_tail(user):
    space = Space(user.cluster, user.namespace)
    user.submit(job("train", "echo up; exec sleep 600"))
    user.sees("train", "Running")
    eventually(lambda: space.log(space.pods("train")[0]))

    with space.lingering("train") as pod:
        user.run("cancel train --yes")
        eventually(lambda: not space.log(pod))
        assert user.run("logs train").stdout == "up\n"


def test_nothing_is_stored_unless_every_job_can_be(user):
    typo = user.run("submit -f -", job("a") + job("b", gpuType="A100-08G"), exits=2)
    assert 'spec.gpuType: no node has "A100-08G". Did you mean "A100-80G"?' in typo.stderr
    user.submit(job("b", suspend=True))
    assert "already exists" in user.run("submit -f -", job("a") + job("b"), exits=1).stderr
    twins = job("a") + job({"name": "a", "namespace": user.namespace})
    user.run("submit -f -", twins, exits=2)
    assert user.stored() == ["b"]


def test_generated_names_and_selectors(user):
    metadata = {"generateName": "sweep-", "labels": {"run": "sweep"}}
    user.submit(job(metadata), job(metadata, "exit 1"), job("other", suspend=True))
    ended = json.loads(user.run("wait -l run=sweep -o json", exits=3).stdout)["items"]
    assert sorted(each["status"]["phase"] for each in ended) == ["Failed", "Succeeded"]
    assert len(user.rows("list jobs -l run=sweep")) == 2
    user.submit(job({"name": "lone", "labels": {"run": "lone"}}))
    assert user.json("wait -l run=lone")["kind"] == "List"
    user.run("delete jobs lone --yes")
    user.run("delete job -l run=sweep --yes")
    assert user.stored() == ["other"]
    assert "no job" in user.run("wait -l run=sweep", exits=1).stderr


def test_waiting_in_line_then_suspend_resume_and_cancel(user):
    user.submit(job("hog", FOREVER, gpus=8, distributed=GANG))
    user.run("wait hog --for running")
    assert user.rows("capacity") == [["A100-80G", "2", "16", "16", "0", "0", "0"]]
    assert [row[3] for row in user.rows("list nodes")] == ["0/8", "0/8"]

    user.submit(job("low"), job("high", priority=9))
    eventually(lambda: user.run("queue").stdout.count("free") >= 2)
    assert [row[0] for row in user.rows("queue")] == ["high", "low"]
    assert "add -f" in user.run("logs low", exits=1).stderr
    assert "low is still Pending" in user.run("wait low --timeout 0", exits=1).stderr

    user.run("suspend hog")
    user.run("wait low high")
    user.run("resume hog")
    user.sees("hog", "Running")
    assert "--yes" in user.run("cancel hog", exits=1).stderr
    result = user.run("cancel hog low --yes")
    assert (result.stdout, "stays Succeeded" in result.stderr) == ("Cancelled hog.\n", True)
    assert user.run("wait hog", exits=3).stdout.startswith("hog Cancelled")
    assert "cannot be suspended" in user.run("suspend hog", exits=1).stderr


def test_an_exported_job_can_be_submitted_again(user):
    user.submit(job("again", suspend=True))
    user.run("cancel again --yes")
    exports = [
        user.run("status again -o yaml").stdout,
        user.cluster.kubectl("get", "aijob", "-n", user.namespace, "-o", "yaml").stdout,
    ]
    for exported in exports:
        user.run("delete job again --yes")
        assert "would cancel the new job" in user.submit(exported).stderr
        user.sees("again", "Suspended")
    assert [event["data"]["number"] for event in user.json("events again")].count(1) == 1


@pytest.mark.parametrize(("answer", "code", "left"), [(b"\n", 1, ["kept"]), (b"y\n", 0, [])])
def test_delete_asks_first_and_names_the_volume(user, answer, code, left):
    user.submit(job("kept", storage="standard", suspend=True))
    keyboard, terminal = pty.openpty()
    with user.start("delete job kept", stdin=terminal) as process:
        os.write(keyboard, answer)
        _, asked = process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert "Delete the job kept and destroy the volume kept-data? [y/N]" in asked
    assert (process.returncode, user.stored()) == (code, left)


def test_a_name_can_be_used_again_while_its_job_is_being_deleted(user):
    slow = "trap 'sleep 1.5; exit' TERM; echo up; while :; do sleep 0.1; done"
    user.submit(job("reused", slow))
    user.sees("reused", "Running")
    eventually(lambda: user.run("logs reused").stdout)
    user.run("delete job reused --yes --timeout 0")
    assert user.run("submit -f - --logs", job("reused", "echo new")).stdout == "new\n"


def test_waiting_ends_on_ctrl_c_and_when_the_job_is_deleted(user):
    user.submit(job("idle", suspend=True))
    with user.start("wait idle") as interrupted, user.start("wait idle") as outlived:
        assert "Suspended" in interrupted.stderr.readline()
        assert "Suspended" in outlived.stderr.readline()
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.communicate(timeout=30)[1].strip() == "Stopped waiting; idle goes on."
        user.run("delete job idle --yes")
        outlived.communicate(timeout=30)
    assert (interrupted.returncode, outlived.returncode) == (130, 3)


def test_an_unreadable_job_spoils_no_listing_and_can_be_deleted(user):
    mounts = [{"name": "absent", "mountPath": "/x"}]  # which only Python can check
    manifest = job({"name": "odd", "namespace": user.namespace}, volumeMounts=mounts)
    user.cluster.api.create(yaml.safe_load(manifest))
    user.submit(job("fine", suspend=True))
    result = user.run("list jobs")
    assert ("fine" in result.stdout, "odd" in result.stderr) == (True, True)
    assert 'no volume is named "absent"' in user.run("status odd", exits=1).stderr
    user.run("delete job odd --yes")


def test_a_log_on_a_dead_node_blames_the_node(user):
    user.submit(job("train", "exec sleep 600"))
    user.run("wait train --for running")
    (node,) = user.json("status train")["status"]["attempts"][-1]["nodes"]
    user.cluster.stop(node, kill=True)
    try:
        assert "its node may be down" in user.run("logs train", exits=1).stderr
    finally:
        user.cluster.start(node)


def test_quota(user):
    spec = {"team": "vision", "namespaces": [user.namespace], "gpuQuota": {"maxGPUs": 4}}
    user.cluster.api.create(QUOTA.manifest({"name": "vision-quota"}, spec=spec))
    eventually(lambda: user.json("quota vision")["items"][0]["status"])
    user.submit(job("busy", FOREVER, gpus=3))
    eventually(lambda: user.rows("quota vision")[0][:3] == ["vision", "3", "4"])
    enforced(user.cluster.api, user.namespace, gpus=8)
    assert "vision-quota allows 4" in user.run("submit -f -", job("huge", gpus=8), exits=2).stderr
    assert "Teams with one: vision" in user.run("quota visoin", exits=1).stderr


def test_rights_in_one_namespace_and_no_bus_are_enough(user, tmp_path: Path):
    kubectl, scope = user.cluster.kubectl, f"--namespace={user.namespace}"
    resources = "--resource=gryviaaijobs,gryviausagerecords,pods,pods/log,configmaps"
    kubectl("create", "role", "user", scope, "--verb=get,list,watch,create,patch,delete", resources)
    kubectl("create", "rolebinding", "user", scope, "--role=user", "--user=ada")
    config = yaml.safe_load(user.cluster.layout.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "ada"
    del config["contexts"][0]["context"]["extensions"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    user.env = {"KUBECONFIG": str(tmp_path / "config"), "GRYVIA_NATS_URL": ""}

    result = user.run("submit -f - --logs", job("mine", "echo hi", gpuType="A100"))
    assert (result.stdout, "Note" in result.stderr) == ("hi\n", False)
    for line in ("list jobs", "queue", "status mine", "cost"):
        user.run(line)
    assert "no bus is configured" in user.run("events mine").stderr
    for line in ("list nodes", "capacity", "quota", "list jobs -A", "list jobs -n default"):
        assert "forbidden" in user.run(line, exits=1).stderr
    assert "--nodes" in user.run("simulate cluster", exits=1).stderr
    assert user.rows("simulate cluster --nodes 1x1:A100-80G --quotas none")[0][:3] == [
        "base",
        "1",
        "1",
    ]
    user.submit(job("doomed", suspend=True))
    user.run("cancel doomed --yes")
    user.sees("doomed", "Cancelled")


def test_job_names_complete_and_typos_are_noticed(user):
    user.submit(job("train-a", suspend=True), job("eval", suspend=True))
    words = {"COMP_WORDS": f"gryvia -n {user.namespace} logs tr", "COMP_CWORD": "4"}
    env = user.cluster.environ() | words | {"_GRYVIA_COMPLETE": "bash_complete"}
    offered = subprocess.check_output([sys.executable, "-m", "gryvia.cli"], env=env, text=True)
    assert offered == "plain,train-a\n"
    assert 'Did you mean "train-a"?' in user.run("status trian-a", exits=1).stderr


def test_the_python_client_even_inside_an_event_loop(user, monkeypatch):
    monkeypatch.delenv("GRYVIA_NATS_URL", raising=False)
    manifest = yaml.safe_load(job({"generateName": "py-"}, "echo hello"))

    async def notebook_cell():
        with Client(user.namespace, kubeconfig=user.cluster.layout.kubeconfig) as client:
            handle = client.submit(manifest, key="once")
            assert client.submit(manifest, key="once").uid == handle.uid
            assert client.wait(handle).status.phase is Phase.SUCCEEDED
            assert list(client.logs(handle)) == ["hello"]
            assert next(client.events(handle)).short_type == "submitted"
            with pytest.raises(ConflictError):
                client.submit(manifest | {"metadata": {"name": handle.name}})
            with pytest.raises(InvalidError, match=r"spec\.gpus"):
                client.submit(manifest | {"spec": manifest["spec"] | {"gpus": -1}})

    asyncio.run(notebook_cell())
    assert len(user.cluster.api.list(AI_JOB, user.namespace)) == 1
