"""Whether the pools can be asked for nodes, and whether their nodes are as described."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from gryvia.client.doctor.crds import is_served
from gryvia.client.doctor.findings import Patient, Result, listed, ok, problem, warning
from gryvia.client.jobs import parse_all
from gryvia.scheduling.nodes import Node
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, NODE
from gryvia.schema.pools import Pool
from gryvia.schema.provisioning import PROVISIONING_REQUEST, Supply
from gryvia.schema.words import count

UNHEARD_AFTER = timedelta(minutes=2)
_VALUE = "the chart's autoscaling.pools"


def check(patient: Patient) -> Iterator[Result]:
    """It says nothing of an installation without pools."""
    if not (pools := patient.installation.pools):
        return
    is_well = True
    for finding in _faults(patient, pools):
        is_well = False
        yield finding
    if is_well:
        sizes = (f"{pool.name} (up to {count(pool.max_nodes, 'node')})" for pool in pools)
        yield ok(f"Jobs can ask for the nodes of {listed(sizes)}.")


def _faults(patient: Patient, pools: tuple[Pool, ...]) -> Iterator[Result]:
    link = patient.link
    asking = [pool.name for pool in pools if not pool.placeholders]
    if asking and not is_served(link.api, PROVISIONING_REQUEST):
        yield problem(
            f"The cluster has no ProvisioningRequest CRD, so {listed(asking)} cannot be asked.",
            f"Install it with your autoscaler, or set `placeholders: true` in {_VALUE}.",
        )
    long_ago = link.api.now() - UNHEARD_AFTER
    unheard = [
        job.name
        for job in parse_all(AIJob, link.api.items(AI_JOB, patient.namespace), link.notify)
        if (asked := job.status.provisioning) and asked.state is Supply.REQUESTED
        if asked.requested_at < long_ago
    ]
    if unheard:
        yield problem(
            f"No autoscaler has taken up the ProvisioningRequests of {listed(unheard)}.",
            "Run Cluster Autoscaler with --enable-provisioning-requests, and check the pool's"
            " provisioningClassName.",
        )
    nodes = [Node.parse(raw) for raw in link.api.items(NODE)]
    for pool in pools:
        yield from misdescribed(pool, nodes)


def misdescribed(pool: Pool, nodes: Iterable[Node]) -> Iterator[Result]:
    """A job that fits the description and not the nodes would ask for them again and again."""
    sample = Node.parse(pool.sample_node())
    for node in (it for it in nodes if it.ready and not it.cordoned and pool.has(it.labels)):
        less = sorted((sample.allocatable - node.allocatable).keys() - {"pods"})
        labels = [key for key, value in pool.labels.items() if node.labels.get(key) != value]
        taints = [
            taint.key
            for taint in set(node.taints) - set(sample.taints)
            if taint.effect != "PreferNoSchedule"
        ]
        differences = [
            *([f"less {listed(less)}"] if less else []),
            *(f"no label {key}={pool.labels[key]}" for key in labels),
            *(f"the taint {key}" for key in sorted(taints)),
        ]
        if differences:
            yield warning(
                f"The node {node.name} is not as the pool {pool.name} describes it: it has"
                f" {', '.join(differences)}.",
                f"Unless it is still starting, correct that pool's `node` in {_VALUE}.",
            )
            return
