"""Builders of jobs, nodes and pods for tests of pure logic."""

from datetime import UTC, datetime, timedelta

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.nodes import Node, Taint
from gryvia.schema.attempt import Attempt
from gryvia.schema.job import AIJob
from gryvia.schema.names import FINALIZER, GPU_RESOURCE
from gryvia.schema.pod import Pod
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.requests import Amounts, amounts
from gryvia.schema.summary import JobSummary
from tests.support import manifests

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return EPOCH + timedelta(seconds=seconds)


def stored_job(name="train", *, namespace="lab", created=0, **spec):
    raw = manifests.job(name, **spec)
    raw["metadata"] |= {
        "namespace": namespace,
        "uid": f"uid-{name}",
        "creationTimestamp": at(created),
        "finalizers": [FINALIZER],
    }
    return AIJob.model_validate(raw)


def waiting(name="train", **spec):
    return JobSummary.of(stored_job(name, **spec))


def placed(job, nodes, since=0, **fields):
    attempt = Attempt(
        number=1,
        team="team",
        nodes=list(nodes),
        gpus=job.demand.gpus,
        scheduled_at=at(since),
        **fields,
    )
    return job.model_copy(update={"attempts": [attempt]})


def running(name, on, *, since=0, **spec):
    return placed(waiting(name, **spec), on.split(), since)


def node(name, gpus=8, gpu_type="A100-80G", *, cpu=64, labels=None, taints=(), **state):
    allocatable = amounts({GPU_RESOURCE: gpus, "cpu": cpu, "memory": "512Gi", "pods": 110})
    return Node(
        name,
        labels or {},
        allocatable,
        gpu_type if gpus else None,
        tuple(Taint(*taint) for taint in taints),
        **state,
    )


def teams(namespaces=("lab",), **limits):
    return Teams([Quota.model_validate(manifests.quota("team", namespaces, **limits))])


def cluster(*nodes, **facts):
    return Cluster(nodes, **facts)


def pod(name, on, gpus=1, *, namespace="lab", created=0, **fields):
    requests = Amounts({GPU_RESOURCE: gpus, "pods": 1})
    return Pod(namespace, name, f"uid-{name}", at(created), on, requests, **fields)


def gpus_held(books, namespace="lab"):
    alone = Teams()
    return books.usage().gpus_of(alone.of(namespace), alone)


def ledger(*occupants):
    books = Ledger()
    track = {Pod: books.track_pod, Node: books.track_node, JobSummary: books.track_job}
    for occupant in occupants:
        track[type(occupant)](occupant)
    return books
