"""Which jobs go to Kueue, and the Job that it is given."""

import pytest

from gryvia.ai_operator.kueue import gpu_labels, objects
from gryvia.formats import read_mapping
from gryvia.schema import gpu_types, hand_over, kinds, kueue, names
from gryvia.schema.attempt import Attempt
from gryvia.schema.pod_fields import REQUIRED
from gryvia.schema.pod_sets import pod_sets
from tests.support.kubeflow import container, replica, role
from tests.support.lives import SETTINGS
from tests.support.manifests import gang
from tests.support.world import at, node, stored_job, teams

LABEL, CLASS = {kueue.QUEUE_LABEL: "label"}, {kueue.PRIORITY_CLASS_LABEL: "high"}
ANNOTATION = {kueue.QUEUE_ANNOTATION: "annotation"}
GKE = "cloud.google.com/gke-accelerator"


def pytorch(worker=None):
    replicas = {"Master": replica(), "Worker": replica(worker or container(), replicas=2)}
    metadata = {"name": "torch", "labels": LABEL}
    manifest = kinds.PYTORCH_JOB.manifest(metadata, spec={"pytorchReplicaSpecs": replicas})
    return read_mapping(manifest).jobs[0]


def attempt(job, number):
    return Attempt(number=number, team="t", nodes=[""] * job.spec.pods, gpus=1, scheduled_at=at(0))


def made_for(job, **fields):
    return objects.HandOverBlueprint.of(job, None, SETTINGS, queue="q", **fields).objects()


@pytest.mark.parametrize(
    ("fields", "queue"),
    [
        ({"queueName": "field", "annotations": ANNOTATION, "labels": LABEL}, "field"),
        ({"annotations": ANNOTATION, "labels": LABEL}, "annotation"),
        ({"labels": LABEL}, "label"),
        ({"roles": [role("a", metadata={"labels": LABEL})]}, "label"),
        ({"labels": {kueue.QUEUE_LABEL: ""}}, None),
    ],
)
def test_the_ways_to_name_a_queue(fields, queue):
    job = stored_job(**fields)
    assert hand_over.queue_of(job) == queue
    assert hand_over.claimed(job, enabled=True).placed_by == (queue and "Kueue")
    assert hand_over.claimed(job, enabled=False).placed_by is None


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"type": "inference"}, "StatefulSet"),
        ({"gpuShare": {"cores": 50}}, "gpuShare"),
        ({"topology": {"required": "rack"}}, "spec.topology"),
        ({"distributed": gang(2, elastic={"minNodes": 1})}, "distributed.elastic"),
        ({"roles": [role("a"), role("b")], "gpus": 2}, "each role would be admitted by itself"),
    ],
)
def test_what_cannot_be_handed_over(spec, words):
    assert words in hand_over.refusal(stored_job(queueName="q", **spec), enabled=True)
    assert hand_over.refusal(stored_job(**spec), enabled=True) is None


def test_a_job_for_a_colony_takes_its_queue_there():
    job = stored_job(queueName="q", colony="east")
    assert hand_over.claimed(job, enabled=True).status.kueue is None
    assert hand_over.refusal(job, enabled=False) is None


def test_a_pytorchjob_is_refused_only_if_its_pods_differ():
    assert hand_over.refusal(pytorch(), enabled=True) is None
    refusal = hand_over.refusal(pytorch(container(gpus=2)), enabled=True)
    assert "the pods of master and worker differ" in refusal


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({}, "gryvia-priority-0"),
        ({"labels": CLASS}, "high"),
        ({"labels": CLASS, "priority": 7}, "gryvia-priority-7"),
    ],
)
def test_the_priority_class(fields, name):
    assert objects.priority_class(stored_job(**fields)) == name


