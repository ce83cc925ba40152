"""Kueue's names, and what a job's status says of its hand-over to Kueue."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from gryvia.schema.base import Record
from gryvia.schema.kinds import Json, Kind

KUEUE = "Kueue"
GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
"""The preferred one first."""
QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_CLASS_LABEL = f"{GROUP}/priority-class"
LABELS = (QUEUE_LABEL, PRIORITY_CLASS_LABEL)
QUEUE_ANNOTATION = "gryvia.io/queue-name"
DEFAULT_QUEUE = "default"
"""Kueue puts every Job that names no queue into a LocalQueue of this name."""


class HandOver(Record):
    """Where the job stands with Kueue."""

    queue: str
    """The LocalQueue."""
    workload: str | None = None
    """The name of its Workload."""
    admission: str | None = None
    """The uid and generation of the Job when Kueue let the latest attempt start."""


class KueueKinds(NamedTuple):
    workload: Kind
    local_queue: Kind
    flavor: Kind
    priority_class: Kind

    @classmethod
    def at(cls, version: str = VERSIONS[0]) -> Self:
        api = f"{GROUP}/{version}"
        return cls(
            Kind(api, "Workload", "workloads"),
            Kind(api, "LocalQueue", "localqueues"),
            Kind(api, "ResourceFlavor", "resourceflavors", namespaced=False),
            Kind(api, "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False),
        )


def are_served(wanted: Iterable[Kind], discovery: Json) -> bool:
    """By the API server's list of the resources of their group and version."""
    return {kind.plural for kind in wanted} <= {each["name"] for each in discovery["resources"]}
