"""The hand-over against Kueue's real CRDs. The tests play its controller's part."""

import re

import pytest
import yaml

from gryvia.access import roles
from gryvia.schema import kinds, kueue, names
from gryvia.schema.kueue import KueueKinds
from tests.integration.cli.user import User
from tests.integration.cli.user import job as job_file
from tests.support.clusters import eventually, running_cluster
from tests.support.kubeflow import container, pytorch_job, replica
from tests.support.kueue import (
    KINDS,
    KUEUE_CRDS,
    REQUEST_CRD,
    SWITCHED_ON,
    StandIn,
    add_local_queue,
    answer_request,
    documents,
    grant_rights,
    install_crds,
)
from tests.support.manifests import gang, job, sh
from tests.support.people import Person
from tests.support.spaces import FOREVER, outcomes, wait_of

pytestmark = pytest.mark.skipif(not KUEUE_CRDS.exists(), reason="needs Kueue's CRDs")
TELLS_ATTEMPT = sh("echo $GRYVIA_ATTEMPT; exec sleep 600")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("home"), env=SWITCHED_ON) as up:
        grant_rights(up)
        yield up


def kueue_crds(*versions):
    """As a release would have them that serves only these."""
    crds = documents(*KUEUE_CRDS.glob("*.yaml"))
    for version in (version for crd in crds for version in crd["spec"]["versions"]):
        version |= {
            "served": version["name"] in versions,
            "storage": version["name"] == versions[0],
        }
    return crds


@pytest.fixture(scope="module")
def current_kueue(cluster):
    install_crds(cluster.api, [*kueue_crds(*kueue.VERSIONS), *documents(REQUEST_CRD)])


@pytest.fixture
def user(space, current_kueue):
    add_local_queue(space)
    return User(space.cluster, space.name)


def waits(space, words, name="train"):
    return space.until(name, "Queued", lambda status: words in status["message"])


def test_what_is_missing_is_told_until_a_kueue_with_only_v1beta1_admits_it(space):
    """It comes first, while the cluster has no Kueue."""
    old = KueueKinds.at("v1beta1")
    space.create(job(command=["true"], annotations={kueue.QUEUE_ANNOTATION: "q"}, priority=7))
    waits(space, "does not serve Kueue's API")
    install_crds(space.api, kueue_crds("v1beta1"))
    add_local_queue(space, "other", of=old)
    waits(space, 'no LocalQueue "q". Have it created, or name one of other.')

    add_local_queue(space, of=old)
    stand_in = StandIn(space, of=old)
    stand_in.admit()

    assert outcomes(space.until("train", "Succeeded")) == ["Succeeded"]
    named = stand_in.job["metadata"]["labels"][kueue.PRIORITY_CLASS_LABEL]
    assert space.api.get(old.priority_class, named)["value"] == 7


def test_a_gang_waits_for_the_cloud_runs_is_evicted_unseen_and_runs_again(space, user):
    space.create(job(command=TELLS_ATTEMPT, queueName="q", gpus=8, distributed=gang(2)))
    stand_in = StandIn(space)
    assert stand_in.job["spec"]["suspend"]
    stand_in.keep_waiting("4 more needed")
    assert wait_of(waits(space, "queue q: 4 more needed")) == "AwaitingKueue"
    eventually(lambda: "4 more needed" in user.json("queue")["items"][0]["message"])

    answer_request(space, stand_in.ask_cloud(), provisioned=False)
    waits(space, "pool exhausted")
    chain = r"Admitted by Kueue; 2 × A100-80G requested from the cloud \d+ s ago; pool exhausted"
    eventually(lambda: re.match(f"{chain} in us-central1-a", user.json("why train")["message"]))

    stand_in.admit()
    status = space.until("train", "Running", lambda status: status["replicasReady"] == 2)
    assert len(set(status["attempts"][0]["nodes"])) == 2
    space.create(job("own", command=FOREVER, priority=100))
    space.until("own", check=lambda status: wait_of(status) == "NoRoom")
    space.cancel("own")
    space.until("own", "Cancelled")

    space.cluster.stop(names.Service.AI_OPERATOR, kill=True)
    try:
        stand_in.evict("Preempted")
        eventually(lambda: not space.pods("train"))
        stand_in.admit()
        held = eventually(lambda: len(pods := space.pods("train")) == 2 and pods)
    finally:
        space.cluster.start(names.Service.AI_OPERATOR)

    assert all(pod["spec"]["schedulingGates"] for pod in held)
    status = space.until("train", "Running", lambda status: status["attempts"][1]["startedAt"])
    eventually(lambda: [space.log(pod) for pod in held] == ["2\n", "2\n"])
    assert (outcomes(status), status["retries"]) == (["Preempted", None], 0)


