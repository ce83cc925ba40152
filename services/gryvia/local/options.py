"""What `gryvia local up` can be asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gryvia.local.errors import LocalClusterError
from gryvia.schema.names import Service
from gryvia.schema.node_groups import Node, parse_group

SERVICES = tuple(service.value for service in Service)
BUS_KEEPER = "bus-keeper"
PROVISIONER = "gryvia.io/local"
LOCAL_NODE_LABEL = "gryvia.io/local-node"
DEFAULT_NODES = ("2x8:A100-80G",)
MAX_REAL_NODES = 64  # each is a process
MAX_PRETEND_NODES = 1000


@dataclass(frozen=True)
class Published:
    """Where the host finds a cluster that runs under Docker Compose."""

    api_url: str
    bus_url: str


@dataclass(frozen=True)
class UpOptions:
    nodes: Sequence[str] = ()
    """Groups such as `2x8:A100-80G`, or `none`. Empty keeps the cluster's last nodes."""
    pools: Sequence[str] = ()
    """The same, for nodes that come and go. Empty keeps the cluster's last pools."""
    pretend: bool = False
    """Only report pods as running, from one process for all nodes."""
    services: Sequence[str] = SERVICES
    job_adapter: bool = False
    """Also serve PyTorchJobs and DDPJobs."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Extra environment for the services."""
    isolate: bool = True
    """Give pods their own mounts and network where the machine allows it."""
    audit: bool = False
    """Have the API server log every write."""
    workdir: Path | None = None
    """Where pods without a `workingDir` start; the current folder by default."""
    published: Published | None = None
    """Under Docker Compose, where NATS and its keeper are containers of their own."""

    def __post_init__(self) -> None:
        for name in self.services:
            if name not in SERVICES:
                raise LocalClusterError(
                    f'There is no service "{name}". Choose from {", ".join(SERVICES)}.'
                )


def parse_nodes(groups: Sequence[str], *, pretend: bool) -> list[Node]:
    """Expand `COUNTxGPUS:TYPE[,mig=PROFILE][,LABEL=VALUE]...` groups into numbered nodes."""
    if "none" in groups:
        if len(groups) > 1:
            raise LocalClusterError("--nodes none cannot be combined with other --nodes.")
        return []
    try:
        parsed = [parse_group(group) for group in groups]
    except ValueError as error:
        raise LocalClusterError(str(error)) from None
    total = sum(count for count, _ in parsed)
    if total > MAX_PRETEND_NODES:
        raise LocalClusterError(f"{total} nodes are too many: the most is {MAX_PRETEND_NODES}.")
    if total > MAX_REAL_NODES and not pretend:
        raise LocalClusterError(
            f"{total} nodes are too many to run pods: the most is {MAX_REAL_NODES}. "
            "Ask for fewer with --nodes, or add --pretend."
        )
    nodes = (node for count, node in parsed for _ in range(count))
    return [replace(node, index=index) for index, node in enumerate(nodes)]
