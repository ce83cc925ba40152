"""PyTorchJobs, as the jobs that they become."""

from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
import yaml

from gryvia.formats import JobFileError, job_from_mapping, load_jobs, read_jobs, read_mapping
from gryvia.formats.pytorchjob_fields import PyTorchJob
from gryvia.schema.crds import inlined_schema
from gryvia.schema.hand_over import queue_of
from gryvia.schema.pod_sets import Demand, pod_sets
from gryvia.schema.pod_template import PodSpec
from tests.support.kubeflow import DATA, container, pytorch_job, replica
from tests.support.manifests import apart

PUBLIC = sorted((DATA / "manifests/pytorchjob").rglob("*.yaml"))
REFUSED = {
    "karmada-io_karmada__desired-pytorchjob.yaml": "Master.replicas: must be 1",
    "karmada-io_karmada__observed-pytorchjob.yaml": "Master.replicas: must be 1",
    "appwrapper-wrapped.yaml": "AppWrapper",
    "kubedl-other-api-group.yaml": "training.kubedl.io",
}
HAMI = {"nvidia.com/vgpu": "1", "nvidia.com/gpucores": "20", "nvidia.com/gpumem": "1024"}
FEWER_THAN_LIMIT = {"requests": {"nvidia.com/gpu": 1}, "limits": {"nvidia.com/gpu": 2}}
BOTH = {"master": replica(), "worker": replica(replicas=2)}


def read(**spec):
    return read_jobs(yaml.safe_dump(pytorch_job(**spec), sort_keys=False).encode(), "job.yaml")


def converted(**spec):
    result = read(**spec)
    assert not result.notices
    return result.jobs[0]


@pytest.mark.parametrize("path", PUBLIC, ids=lambda path: path.name)
def test_a_public_file_keeps_its_pods_or_is_refused_as_kubeflow_would(path):
    if reason := REFUSED.get(path.name):
        with pytest.raises(JobFileError, match=reason):
            load_jobs(path)
        return
    *_, source = yaml.safe_load_all(path.read_text())

    (job,) = load_jobs(path).jobs

    replicas = source["spec"]["pytorchReplicaSpecs"].values()
    for pod_set, written in zip(pod_sets(job), replicas, strict=True):
        pod, original = pod_set.template["spec"], written["template"]["spec"]
        assert pod_set.count == written["replicas"]
        assert original.keys() <= pod.keys()
        for field in ("image", "command", "args", "env", "volumeMounts"):
            assert pod["containers"][0].get(field) == original["containers"][0].get(field)


