"""Sweeps, chains, reruns and templates, for someone with rights in one namespace."""

import json
from collections import Counter
from itertools import count

import pytest

from gryvia.client import Client, ConflictError
from gryvia.schema import kinds
from tests.integration.cli.user import User, job
from tests.support import manifests
from tests.support.clusters import eventually, running_cluster
from tests.support.people import Person
from tests.support.spaces import Space, wait_of

pytestmark = pytest.mark.slow

QUICK, LONG = "sleep 0", "sleep 600"
_numbers = count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    services = ("ai-operator", "quota-operator", "cost-meter")
    home = tmp_path_factory.mktemp("home")
    with running_cluster(
        home, nodes=["8x8:H100"], pretend=True, audit=True, services=services
    ) as up:
        yield up


@pytest.fixture
def space(cluster):
    return Space(cluster, User.in_new_namespace(cluster, f"lab-{next(_numbers)}").namespace)


@pytest.fixture
def ada(cluster, space):
    User(cluster, space.name).run("access grant --user ada")
    person = Person(cluster, "ada")
    eventually(lambda: person.kubectl("get", "aijob", "-n", space.name).returncode == 0)
    return User(cluster, space.name, person.env)


@pytest.fixture
def client(ada, monkeypatch):
    monkeypatch.delenv("GRYVIA_NATS_URL", raising=False)
    with Client(ada.namespace, kubeconfig=ada.env["KUBECONFIG"]) as client:
        yield client


