"""A Kubernetes node, reduced to what placement reads from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from gryvia.schema import gpu_types
from gryvia.schema.gpu_offer import WHOLE_CARDS, GpuOffer
from gryvia.schema.gpus import HAMI, GpuResources, charged
from gryvia.schema.kinds import Json
from gryvia.schema.names import FAULTS_ANNOTATION, GPU_RESOURCE, MAINTENANCE_ANNOTATION
from gryvia.schema.node_faults import NodeFaults
from gryvia.schema.requests import Amounts, amounts


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    allocatable: Amounts
    """With cards and MIG slices under Gryvia's names."""
    gpu_type: str | None = None
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    cordoned: bool = False
    faults: NodeFaults | None = None
    attached: frozenset[str] = frozenset()
    """Its attached volumes, as `kubernetes.io/csi/<driver>^<handle>`."""
    maintenance: str | None = None
    """When it is to be taken down, as its annotation says."""
    offer: GpuOffer = WHOLE_CARDS
    created: datetime | None = None

    @classmethod
    def parse(cls, raw: Json, resources: GpuResources = HAMI) -> Self:
        labels = raw["metadata"].get("labels", {})
        annotations = raw["metadata"].get("annotations", {})
        spec, status = raw.get("spec", {}), raw.get("status", {})
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        offer = GpuOffer.of(raw, resources)
        created = raw["metadata"].get("creationTimestamp")
        return cls(
            name=raw["metadata"]["name"],
            labels=labels,
            allocatable=offer.supply(amounts(status.get("allocatable", {}))),
            gpu_type=gpu_types.of_node(labels, annotations),
            taints=tuple(
                Taint(taint["key"], taint.get("value", ""), taint["effect"])
                for taint in spec.get("taints", [])
            ),
            ready=conditions.get("Ready") == "True",
            cordoned=spec.get("unschedulable", False),
            faults=NodeFaults.of(annotations) if FAULTS_ANNOTATION in annotations else None,
            attached=frozenset(volume["name"] for volume in status.get("volumesAttached", [])),
            maintenance=annotations.get(MAINTENANCE_ANNOTATION),
            offer=offer,
            created=datetime.fromisoformat(created) if created else None,
        )

    @property
    def cards(self) -> int:
        """Those that are not cut into MIG slices."""
        return self.allocatable[GPU_RESOURCE]

    @property
    def gpus(self) -> float:
        """What its cards and slices together are charged as."""
        return charged(self.allocatable, None, self.gpu_type)

    @property
    def maintenance_at(self) -> datetime | None:
        """None too if the annotation is not a time with its zone."""
        try:
            time = datetime.fromisoformat(self.maintenance) if self.maintenance else None
        except ValueError:
            return None
        return time if time and time.tzinfo else None