def test_every_field_of_kubeflows_crd_is_known():
    if not (path := DATA / "crds/kubeflow.org_pytorchjobs.yaml").exists():
        pytest.skip("Kubeflow's CRD is not beside the checkout")
    (version,) = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]["versions"]

    def unknown(theirs, ours):
        if "items" in theirs:
            yield from unknown(theirs["items"], ours.get("items", {}))
        elif "properties" in ours:
            for name, each in theirs.get("properties", {}).items():
                known = ours["properties"].get(name)
                yield from unknown(each, known) if known is not None else [name]
            if replicas := theirs.get("additionalProperties"):
                yield from unknown(replicas, ours["properties"]["Worker"])

    theirs = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    with_a_message = {"claims", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys"}
    with_a_message |= {*PodSpec.refused, "name", "namespace", "finalizers"}
    assert set(unknown(theirs, inlined_schema(PyTorchJob)["properties"]["spec"])) <= with_a_message


@pytest.mark.parametrize(
    ("spec", "rule"),
    [
        (BOTH, "rank0"),
        ({"worker": replica(replicas=2)}, "all"),
        ({"worker": replica(replicas=2), "elasticPolicy": {}}, "any"),
        (BOTH | {"elasticPolicy": {}}, "rank0"),
    ],
)
def test_the_success_rule_is_kubeflows(spec, rule):
    assert converted(**spec).spec.succeeds_when == rule


def test_workers_without_replicas_leave_the_master_alone():
    assert converted(master=replica(), worker=replica(replicas=0)) == converted(master=replica())


def test_a_field_that_is_empty_text_is_not_set():
    trainer = container(workingDir="", imagePullPolicy="", args=[""])
    blank = replica(trainer, priorityClassName="", schedulerName="") | {"restartPolicy": ""}

    job = converted(worker=blank, nprocPerNode="", runPolicy={"cleanPodPolicy": ""})

    assert job == converted(worker=replica(container(args=[""])))


def test_no_pod_has_a_label_that_would_make_kueue_hold_it():
    labels = {"kueue.x-k8s.io/queue-name": "q", "project": "p"}
    manifest = pytorch_job(worker=replica(metadata={"labels": labels}))
    manifest["metadata"]["labels"] = labels

    result = read_mapping(manifest)

    (job,) = result.jobs
    on_pods = pod_sets(job)[0].template["metadata"]["labels"]
    assert on_pods.keys() & labels.keys() == {"project"}
    assert queue_of(job) == "q"
    assert [notice.field.partition(".labels.")[0] for notice in result.notices] == [
        "metadata",
        "spec.pytorchReplicaSpecs.Worker.template.metadata",
    ]


def test_both_layouts_give_one_job():
    policies = {
        "backoffLimit": 4,
        "activeDeadlineSeconds": 90_000,
        "cleanPodPolicy": "All",
        "ttlSecondsAfterFinished": 0,
    }

    spec = converted(**BOTH, runPolicy=policies).spec

    assert spec == converted(**BOTH, **policies).spec
    assert (spec.retry_limit, spec.timeout_seconds) == (4, 90_000)
    assert (spec.clean_pod_policy, spec.ttl_seconds_after_finished) == ("All", 0)


@pytest.mark.parametrize(("policy", "limit"), [(None, 1000), ("ExitCode", 1000), ("Never", 0)])
def test_without_a_backoff_limit_failures_are_retried_on_and_on(policy, limit):
    assert converted(worker=replica(policy=policy)).spec.retry_limit == limit


def test_the_trainer_comes_first_and_its_sidecars_and_init_containers_stay():
    containers = container("proxy", gpus=0), container()
    job = converted(master=replica(*containers, initContainers=[container("fetch", gpus=0)]))

    pod = pod_sets(job)[0].template["spec"]
    assert [each["name"] for each in pod["containers"]] == ["pytorch", "proxy"]
    assert pod["containers"][0]["ports"] == [{"name": "pytorchjob-port", "containerPort": 23456}]
    assert pod["initContainers"][0]["name"] == "fetch"


@pytest.mark.parametrize(
    ("limits", "charged"),
    [
        ({"nvidia.com/gpu": 2}, 4),
        ({"nvidia.com/vgpu": 1}, 2),
        ({"nvidia.com/gpu.shared": 1}, 2),
        ({"amd.com/gpu": 1}, 2),
        ({"nvidia.com/a100": 2}, 4),
        ({"nvidia.com/NVIDIA_RTX_A6000": 1}, 2),
        ({"nvidia.com/ib0": 1, "nvidia.com/hostdev": 1, "rdma/gpudirect": 1}, 0),
        (HAMI, 0.4),
        ({"nvidia.com/mig-3g.40gb": 1}, 0.856),
    ],
    ids=str,
)
def test_a_gpu_counts_under_any_name(limits, charged):
    job = converted(worker=replica(container(gpus=limits), replicas=2))

    assert Demand.of(job).gpus == charged
    assert charged <= job.spec.gpus < charged + 1


def test_the_scheduler_and_the_priority_class_reach_the_pods():
    result = read(
        master=replica(schedulerName="hami-scheduler", priorityClassName="high"),
        worker=replica(),
        runPolicy={"schedulingPolicy": {"priorityClass": "usual", "minAvailable": 2}},
    )

    master, worker = (each.template["spec"] for each in pod_sets(result.jobs[0]))
    assert (master["schedulerName"], master["priorityClassName"]) == ("hami-scheduler", "high")
    assert worker["priorityClassName"] == "usual"
    assert [notice.field.rpartition(".")[2] for notice in result.notices] == ["schedulerName"]


def test_an_elastic_job_has_the_pods_that_its_rendezvous_waits_for():
    result = read(worker=replica(), elasticPolicy={"minReplicas": 3, "maxReplicas": 8})

    assert (result.jobs[0].spec.pods, result.jobs[0].spec.gpus) == (3, 3)
    assert "raised to 3" in str(result.notices[0])


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"worker": replica(policy="Always")}, "Worker.restartPolicy"),
        ({"worker": replica(nodeName="n1")}, "spec.nodeName"),
        ({"worker": replica(container(gpus={"nvidia.com/gpu": None}))}, "limits.nvidia.com/gpu"),
        ({"worker": replica(container(gpus={"google.com/tpu": 4}))}, "limits.google.com/tpu"),
        ({"worker": replica(container(gpus={"memory": "512m"}))}, "limits.memory"),
        ({"worker": replica(container("a"), container(image="${IMAGE}"))}, "containers[1].image"),
        ({"worker": replica(terminationGracePeriodSeconds=600)}, "terminationGracePeriodSeconds"),
        ({"worker": replica(restartPolicy="Never")}, "template.spec.restartPolicy"),
        ({"worker": replica(topologySpreadConstraints=[{}])}, "topologySpreadConstraints"),
        ({"worker": replica(metadata={"labels": {"gryvia.io/job-uid": "x"}})}, "job-uid"),
        ({"master": replica(container(env=[{"name": "RANK", "value": "7"}]))}, "env[0]"),
        ({"worker": replica(), "elasticPolicy": {"metrics": [{}]}}, "elasticPolicy.metrics"),
        ({"worker": replica(), "runPolicy": {"backoffLimit": 5000}}, "runPolicy.backoffLimit"),
        ({"worker": replica(policy="Never"), "backoffLimit": 1}, "spec.backoffLimit"),
        ({"worker": replica(), "runPolicy": {"managedBy": "other"}}, "managedBy"),
        ({"worker": replica(), "runPolicy": {"schedulingPolicy": {"queue": "q"}}}, "queue"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_gets_a_notice_at_its_line(spec, field):
    (notice,) = read(**spec).notices

    assert notice.field.endswith(field)
    assert notice.line > 5


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({}, "add a Master, a Worker"),
        ({"master": replica(replicas=2)}, "Master.replicas: must be 1"),
        ({"worker": replica(replicas=0)}, "has no replicas"),
        ({"master": replica(replicas=0), "worker": replica()}, "Master.replicas: must be 1"),
        ({"worker": replica(replicas="$NODES")}, r"replicas: \$NODES was not filled in.*envsubst"),
        ({"worker": replica(container(gpus="${N}"))}, r"gpu: \$\{N\} was not filled in"),
        ({"worker": replica(container(gpus=0.5))}, "must be a whole number"),
        ({"worker": replica(container(resources=FEWER_THAN_LIMIT))}, "must equal its limit of 2"),
        ({"worker": replica(container(gpus={"tencent.com/vcuda-core": 50}))}, "would count"),
        ({"worker": replica(container(), container())}, '2 of them are named "pytorch"'),
        ({"worker": replica(volumes=[{"name": "v"}] * 2)}, 'volumes: 2 of them are named "v"'),
        ({"worker": replica(nodeSelector={"pool": "a b"})}, "Worker.template.spec.nodeSelector"),
        ({"worker": replica(replicas="2")}, "write 2 without quotes"),
        ({"worker": replica(container("main"))}, 'none is named "pytorch"'),
        ({"worker": replica({"name": "pytorch"})}, r"containers\[0\].image: missing"),
        ({"worker": replica(container(comand=[]))}, 'Did you mean "command"'),
        ({"worker": replica(container(gpus={"acme.io/gpu": 1}))}, "would count acme.io/gpu"),
        ({"worker": replica(resourceClaims=[])}, "cannot count"),
        ({"master": replica(), "elasticPolicy": {}}, "needs a Worker"),
        ({"worker": replica(), "nprocPerNode": "many"}, "auto, cpu, gpu or a number"),
        ({"worker": replica(), "backoffLimit": 1, "runPolicy": {"backoffLimit": 2}}, "another"),
        (
            {"worker": replica(), "elasticPolicy": {"minReplicas": 2, "maxReplicas": 1}},
            "spec.elasticPolicy.minReplicas: this is more than maxReplicas",
        ),
        (
            {
                "worker": replica(
                    container("proxy"), container(volumeMounts=[{"name": "v", "mountPath": "/v"}])
                )
            },
            r"Worker.template.spec.containers\[1\].volumeMounts: no volume",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field_in_the_files_own_terms(spec, words):
    with pytest.raises(JobFileError, match=words):
        read(**spec)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("odd", [None, -1, 2**70, "", "x", [], [[]], {}, {"a": 1}], ids=str)
def test_any_value_anywhere_gives_a_job_or_problems(odd):
    trainer = container(env=[{"name": "RANK"}], ports=[{"containerPort": 1}])
    pod = {"nodeName": "n", "nodeSelector": {"a": "b"}, "affinity": apart()}
    sound = pytorch_job(
        worker=replica(trainer, metadata={"labels": {"a": "b"}}, policy="Never", **pod),
        elasticPolicy={"minReplicas": 1, "nProcPerNode": 1},
        runPolicy={"activeDeadlineSeconds": 1, "backoffLimit": 1, "schedulingPolicy": {}},
    )
    outcomes = set()
    for *parents, key in list(places(sound))[1:]:
        manifest = deepcopy(sound)
        reduce(getitem, parents, manifest)[key] = odd
        try:
            outcomes.add(Demand.of(job_from_mapping(manifest)).gpus >= 0)
        except JobFileError:
            outcomes.add(False)

    assert False in outcomes
