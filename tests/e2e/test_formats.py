"""Other systems' files on a cluster, for someone with an ordinary user's rights."""

import json
import re
import shlex
from itertools import count
from pathlib import Path

import pytest
import yaml

from gryvia.client import Client, ForbiddenError
from gryvia.formats import JobFileError, load_jobs
from gryvia.schema import kinds
from gryvia.schema.submission import PURPOSE_LABEL
from tests.integration.cli.user import User, job
from tests.support.clusters import eventually, running_cluster
from tests.support.people import Person
from tests.support.spaces import Space

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT.parent / "shared/data/manifests"
KEY = "f00dfeed" * 5
_numbers = count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("home"), nodes=["2x1:A100-80G"]) as up:
        yield up


@pytest.fixture
def user(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    admin = User.in_new_namespace(cluster, f"team-{next(_numbers)}")
    person = Person(cluster, f"ada-{admin.namespace}")
    admin.run(f"access grant --user {person.name}")
    eventually(lambda: not person.kubectl("get", "aijob", "-n", admin.namespace).returncode)
    return User(cluster, admin.namespace, person.env)


def companions(user):
    api = user.cluster.api
    found = (
        api.list(kind, user.namespace, labels=PURPOSE_LABEL) for kind in ("Secret", "ConfigMap")
    )
    return [each for of_kind in found for each in of_kind]


def assert_all_reduced(user):
    (name,) = user.stored()
    user.run(f"wait {name} --timeout 150s")
    status = user.json(f"status {name}")["status"]
    assert (sorted(status["nodesAllocated"]), status["retries"]) == (["node-0", "node-1"], 0)
    for rank in (0, 1):
        line, logs = f"rank {rank} of 2 has the sum 3", f"logs {name} --replica {rank}"
        eventually(lambda line=line, logs=logs: line in user.run(logs).stdout)


def test_a_ddpjob_all_reduces_and_its_key_is_only_in_its_secret(cluster, user):
    manifest = yaml.safe_load((ROOT / "examples/formats/ddpjob.yaml").read_text())
    manifest["spec"]["wandbApiKey"] = KEY
    user.run("submit -f - --workdir examples/programs", yaml.safe_dump(manifest))

    assert_all_reduced(user)
    eventually(lambda: "Completed" in user.run("status ddp-all-reduce").stdout)
    seen = [user.run("events -o json").stdout]
    for kind in ("GryviaAIJob", "Job", "Pod", "ConfigMap", "Event"):
        seen.append(json.dumps(cluster.api.list(kind, user.namespace)))
    seen += [
        log.read_text(errors="replace") for log in cluster.layout.audit_log.parent.glob("*.log")
    ]
    assert "WANDB_API_KEY" in "".join(seen)
    assert KEY not in "".join(seen)
    assert {each["metadata"]["labels"][PURPOSE_LABEL] for each in companions(user)} == {
        "wandb",
        "workdir",
    }
    user.run("delete job ddp-all-reduce --yes")
    eventually(lambda: not companions(user), 60)


def test_a_task_is_shown_confirmed_and_all_reduces(cluster, user):
    sku = {"gpuType": "A100-80G", "hourlyRate": 2}
    cluster.api.create(kinds.GPU_SKU.manifest({"name": "a100"}, spec=sku))
    launch = "launch examples/formats/konduktor-task.yaml"
    eventually(lambda: "4.00 USD an hour" in user.run(f"{launch} --dryrun").stdout)

    unconfirmed = user.run(launch, exits=1)
    assert re.search(r"2 +1 +2Gi +1 +A100\n(.|\n)*Start: +Now", unconfirmed.stdout)
    assert "--yes" in unconfirmed.stderr
    assert not user.stored() + companions(user)

    user.run(f"{launch} --yes")
    assert_all_reduced(user)


def test_a_workdir_is_fresh_at_each_start_and_outlives_its_job_in_a_rerun(user, tmp_path):
    (tmp_path / "note").write_text("as sent")
    script = 'cat note; echo changed > note; echo " in $GRYVIA_ATTEMPT"'
    script += "; [ $GRYVIA_ATTEMPT = 2 ] || exec sleep 600"
    user.run(f"submit -f - --workdir {tmp_path}", job("first", script))
    user.sees("first", "Running")
    eventually(lambda: user.run("logs first").stdout == "as sent in 1\n")
    user.run("suspend first")
    user.sees("first", "Suspended")
    user.run("resume first")
    user.run("wait first --timeout 60s")
    assert user.run("logs first").stdout == "as sent in 2\n"

    user.run("rerun first --name second --set suspend=true --set 'command[2]=cat note'")
    user.run("delete job first --yes")
    eventually(lambda: len(companions(user)) == 1, 60)
    user.run("resume second")
    user.run("wait second --timeout 60s")
    assert user.run("logs second").stdout == "as sent"


def test_a_launch_gets_its_secrets_and_words(cluster, user):
    secret = kinds.SECRET.manifest({"name": "hub"}, stringData={"token": "t0"})
    Space(cluster, user.namespace).create(secret)
    script = 'echo "$TOKEN" "$(cat /secrets/hub/token)" "$1"'
    command = shlex.join(["sh", "-c", script, "sh", "$(RANK); $$"])
    flags = "--image-id i --secret TOKEN=hub:token --secret hub --yes --logs"
    assert user.run(f"launch {flags} -- {command}").stdout == "t0 t0 $(RANK); $$\n"


def test_without_the_right_to_store_a_companion_no_job_is_stored(cluster, user):
    viewer = Person(cluster, "nobody")
    (task,) = load_jobs("examples/formats/konduktor-task.yaml").submissions
    with (
        Client(user.namespace, kubeconfig=viewer.kubeconfig) as client,
        pytest.raises(ForbiddenError, match="configmaps"),
    ):
        client.submit(task)
    assert not user.stored()


REFUSED = {
    "training_v1_ddpjob.empty-spec.yaml": "spec.image: missing",
}


@pytest.mark.skipif(not MANIFESTS.exists(), reason="the public manifests are not here")
def test_the_api_server_accepts_the_public_files(cluster):
    paths = [*MANIFESTS.glob("ddpjob/*"), *MANIFESTS.glob("konduktor/*")]
    assert paths
    for path in paths:
        if reason := REFUSED.get(path.name):
            with pytest.raises(JobFileError, match=reason):
                load_jobs(path)
        else:
            cluster.api.create(load_jobs(path).jobs[0].to_json(), dryRun="All")
