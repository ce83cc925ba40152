"""Through preemptions, faults and killed services, the bill is the time that processes really ran.

The witnesses are the pods' own processes. Each writes the time to a file, from its first command
until it dies, and nothing in those files has passed through Kubernetes or Gryvia.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

import pytest

from gryvia.client import Client
from gryvia.schema import kinds
from gryvia.schema.names import Service
from tests.support.clusters import eventually, running_cluster
from tests.support.manifests import gang, guard, job, quota, sh
from tests.support.spaces import fresh_space

pytestmark = pytest.mark.slow

HEARTBEAT_SECONDS = 2
LEAST_SECONDS = 4
"""Each pod runs this long, so that no tolerance can hide one."""
RESOLUTION_SECONDS = 1.5
"""Kubernetes cuts both ends to whole seconds, and a busy node takes a moment to notice each."""

WITNESS = """
import os, sys, time
with open(sys.argv[1], "a", buffering=1) as diary:
    while not os.path.lexists(sys.argv[1] + ".exit"):
        print(time.time(), file=diary)
        time.sleep(0.05)
sys.exit(int(os.readlink(sys.argv[1] + ".exit")))
"""
TRAINER = """
import os, time
from gryvia.checkpoint import Checkpoints
time.sleep(1)
checkpoints = Checkpoints()
for step in checkpoints.steps(24):
    time.sleep(0.25)
    if checkpoints.should_save(step):
        with checkpoints.saving() as folder:
            (folder / "state").touch()
    if step == 15 and not checkpoints.resumed:
        time.sleep(1)
        os._exit(1)