def test_the_job_is_suspended_and_its_pods_can_run_as_no_attempt():
    asked = {"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "600"}
    job = stored_job(
        labels=LABEL | CLASS, annotations=asked | {"a": "b"}, storage="standard", network="rdma"
    )

    (claim, _), (_, made) = made_for(job)

    template = made["spec"]["template"]
    pod = template["spec"]
    (variable,) = (it for it in pod["containers"][0]["env"] if it["name"] == "GRYVIA_ATTEMPT")
    assert (claim, made["spec"]["suspend"]) == (kinds.VOLUME_CLAIM, True)
    assert made["metadata"]["annotations"] == asked
    assert not template["metadata"]["labels"].keys() & {*kueue.LABELS}
    assert (pod["schedulingGates"], "affinity" in pod) == ([{"name": names.PLACEMENT_GATE}], False)
    assert names.ATTEMPT_LABEL in variable["valueFrom"]["fieldRef"]["fieldPath"]
    assert pod["nodeSelector"] == {names.RDMA_LABEL: "true"}


def test_the_pods_of_one_job_become_a_master_and_its_workers():
    job = pytorch()
    ((_, made),) = made_for(job)

    def becomes(rank):
        patch = objects.stamp(job, attempt(job, 4), pod_sets(job), rank)
        labels = made["spec"]["template"]["metadata"]["labels"] | patch["metadata"]["labels"]
        kind = "training.kubeflow.org/replica-type"
        return [labels[key] for key in (names.ATTEMPT_LABEL, kind, names.JOB_INDEX_KEY)]

    assert (made["metadata"]["name"], made["spec"]["completions"]) == ("torch", 3)
    assert [*map(becomes, range(3))] == [
        ["4", "master", "0"],
        ["4", "worker", "0"],
        ["4", "worker", "1"],
    ]


def test_a_pod_gets_what_is_left_of_the_timeout():
    job = stored_job(timeout="100s")
    job.status.run_seconds = 60
    ((_, made),) = made_for(job)
    (lifetime,) = made["metadata"]["annotations"].values()
    assert "activeDeadlineSeconds" not in made["spec"]
    assert int(lifetime) > 100
    patch = objects.stamp(job, attempt(job, 2), pod_sets(job), 0)
    assert patch["spec"] == {"activeDeadlineSeconds": 40 + 30}


def test_only_what_a_job_cannot_follow_replaces_it():
    def digest(queue="q", limits=None, **spec):
        return objects.digest(stored_job(**spec), queue, None, teams(**limits or {}).of("lab"))

    assert digest() == digest(priority=5) == digest(limits={"maxGPUs": 3})
    others = [digest(gpus=2), digest("other"), digest(limits={"allowedGPUTypes": ["T4"]})]
    assert len({digest(), *others}) == 4


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        pytest.param("A100", {GKE: ["nvidia-a100-80gb"]}, id="a flavor, even without nodes"),
        pytest.param("T4", {gpu_types.PRODUCT_LABEL: ["Tesla-T4"]}, id="else the nodes' label"),
        pytest.param("B200", {}, id="nothing names it"),
    ],
)
def test_the_labels_that_keep_pods_to_a_type(wanted, expected):
    flavors = [{GKE: "nvidia-a100-80gb", "pool": "a"}, {GKE: "nvidia-l4"}, {}]
    nodes = [node("n", 1, "T4", labels={gpu_types.PRODUCT_LABEL: "Tesla-T4", "zone": "z"})]
    found = gpu_labels.requirements(lambda it: gpu_types.matches(wanted, it), flavors, nodes)
    assert {each["key"]: each["values"] for each in found} == expected


def test_they_narrow_each_of_the_jobs_own_terms():
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    terms = {"nodeSelectorTerms": [{"matchExpressions": [zone]} for zone in zones]}
    typed = {"key": GKE, "operator": "In", "values": ["nvidia-l4"]}

    ((_, made),) = made_for(
        stored_job(affinity={"nodeAffinity": {REQUIRED: terms}}), gpu_labels=[typed]
    )

    required = made["spec"]["template"]["spec"]["affinity"]["nodeAffinity"][REQUIRED]
    assert required["nodeSelectorTerms"] == [{"matchExpressions": [it, typed]} for it in zones]
