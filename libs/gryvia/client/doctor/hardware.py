"""Whether GPUs have a type and a price, and volumes a default class."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from gryvia.client.doctor.findings import Patient, Result, listed, ok, problem, unchecked, warning
from gryvia.client.jobs import parse_all
from gryvia.scheduling.nodes import Node
from gryvia.schema import kinds, names
from gryvia.schema.cost import GpuSku, price_of
from gryvia.schema.gpus import cards_behind
from gryvia.schema.words import count

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def check_nodes(patient: Patient) -> Iterator[Result]:
    every = _nodes(patient)
    nodes = [node for node in every if node.gpus]
    in_maintenance = list(_maintenance(every))
    yield from in_maintenance
    untyped = [node.name for node in nodes if not node.gpu_type]
    closed = [node.name for node in nodes if node.cordoned or not node.ready]
    pools = [pool.name for pool in patient.installation.pools if pool.has_gpus]
    if pools and not nodes:
        yield ok(f"No node has GPUs now. Jobs get them from the pools {listed(pools)}.")
    elif not nodes:
        yield warning(
            f"No node offers {names.GPU_RESOURCE}, so only jobs without GPUs can run.",
            "Add GPU nodes, and install NVIDIA's device plugin on them.",
        )
    if untyped:
        yield problem(
            f"The GPUs of {listed(untyped)} have no type, so no job can ask for them by type.",
            f"For each, run: kubectl label node {untyped[0]} {names.GPU_TYPE_LABEL}=TYPE",
        )
    if closed:
        yield warning(
            f"No job is placed on nodes that are cordoned or not ready: {listed(closed)}.",
            f"See why with: kubectl describe node {closed[0]}",
        )
    if nodes and not (untyped or closed or in_maintenance):
        gpus = count(sum(cards_behind(node.allocatable, node.gpu_type) for node in nodes), "GPU")
        yield ok(f"{count(len(nodes), 'node')} with {gpus}: all have a type, and take jobs.")


def _maintenance(nodes: Sequence[Node]) -> Iterator[Result]:
    annotation, now = names.MAINTENANCE_ANNOTATION, datetime.now(UTC)
    times = {node.name: node.maintenance_at for node in nodes if node.maintenance is not None}
    if unreadable := [name for name, time in times.items() if not time]:
        yield problem(
            f"No job is placed on {listed(unreadable)}: {annotation} is not a time with its zone.",
            f"For each, run: kubectl annotate --overwrite node {unreadable[0]}"
            f" {annotation}=YYYY-MM-DDTHH:MMZ",
        )
    if begun := [name for name, time in times.items() if time and time <= now]:
        yield warning(
            f"No job is placed on nodes whose maintenance time has come: {listed(begun)}.",
            f"When each is back, run: kubectl annotate node {begun[0]} {annotation}-",
        )


def check_prices(patient: Patient) -> Iterator[Result]:
    link = patient.link
    nodes = _nodes(patient) + [Node.parse(it.sample_node()) for it in patient.installation.pools]
    types = sorted({node.gpu_type for node in nodes if node.gpus and node.gpu_type})
    skus = parse_all(GpuSku, link.api.items(kinds.GPU_SKU), link.notify)
    if unpriced := [gpu_type for gpu_type in types if not price_of(gpu_type, skus)]:
        yield problem(
            f"There is no price for {listed(unpriced)}, so those hours are recorded as unpriced.",
            f"For each, create or enable a {kinds.GPU_SKU.name} with a spec like"
            f" {{gpuType: {unpriced[0]}, hourlyRate: RATE}}.",
        )
    elif types:
        yield ok(f"Every GPU type has a price: {listed(types)}.")
    else:
        yield unchecked("No node has a GPU type whose price could be looked for.")


def check_storage(patient: Patient) -> Iterator[Result]:
    classes = {
        raw["metadata"]["name"]: raw["metadata"].get("annotations", {}).get(DEFAULT_CLASS) == "true"
        for raw in patient.link.api.items(kinds.STORAGE_CLASS)
    }
    if defaults := [name for name, is_default in classes.items() if is_default]:
        yield ok(f"The default StorageClass is {listed(defaults)}.")
    elif classes:
        yield warning(
            "No StorageClass is the default, so a claim that names none stays Pending, as the"
            " chart's for NATS does.",
            f"Choose one of {listed(classes)}, and run:"
            f" kubectl annotate --overwrite storageclass NAME {DEFAULT_CLASS}=true",
        )
    else:
        yield warning(
            "There is no StorageClass, so no volume is made for a job's `storage` or for NATS.",
            f"Install a storage driver, and annotate its class with {DEFAULT_CLASS}=true.",
        )


def _nodes(patient: Patient) -> list[Node]:
    return [Node.parse(raw) for raw in patient.link.api.items(kinds.NODE)]