def test_an_evicted_job_is_queued_and_charged_and_leaves_nothing_when_cancelled(space, user):
    space.create(job(command=FOREVER, labels={kueue.QUEUE_LABEL: "q"}))
    stand_in = StandIn(space)
    stand_in.admit()
    space.until("train", "Running")

    stand_in.evict("Preempted by a better one")

    status = waits(space, "Waiting in Kueue's queue q: insufficient unused quota.")
    assert (outcomes(status), status["retries"]) == (["Preempted"], 0)
    assert status["attempts"][0]["message"] == "Evicted by Kueue: Preempted by a better one."
    space.until_metered("train")
    assert [record["gpuType"] for record in space.records("train")] == ["A100-80G"]
    assert space.get(kinds.BATCH_JOB, "train")["metadata"]["uid"] == stand_in.job["metadata"]["uid"]
    space.cancel("train")
    eventually(lambda: not space.find(kinds.BATCH_JOB, "train"))


def test_the_workers_of_a_pytorchjob_may_finish_before_its_master(space, user, tmp_path):
    pod = container(script=f"[ $RANK != 0 ] || until [ -e {tmp_path}/go ]; do sleep 0.2; done")
    manifest = pytorch_job(master=replica(pod), worker=replica(pod, replicas=2))
    manifest["metadata"]["labels"] = {kueue.QUEUE_LABEL: "q"}
    user.submit(yaml.safe_dump(manifest))
    StandIn(space).admit()
    eventually(lambda: space.get(kinds.BATCH_JOB, "train")["status"]["completedIndexes"] == "1,2")

    (tmp_path / "go").touch()

    assert outcomes(space.until("train", "Succeeded")) == ["Succeeded"]


def test_a_waiting_job_follows_edits_and_only_kueue_may_resume_it(space, user):
    def made():
        return space.get(kinds.BATCH_JOB, "train")

    def resumes(person):
        patch = '{"spec": {"suspend": false}}'
        words = ["patch", "job", "train", "-n", space.name, "-p", patch, "--dry-run=server"]
        return person.kubectl(*words)

    space.create(job(command=FOREVER, queueName="q"))
    first = eventually(made)["metadata"]["uid"]
    space.edit("train", priority=9)
    eventually(lambda: made()["metadata"]["labels"][kueue.PRIORITY_CLASS_LABEL].endswith("-9"))
    assert made()["metadata"]["uid"] == first
    space.edit("train", command=["true"])
    eventually(lambda: made()["spec"]["template"]["spec"]["containers"][0]["command"] == ["true"])

    ada, controller = Person(space.cluster, "ada"), Person(space.cluster, "kueue")
    both = [roles.person("User", each.name) for each in (ada, controller)]
    edits = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "patch"]}
    admits = {"apiGroups": [kueue.GROUP], "resources": ["workloads/status"], "verbs": ["patch"]}
    for name, rule, who in (("edits", edits, both), ("admits", admits, both[1:])):
        space.api.apply(kinds.CLUSTER_ROLE.manifest({"name": name}, rules=[rule]))
        space.api.apply(roles.binding(name, None, who))
    eventually(lambda: resumes(controller).returncode == 0)
    assert "change the GryviaAIJob instead" in resumes(ada).stderr

    space.edit("train", suspend=True)
    eventually(lambda: not space.find(kinds.BATCH_JOB, "train"))


def test_a_dry_run_agrees_with_what_then_happens(space, user):
    def told(text, exits):
        return " ".join(user.run("submit --dry-run -f -", text, exits=exits).output.split())

    serving = job_file("serve", queueName="q", type="inference")
    assert "It would be handed to Kueue." in told(job_file("train", queueName="q", gpus=64), 0)
    assert "it runs as a StatefulSet" in told(serving, 2)
    space.create(job("serve", queueName="q", type="inference"))
    assert "it runs as a StatefulSet" in space.until("serve", "Rejected")["message"]


def test_doctor_warns_of_a_default_queue(space, user):
    def verdicts():
        return [it["verdict"] for it in user.json("doctor")["findings"] if it["check"] == "kueue"]

    assert verdicts() == ["ok"]
    add_local_queue(space, kueue.DEFAULT_QUEUE)
    assert verdicts() == ["warning"]
    space.delete(KINDS.local_queue, kueue.DEFAULT_QUEUE)