class Pods:
    """Every change of the namespace's pods, in the API server's own order."""

    def __init__(self, space):
        self._api, self._path = space.api, kinds.POD.path(space.name)
        self._version = space.api.request("GET", self._path)["metadata"]["resourceVersion"]
        self.live, self.ended, self.most = set(), set(), 0

    def until_ended(self, number):
        eventually(lambda: self._catch_up() >= number, 600)

    def _catch_up(self):
        query = {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": 1}
        for line in self._api.text(self._path, **query).splitlines():
            pod = json.loads(line)["object"]
            self._version = pod["metadata"]["resourceVersion"]
            is_over = pod["status"]["phase"] in ("Succeeded", "Failed")
            (self.ended if is_over else self.live).add(pod["metadata"]["uid"])
            self.live -= self.ended
            self.most = max(self.most, len(self.live))
        return len(self.ended)


def writes_by_job(space):
    entries = map(json.loads, space.cluster.layout.audit_log.read_text().split("\n")[:-1])
    stored = (it for it in entries if it["responseStatus"]["code"] < 300)
    objects = (it["objectRef"] for it in stored if "dryRun" not in it["requestURI"])
    ours = (it for it in objects if it.get("namespace") == space.name)
    return Counter(it.get("name") for it in ours if it["resource"] == kinds.AI_JOB.plural)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("seeds", "limit"), [(15, 5), pytest.param(100, 20, marks=pytest.mark.thorough)]
)
def test_a_sweep_keeps_to_its_limit_through_a_crash_of_the_operator(ada, space, seeds, limit):
    size = 2 * seeds
    sweep = f"submit -f - --sweep lr=1e-4,3e-4 --sweep seed=1..{seeds} --max-parallel {limit}"
    file = job("train", "true {{ .lr }} {{ .seed }}; sleep 1", after=["prepare"])
    pods = Pods(space)
    ada.submit(job("prepare", QUICK, suspend=True))
    assert f"Submitted {size} jobs" in ada.run(sweep, file).stdout
    ada.run("resume prepare")

    pods.until_ended(size // 3)
    space.cluster.stop("ai-operator", kill=True)
    space.cluster.start("ai-operator")
    pods.until_ended(size + 1)

    ada.run("wait -l gryvia.io/sweep=train")
    assert 1 < pods.most <= limit
    jobs = [it for it in space.list(kinds.AI_JOB) if it["metadata"]["name"] != "prepare"]
    attempts = [attempt for it in jobs for attempt in it["status"]["attempts"]]
    for start in (it["scheduledAt"] for it in attempts):
        assert sum(it["scheduledAt"] <= start < it["releasedAt"] for it in attempts) <= limit
    rows = ada.rows("sweep status train")
    assert [row[:4] for row in rows[seeds - 1 : seeds + 1]] == [
        [f"train-{seeds}", "1e-4", str(seeds), "Succeeded"],
        [f"train-{seeds + 1}", "3e-4", "1", "Succeeded"],
    ]
    assert ada.json("sweep status train")["phases"] == {"Succeeded": size}
    assert [it["metadata"]["name"] for it in space.list(kinds.SERVICE)] == ["prepare-headless"]


def test_an_interrupted_sweep_is_completed_widened_and_cancelled(ada, client, space, monkeypatch):
    manifest, axes = manifests.job(command=["sleep", "{{ .n }}"]), {"n": range(600, 606)}
    submit = client.submit

    def cut_off(each, **options):
        handle = submit(each, **options)
        if handle.name == "train-3":
            raise KeyboardInterrupt
        return handle

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(client, "submit", cut_off)
        client.sweeps.submit(manifest, axes, max_parallel=1)
    assert "3 of its 6 jobs are not stored" in ada.run("sweep status train").stderr
    with pytest.raises(ConflictError, match="with other values or another job"):
        client.sweeps.submit(manifest, {"n": range(601, 607)})

    again = ada.run("submit -f - --sweep n=600..605", json.dumps(manifest))

    assert "3 jobs of the sweep train. 3 had been submitted before" in again.stdout
    assert ada.stored() == [f"train-{number}" for number in range(1, 7)]
    space.until("train-1", "Running")
    last = space.until("train-6", check=lambda status: wait_of(status) == "AwaitingTurn")
    assert "quota" not in last
    assert eventually(lambda: writes_by_job(space)["train-6"]) <= 2  # stored, and told to wait
    assert "train-6" in ada.run("queue").stdout

    assert client.sweeps.submit(manifest, axes, max_parallel=2).added == 0
    eventually(lambda: ada.json("sweep status train")["phases"] == {"Running": 2, "Pending": 4})
    ada.run("sweep cancel train --yes")
    ada.run("wait -l gryvia.io/sweep=train", exits=3)
    assert sum(bool(it.status.attempts) for it in client.sweeps.get("train").jobs) == 2

    ada.run("delete sweep train --yes --timeout 0")
    assert client.sweeps.submit(manifest, axes).added == 6
    assert not any(it.is_deleting or it.wants_cancel for it in client.sweeps.get("train").jobs)
    ada.run("delete sweep train --yes")
    assert ada.stored() == []


def test_a_chain_runs_in_order_although_its_links_expire_at_once(ada, space):
    ada.submit(
        job("report", QUICK, after=["evaluate", "train"]),
        job("evaluate", QUICK, after=["train"], ttlSecondsAfterFinished=0),
        job("train", QUICK, suspend=True, ttlSecondsAfterFinished=0),
    )
    waiting = space.until("report", check=lambda status: wait_of(status) == "AwaitingJobs")
    assert "quota" not in waiting

    ada.run("resume train")

    space.until("report", "Succeeded")
    eventually(lambda: ada.stored() == ["report"])


def test_a_chain_that_cannot_go_on_says_why(ada, space):
    ada.submit(job("train", LONG), job("evaluate", QUICK, after=["train"]))
    assert (
        'Did you mean "train"' in ada.run("submit -f -", job("x", after=["trian"]), exits=2).stderr
    )
    cycle = job("a", after=["b"]) + job("b", after=["a"])
    assert "makes a cycle" in ada.run("submit -f -", cycle, exits=2).stderr
    assert ada.stored() == ["evaluate", "train"]

    space.create(manifests.job("a", after=["b"]))
    space.until("a", check=lambda status: wait_of(status) == "UnknownJob")
    space.create(manifests.job("b", after=["a"]))
    ada.run("cancel train --yes")

    assert "after train, which was cancelled" in ada.run("wait evaluate", exits=3).stdout
    assert ada.run("wait a b", exits=3).stdout.count("makes a cycle") == 2


def owners(space, kind, name):
    return [it["name"] for it in space.get(kind, name)["metadata"].get("ownerReferences", [])]


def test_a_volume_goes_with_the_last_job_that_uses_it_unless_it_is_kept(ada, space):
    volume = {"storage": "standard", "storageRequest": "1Gi"}
    ada.submit(
        job("train", LONG, **volume),
        job("retained", QUICK, storageRetain=True, **volume),
        job("spared", QUICK, **volume),
    )
    space.until("train", "Running")
    assert "is still Running" in ada.run("rerun train", exits=1).stderr
    assert "and destroy the volume train-data?" in ada.run("delete job train", exits=1).stderr
    ada.run("cancel train --yes")
    ada.run("wait retained spared")

    ada.run("rerun train --name second --set command[2]='sleep 0' --wait")
    assert "destroy" not in ada.run("delete job train", exits=1).stderr
    ada.run("delete job train retained --yes")
    assert "spared-data is kept" in ada.run("delete job spared --yes --keep-volume").stderr

    eventually(lambda: owners(space, kinds.VOLUME_CLAIM, "train-data") == ["second"])
    namesake = ada.run("submit -f - --wait", job("train", QUICK, **volume), exits=3)
    assert "is still used by the job second" in namesake.stdout
    assert "train-data" in ada.run("delete job train second --yes").stdout
    eventually(lambda: not space.find(kinds.VOLUME_CLAIM, "train-data"))
    kept = [owners(space, kinds.VOLUME_CLAIM, f"{name}-data") for name in ("retained", "spared")]
    assert kept == [[], []]


def test_a_later_link_keeps_the_volume_that_it_mounts_and_a_data_set_is_no_jobs(ada, space):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    space.create(kinds.VOLUME_CLAIM.manifest({"name": "public-data"}, spec=claim))
    volumes = [
        {"name": it, "persistentVolumeClaim": {"claimName": f"{it}-data"}}
        for it in ("train", "public")
    ]
    ada.submit(
        job("evaluate", QUICK, after=["train"], volumes=volumes),
        job("train", QUICK, storage="standard", suspend=True, ttlSecondsAfterFinished=0),
    )
    ada.run("resume train")

    eventually(lambda: ada.stored() == ["evaluate"])
    space.until("evaluate", "Succeeded")

    deleted = ada.run("delete job evaluate --yes")
    assert deleted.stdout == "Deleted evaluate and its volume train-data.\n"
    assert "public-data" not in deleted.stderr
    eventually(lambda: not space.find(kinds.VOLUME_CLAIM, "train-data"))


def test_a_rerun_keeps_the_workdir_and_the_secret_of_a_deleted_job(ada, space, tmp_path):
    (tmp_path / "train.py").write_text("print(1)")
    spec = {"image": "i", "scriptPath": "train.py", "wandbApiKey": "0" * 40}
    ddp = kinds.DDP_JOB.manifest({"name": "ddp"}, spec=spec)
    ada.run(f"submit -f - --workdir {tmp_path} --set suspend=true", json.dumps(ddp))

    assert "no copy" not in ada.run("rerun ddp --name again --set suspend=true").stderr
    ada.run("delete job ddp --yes")

    listed = space.get(kinds.AI_JOB, "again")["metadata"]["annotations"]["gryvia.io/companions"]
    needed = dict(each.split("/") for each in listed.split(","))
    eventually(lambda: owners(space, "Secret", needed["Secret"]) == [needed["Secret"]])
    eventually(lambda: owners(space, "ConfigMap", needed["Secret"]) == ["again"])
    assert owners(space, "ConfigMap", needed["ConfigMap"]) == ["again"]
    ada.run("delete job again --yes")
    eventually(lambda: not any(space.find(kind, name) for kind, name in needed.items()))


def test_templates_are_validated_used_and_counted(ada, client, space):
    seconds = {"name": "seconds", "type": "integer", "default": 0, "validation": {"max": 9}}
    space.api.create(manifests.template("nap", [seconds], command=["sleep", "{{ .seconds }}"]))
    space.api.create(manifests.template("broken", command=["{{ .nothing }}"]))
    space.api.create(manifests.template("unreadable", [{"name": "a", "default": [1]}]))

    def status(name):
        return space.get(kinds.TEMPLATE, name)["status"]

    ada.run("submit --template nap --set seconds=1 --wait")
    client.sweeps.submit(client.template("nap"), {"seconds": [0, 1]})
    space.create(manifests.job("by-hand", suspend=True, labels={"gryvia.io/template": "nap"}))

    eventually(lambda: status("nap")["instantiatedJobs"] == 4)
    names = ("nap", "broken", "unreadable")
    valid = eventually(lambda: [status(name)["conditions"][0]["status"] for name in names])
    assert valid == ["True", "False", "False"]
    assert ada.rows("list templates")[1] == ["nap", "-", "-", "yes", "4", "seconds", "-"]
    assert "to 9" in ada.run("list templates nap").stdout
    assert "more than the most" in ada.run("submit --template nap --set seconds=10", exits=2).stderr
    assert "no parameter has that name" in ada.run("submit --template broken", exits=2).stderr
    assert 'Did you mean "nap"' in ada.run("submit --template napp", exits=1).stderr
    ada.run("delete job by-hand --yes")
    eventually(lambda: status("nap")["instantiatedJobs"] == 3)
