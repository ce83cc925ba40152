"""Pools of nodes that an autoscaler can add, as an installation describes them."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from gryvia.schema import gpu_types, names
from gryvia.schema.base import (
    Bool,
    DnsLabel,
    DnsName,
    Input,
    Int,
    Labels,
    Text,
    describe,
    rule_error,
)
from gryvia.schema.gpus import HAMI
from gryvia.schema.kinds import Json
from gryvia.schema.pod_fields import Toleration
from gryvia.schema.units import Quantity

MOST_POOLS = 32
MOST_NODES = 1000
POOL_LABEL = "gryvia.io/pool"
"""On what is made to ask a pool for nodes."""
PLACEHOLDER_PRIORITY = "gryvia-placeholder"

GKE_QUEUED = "queued-provisioning.gke.io"
RUN_DURATION = "maxRunDurationSeconds"
GKE_LONGEST_RUN = 7 * 86_400
RUN_MARGIN = 1200
"""Seconds of a node's life that the job does not get: for the node's start, and for its drain."""
_USUAL_PODS = 110


class NodeTaint(Input):
    key: Text
    value: Text = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class PoolNode(Input):
    """What each node of a pool looks like once it is ready."""

    allocatable: dict[Text, Quantity] = Field(min_length=1, max_length=64)
    """Less what DaemonSets take."""
    labels: Labels = Field(default_factory=dict)
    """Besides those of the pool's `nodeSelector`."""
    taints: list[NodeTaint] = Field(default_factory=list, max_length=16)


class Pool(Input):
    name: DnsLabel
    max_nodes: Int = Field(ge=1, le=MOST_NODES)
    """As the autoscaler has it."""
    node_selector: Labels = Field(min_length=1)
    """Labels that all its nodes have, and no other node."""
    node: PoolNode
    tolerations: list[Toleration] = Field(default_factory=list, max_length=16)
    """Given to every job on its nodes."""
    provisioning_class_name: DnsName | None = None
    """Ask with a ProvisioningRequest of this class."""
    parameters: dict[Text, Annotated[str, Field(max_length=255)]] = Field(
        default_factory=dict, max_length=99
    )
    """Of each ProvisioningRequest."""
    placeholders: Bool = False
    """Ask with pods that cannot be scheduled."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.placeholders == bool(self.provisioning_class_name):
            raise rule_error("placeholders", "set either this or provisioningClassName")
        if self.parameters and self.placeholders:
            raise rule_error("parameters", "only a ProvisioningRequest has these; remove them")
        longest = self.parameters.get(RUN_DURATION, "1")
        if not (longest.isascii() and longest.isdecimal() and int(longest)):
            raise rule_error("parameters", f'write {RUN_DURATION} in seconds, like "86400"')
        if self.has_gpus and not self.gpu_type:
            message = f"no label tells the GPUs' type; add one, such as {names.GPU_TYPE_LABEL}"
            raise rule_error("node", message)
        return self

    @property
    def labels(self) -> dict[str, str]:
        return self.node.labels | self.node_selector

    @property
    def has_gpus(self) -> bool:
        return any(map(HAMI.is_gpu, self.node.allocatable))

    @property
    def gpu_type(self) -> str | None:
        return gpu_types.of_node(self.labels)

    def has(self, node_labels: Mapping[str, str]) -> bool:
        return self.node_selector.items() <= node_labels.items()

    def sample_node(self) -> Json:
        """As the API server would show one."""
        return {
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": [taint.to_json() for taint in self.node.taints]},
            "status": {
                "allocatable": {"pods": _USUAL_PODS} | self.node.allocatable,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }

    def parameters_for(self, seconds_left: float) -> dict[str, str]:
        """Where nodes are had for a stated time, that is no longer than the job may still run."""
        if RUN_DURATION not in self.parameters and self.provisioning_class_name != GKE_QUEUED:
            return self.parameters
        longest = int(self.parameters.get(RUN_DURATION, GKE_LONGEST_RUN))
        return self.parameters | {RUN_DURATION: str(run_duration(seconds_left, longest))}


def run_duration(seconds_left: float, longest: int = GKE_LONGEST_RUN) -> int:
    """The `maxRunDurationSeconds` for a job that has so much left of its timeout."""
    return round(min(seconds_left + RUN_MARGIN, longest))


def _from_json(value: object) -> object:
    return json.loads(value or "[]") if isinstance(value, str) else value


def _distinct(pools: tuple[Pool, ...]) -> tuple[Pool, ...]:
    for index, pool in enumerate(pools):
        for other in pools[:index]:
            if pool.name == other.name:
                raise ValueError(f"two pools are named {pool.name}; rename one")
            if pool.has(other.labels) or other.has(pool.labels):
                raise ValueError(
                    f"a node could be in both {other.name} and {pool.name};"
                    " give each a nodeSelector that only its own nodes meet"
                )
    return pools


Pools = Annotated[
    tuple[Pool, ...],
    Field(max_length=MOST_POOLS),
    BeforeValidator(_from_json),
    AfterValidator(_distinct),
]
"""A list, or its JSON."""


def read_pools(text: str) -> tuple[Pool, ...]:
    if text in ("", "[]"):  # most installations, whose users need not wait for the models
        return ()
    try:
        return TypeAdapter[tuple[Pool, ...]](Pools).validate_python(text)
    except ValidationError as error:
        raise ValueError(describe(error)) from None


def to_text(pools: Iterable[Pool]) -> str:
    return json.dumps([pool.to_json() for pool in pools])
