"""Getting into jobs on the local cluster, with rights in one namespace."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from gryvia.client import Client, ForbiddenError, NotFoundError
from gryvia.client.access import Member
from gryvia.schema import kinds
from tests.support.clusters import eventually, running_cluster
from tests.support.manifests import gang, guard, job, sh
from tests.support.people import Person
from tests.support.reaching import (
    CONFINED,
    PATIENCE,
    RESTRICTED,
    UNTIL_TOLD,
    ReachingIntoJobs,
    Researcher,
    contents,
)
from tests.support.spaces import Space
from tests.support.tutorial import follow_tutorial

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]
TRAINER = ["python", str(ROOT / "tests/support/trainer.py")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"GRYVIA_PROGRESS_SECONDS": "1"}
    with running_cluster(tmp_path_factory.mktemp("home"), workdir=ROOT, env=env) as cluster:
        yield cluster


def confined(name, script):
    context = {key: value for key, value in CONFINED.items() if key != "fsGroup"}
    return {"name": name, "image": "i", "command": sh(script), "securityContext": context}


def researcher(cluster, name, labels=None):
    cluster.api.create(kinds.NAMESPACE.manifest({"name": name, "labels": labels}))
    space = Space(cluster, name)
    eventually(lambda: space.find("ServiceAccount", "default"))
    with Client(kubeconfig=cluster.layout.kubeconfig) as admin:
        admin.access.grant(name, [Member("User", name)])
    return Researcher(space, Person(cluster, name).kubeconfig)


@pytest.fixture(scope="module")
def ada(cluster):
    return researcher(cluster, "ada", RESTRICTED)


class TestOnLocalNodes(ReachingIntoJobs):
    pass


@pytest.fixture(scope="module")
def idle(ada):
    ada.start("idle", UNTIL_TOLD)
    ada.until_ready("idle")
    return "idle"


def test_kubectl_exec_works_too(ada, idle):
    [pod] = ada.space.pods(idle)
    line = f"--as=ada -n ada exec -i {pod['metadata']['name']} -- sh".split()
    result = ada.space.cluster.kubectl(*line, stdin="echo $GRYVIA_JOB; exit 4", check=False)
    assert (result.stdout, result.returncode) == ("idle\n", 4)


def test_ranks_count_through_roles_and_a_container_can_be_chosen(ada):
    def role(name, replicas, *containers):
        script = "trap exit TERM; echo $WHO; sleep 600 & wait"
        specs = [
            confined(it, script) | {"env": [{"name": "WHO", "value": f"{name}/{it}"}]}
            for it in containers
        ]
        return {"name": name, "replicas": replicas, "template": {"spec": {"containers": specs}}}

    roles = [role("chief", 1, "lead"), role("worker", 2, "trainer", "monitor")]
    ada.space.create(job("cast", gpus=0, securityContext=CONFINED, roles=roles))
    ada.until_ready("cast", 3)
    with ada.client() as client:
        ask = sh("echo $WHO $HOSTNAME")
        assert client.exec("cast", ask, replica=2).stdout == b"worker/trainer cast-worker-1\n"
        beside = client.exec("cast", ask, replica=1, container="monitor")
        assert beside.stdout == b"worker/monitor cast-worker-0\n"
        with pytest.raises(NotFoundError, match='no container "monitor"; it has lead'):
            client.exec("cast", ask, container="monitor")
        monitors = [(1, b"worker/monitor\n"), (2, b"worker/monitor\n")]
        eventually(lambda: sorted(client.all_logs("cast", container="monitor")) == monitors)


def test_exec_waits_for_a_replica_that_is_starting(ada):
    def role(name, **spec):
        main = confined("main", "trap exit TERM; sleep 600 & wait")
        return {"name": name, "template": {"spec": {"containers": [main], **spec}}}

    def open_the_gate(note):
        assert note == "replica 1 of late is starting; waiting for it."
        ada.release("late", "/gate/open", replica=1, container="gate")

    gate = confined("gate", "until [ -e /gate/open ]; do sleep 0.1; done")
    gate["volumeMounts"] = [{"name": "gate", "mountPath": "/gate"}]
    held = role("held", initContainers=[gate], volumes=[{"name": "gate", "emptyDir": {}}])
    ada.space.create(job("late", gpus=0, securityContext=CONFINED, roles=[role("prompt"), held]))
    ada.until_ready("late")
    with ada.client(notify=open_the_gate) as client:
        assert client.exec("late", sh("echo $HOSTNAME"), replica=1).stdout == b"late-held-0\n"


def test_a_viewer_reads_logs_and_gets_no_further(cluster, idle, tmp_path):
    with Client(kubeconfig=cluster.layout.kubeconfig) as admin:
        admin.access.grant("ada", [Member("User", "eve")], viewer=True)
    with Client("ada", kubeconfig=Person(cluster, "eve").kubeconfig) as eve:
        eventually(lambda: Person(cluster, "eve").kubectl("get", "pods", "-n", "ada").stdout)
        eventually(lambda: list(eve.logs(idle)) == ["up"])
        with pytest.raises(ForbiddenError, match="pods/exec"):
            eve.download(idle, "/data", tmp_path)


def test_links_that_lead_out_of_a_download_are_left_out(ada, idle, tmp_path):
    told = []
    with ada.client(notify=told.append) as client:
        script = f"mkdir /data/d; cd /data/d; ln -s {tmp_path} a; ln -s .. b; echo x >c; ln c d"
        client.exec(idle, ["sh", "-c", script])
        client.download(idle, "/data/d", tmp_path)
    assert contents(tmp_path) == {"d": None, "d/c": ("x\n", False), "d/d": ("x\n", False)}
    assert sorted(note.split()[0] for note in told) == ["a", "b"]


def test_a_copy_outlasts_its_job(ada, idle, tmp_path):
    def end_the_job(done, _total):
        if done and not told:
            ada.space.cancel(idle)
            eventually(lambda: "releasedAt" in ada.space.status(idle)["attempts"][0], PATIENCE)

    told = []
    with ada.client(notify=told.append) as client:
        client.exec(idle, ["truncate", "-s", "100M", "/data/big"])
        copied = client.download(idle, "/data/big", tmp_path, on_progress=end_the_job)
    assert copied.size == (tmp_path / "big").stat().st_size == 100 * 2**20
    assert told[0].endswith("Starting again on the job's volume.")
    (tmp_path / "big").unlink()
    assert b"only its volumes are left: /data" in ada.run("cp idle:/etc/hosts .", exits=1).stderr
    assert b"replica 0 of idle is not running" in ada.run("exec idle -- true", exits=1).stderr


def test_a_rerun_has_its_volume_before_it_starts(ada, idle, tmp_path):
    with ada.client() as client:
        client.download(client.rerun(idle, {"suspend": True}), "/data/d/c", tmp_path)
    assert contents(tmp_path) == {"c": ("x\n", False)}


def test_the_pod_of_a_vanished_copy_goes_even_if_the_operator_restarts(cluster, ada, idle):
    def ask(until):
        metadata = {"annotations": {"copy.gryvia.io/0123abcd": until.isoformat()}}
        ada.space.api.patch(kinds.AI_JOB, idle, {"metadata": metadata}, ada.space.name)

    ada.until_no_copy_is_left(idle)
    ask(datetime.now(UTC) + timedelta(hours=1))
    eventually(ada.copy_pods, PATIENCE)

    cluster.stop("ai-operator")
    ask(datetime.now(UTC) + timedelta(seconds=3))
    cluster.start("ai-operator")

    ada.until_no_copy_is_left(idle)


def test_all_ranks_are_followed_across_a_restart(ada):
    script = """
        trap exit TERM; echo "rank $RANK of attempt $GRYVIA_ATTEMPT"
        until [ -e /data/go-$GRYVIA_ATTEMPT ]; do sleep 0.1; done
        [ $GRYVIA_ATTEMPT = 1 ] || printf "bye from $RANK"; [ $GRYVIA_ATTEMPT$RANK != 12 ]
    """
    ada.start("trio", script, distributed=gang(3), retryLimit=1)
    with ada.running("logs trio --all-replicas -f") as follower, ada.client() as client:
        for attempt in (1, 2):
            lines = {follower.stdout.readline() for _ in range(3)}
            assert lines == {f"[{rank}] rank {rank} of attempt {attempt}\n" for rank in range(3)}
            ada.release("trio", f"/data/go-{attempt}")
        assert sorted(follower.stdout) == [f"[{rank}] bye from {rank}\n" for rank in range(3)]
        assert follower.wait(PATIENCE) == 0

        in_time = [line.text[:4] for line in client.all_logs("trio")]
        assert in_time == [b"rank"] * 3 + [b"bye "] * 3
        assert {line.rank for line in client.all_logs("trio", attempt=1)} == {0, 1, 2}


def test_status_shows_progress_live_until_the_job_ends(ada):
    ada.space.create(guard("all", {"guarded": "true"}))
    command = [*TRAINER, "--steps=100000", "--pause=0.1"]
    ada.start("long", "", command=command, labels={"guarded": "true"})
    with ada.at_terminal("status long -f") as terminal, ada.running("status long -f") as piped:
        pattern = r"\[[-#]{20}\] (\d+) of 100000 \(\d+%\), .* left"
        first = int(terminal.expect(pattern)[1])
        eventually(lambda: int(terminal.expect(pattern)[1]) > first, PATIENCE)
        terminal.expect(r"The log of rank 0:[\s\S]*  step \d+")
        assert any(re.search(r"Running.* Step \d+ of 100000", line) for line in piped.stdout)

        ada.space.cancel("long")

        terminal.expect(r"Phase: +Cancelled")
        assert piped.stdout.readlines()[-1].startswith("long Cancelled after")
        assert terminal.exit_code() == piped.wait(PATIENCE) == 3


def test_the_tutorial_works_as_it_is_written(cluster, tmp_path):
    """Last, because it ends with `gryvia local down`."""
    follow_tutorial(tmp_path, {"GRYVIA_HOME": str(cluster.home)})