"""


@dataclass(frozen=True)
class Life:
    job: str
    attempt: int
    gpus: int
    node: str
    seconds: float


class Witnesses:
    def __init__(self, space, folder):
        self.space, self.folder = space, folder
        (folder / "witness.py").write_text(WITNESS)

    def submit(self, name, gpus, nodes=1, **spec):
        diary = f"{self.folder}/{name}_${{GRYVIA_ATTEMPT}}_{gpus}_${{NODE}}_$(date +%N).log"
        script = f"d={diary}; date +%s.%N >$d; exec {sys.executable} -S {self.folder}/witness.py $d"
        node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
        spec |= {"distributed": gang(nodes)} if nodes > 1 else {}
        self.space.create(job(name, gpus=gpus, command=sh(script), env=[node], **spec))

    def until_running(self, name, attempt, pods):
        def diaries():
            found = sorted(self.folder.glob(f"{name}_{attempt}_*.log"))
            assert len(found) == pods, self.space.status(name).get("message")
            return all(life_of(it).seconds > LEAST_SECONDS for it in found) and found

        return eventually(diaries, 90)

    def lives(self):
        return [life_of(diary) for diary in self.folder.glob("*.log")]


def life_of(diary):
    name, attempt, gpus, node, _ = diary.stem.split("_")
    times = [float(line) for line in diary.read_text().split("\n")[:-1]]
    return Life(name, int(attempt), int(gpus), node, times[-1] - times[0])


def end(*diaries, code=0):
    for diary in diaries:
        diary.with_suffix(".log.exit").symlink_to(str(code))


def discrepancies(records, lives, lost):
    """By attempt, the GPU-seconds that are charged too many, where that is more than rounding."""
    excess, allowed = defaultdict(float), defaultdict(float)
    for record in records:
        excess[record["job"], record["attempt"]] += record["gpuHours"] * 3600
    for life in lives:
        # Of a node that dies, the cluster knows only the last heartbeat.
        unseen = HEARTBEAT_SECONDS if (life.job, life.attempt, life.node) == lost else 0
        excess[life.job, life.attempt] -= life.gpus * (life.seconds - unseen / 2)
        allowed[life.job, life.attempt] += life.gpus * (RESOLUTION_SECONDS + unseen / 2)
    return {key: seconds for key, seconds in excess.items() if abs(seconds) > allowed[key]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {
        "GRYVIA_LOCAL_HEARTBEAT_SECONDS": str(HEARTBEAT_SECONDS),
        "GRYVIA_NODE_LOSS_SECONDS": "12",
        "GRYVIA_METER_SECONDS": "2",
    }
    with running_cluster(tmp_path_factory.mktemp("home"), nodes=["3x8:H100"], env=env) as up:
        yield up


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as space:
        yield space


def test_a_trainer_that_crashes_is_billed_for_what_it_lost(space):
    space.create(guard("all", {}, everySteps=8))
    command = [sys.executable, "-c", TRAINER]
    space.create(job(gpus=1, storage="standard", retryLimit=1, command=command))
    space.until("train", "Succeeded", timeout=120)
    eventually(lambda: space.records("train")[0]["steps"]["finished"] == 24)
    space.delete(kinds.AI_JOB, "train")
    space.until_gone("train")

    with Client(kubeconfig=space.cluster.layout.kubeconfig) as client:
        total = client.cost(space.name).total
    seconds = {work: part.gpu_hours * 3600 for work, part in total.work.items()}
    assert seconds.keys() == {"startUp", "useful", "faults"}
    # What it slept is the least that each can be, less a second where Kubernetes rounds down.
    assert seconds["startUp"] >= 2 * 1
    assert seconds["useful"] >= 24 * 0.25 - 1
    assert seconds["faults"] >= 7 * 0.25 + 1 - 1


def test_the_records_add_up_to_what_the_processes_saw(space, tmp_path):
    cluster, pods = space.cluster, Witnesses(space, tmp_path)
    space.create(quota("team", [space.name], maxGPUs=17))

    def crash(*parts):
        for part in parts:
            cluster.stop(part, kill=True)
        for part in parts:
            cluster.start(part)

    pods.submit("train", 8, nodes=2, retryLimit=1)
    pods.submit("brief", 1, priority=9)
    pods.until_running("train", 1, pods=2)
    brief = pods.until_running("brief", 1, pods=1)

    # A preemption, and a job that ends and is deleted, all while the cost-meter is dead.
    cluster.stop(Service.COST_METER, kill=True)
    pods.submit("urgent", 4, priority=5)
    end(*brief)
    space.until("brief", "Succeeded")
    space.delete(kinds.AI_JOB, "brief")
    space.until_gone("brief")
    urgent = pods.until_running("urgent", 1, pods=1)
    cluster.start(Service.COST_METER)

    # An end that the ai-operator does not see, and a crash of the bus.
    cluster.stop(Service.AI_OPERATOR, kill=True)
    end(*urgent)
    crash("nats", Service.QUOTA_OPERATOR)
    cluster.start(Service.AI_OPERATOR)

    # A rank crashes, and then a node.
    end(pods.until_running("train", 2, pods=2)[0], code=1)
    crash(Service.COST_METER, Service.PRIORITY_CONTROLLER)
    node = life_of(pods.until_running("train", 3, pods=2)[0]).node
    cluster.stop(node, kill=True)
    end(*pods.until_running("train", 4, pods=2))
    cluster.start(node)
    assert space.until_metered("train", attempts=4)["phase"] == "Succeeded"
    space.until_metered("urgent")

    records = [*space.records("train"), *space.records("urgent"), *space.records("brief")]
    lives, lost = pods.lives(), ("train", 3, node)
    with Client(kubeconfig=cluster.layout.kubeconfig) as client:
        billed = float(client.cost("team").total.gpu_hours) * 3600
    seen = sum(life.gpus * life.seconds for life in lives)
    print(f"{len(lives)} pods saw {seen:.1f} GPU-seconds, and {billed:.1f} were billed.")
    outcomes = ["Preempted", "Failed", "Lost", "Succeeded", "Succeeded", "Succeeded"]
    assert [record["outcome"] for record in records] == outcomes
    assert [record["outcome"] for record in records if record["estimated"]] == ["Lost"]
    assert discrepancies(records, lives, lost) == {}
    assert billed == pytest.approx(sum(record["gpuHours"] for record in records) * 3600)

    # The check can fail: any record that is missing, doubled or a few seconds off is found.
    for record in records:
        others = [other for other in records if other is not record]
        late = record | {"gpuHours": record["gpuHours"] + record["gpus"] * 5 / 3600}
        for wrong in (others, [*records, record], [*others, late]):
            assert list(discrepancies(wrong, lives, lost)) == [(record["job"], record["attempt"])]
