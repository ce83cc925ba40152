"""Whether a Kueue in the cluster would take jobs that were not meant for it."""

from collections.abc import Iterator

from gryvia.client.doctor.crds import is_served
from gryvia.client.doctor.findings import Patient, Result, listed, ok, warning
from gryvia.client.errors import ForbiddenError
from gryvia.schema import kueue
from gryvia.schema.kinds import Json
from gryvia.schema.kueue import DEFAULT_QUEUE, KueueKinds


def check(patient: Patient) -> Iterator[Result]:
    """It says nothing of a cluster without Kueue."""
    api = patient.link.api
    offered = (KueueKinds.at(version).local_queue for version in kueue.VERSIONS)
    if not (kind := next((each for each in offered if is_served(api, each)), None)):
        return
    served = patient.installation.namespaces
    try:
        queues, where = list(api.items(kind)), "the served namespaces"
    except ForbiddenError:
        queues, where = list(api.items(kind, patient.namespace)), patient.namespace
    places = sorted(it for it in _with_default(queues) if not served or it in served)
    if not places:
        yield ok(f'{kind.api_version} is served, with no LocalQueue "{DEFAULT_QUEUE}" in {where}.')
        return
    yield warning(
        f'The LocalQueue "{DEFAULT_QUEUE}" in {listed(places)} captures every job that names no'
        " queue: Kueue holds its pods back while Gryvia keeps GPUs for them.",
        "Give that LocalQueue another name, and have the jobs for Kueue name it:"
        " docs/operators/kueue.md",
    )


def _with_default(queues: list[Json]) -> set[str]:
    metadata = (queue["metadata"] for queue in queues)
    return {each["namespace"] for each in metadata if each["name"] == DEFAULT_QUEUE}
