"""Local pools, as `--pool` describes them. Their nodes have names before they exist."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gryvia.local.errors import LocalClusterError
from gryvia.local.options import LOCAL_NODE_LABEL, MAX_REAL_NODES
from gryvia.schema import kinds, names
from gryvia.schema.kinds import Json
from gryvia.schema.meta import AGE
from gryvia.schema.node_groups import Node, capacity_of, parse_group
from gryvia.schema.pools import MOST_POOLS, Pool
from gryvia.schema.provisioning import PROVISIONING_REQUEST

AUTOSCALER = "autoscaler"
NODE_POOL_LABEL = "gryvia.io/local-pool"
ZONE_LABEL, ZONE = "topology.kubernetes.io/zone", "us-east-1a"
PROVISIONING_CLASS = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
_PLACEHOLDERS = "placeholders"


@dataclass(frozen=True)
class LocalPool:
    name: str
    nodes: tuple[Node, ...]
    placeholders: bool

    @property
    def labels(self) -> dict[str, str]:
        node = self.nodes[0]
        usual = {names.GPU_TYPE_LABEL: node.gpu_type, names.RDMA_LABEL: "true", ZONE_LABEL: ZONE}
        return {**usual, "kubernetes.io/os": "linux", **node.labels, LOCAL_NODE_LABEL: "true"}

    @property
    def spec(self) -> Pool:
        """As the chart's `autoscaling.pools` would have it."""
        fields = {
            "name": self.name,
            "maxNodes": len(self.nodes),
            "nodeSelector": {NODE_POOL_LABEL: self.name},
            "node": {"labels": self.labels, "allocatable": capacity_of(self.nodes[0])},
        }
        if self.placeholders:
            return Pool.model_validate(fields | {"placeholders": True})
        return Pool.model_validate(fields | {"provisioningClassName": PROVISIONING_CLASS})


def parse_pools(groups: Sequence[str], first_index: int = 0) -> list[LocalPool]:
    """Each is a group of `--nodes` at its largest, perhaps with `,placeholders`."""
    pools: dict[str, LocalPool] = {}
    index = first_index
    for group in groups:
        parts = group.split(",")
        try:
            most, node = parse_group(",".join(part for part in parts if part != _PLACEHOLDERS))
        except ValueError as error:
            message = str(error).replace(" For that, write --nodes none.", "")
            raise LocalClusterError(message.replace("--nodes", "--pool")) from None
        if index + most - first_index > MAX_REAL_NODES or len(pools) >= MOST_POOLS:
            raise LocalClusterError(
                f"There may be {MOST_POOLS} pools, of {MAX_REAL_NODES} nodes in all. Ask for fewer."
            )
        name = "".join(it if it.isalnum() else "-" for it in node.gpu_type.lower())[:60].rstrip("-")
        name += f"-{len(pools) + 1}" if name in pools else ""
        node = replace(node, labels={**node.labels, NODE_POOL_LABEL: name})
        nodes = tuple(replace(node, index=each) for each in range(index, index + most))
        pools[name], index = LocalPool(name, nodes, _PLACEHOLDERS in parts), index + most
    return list(pools.values())


def request_crd() -> Json:
    """For a cluster that lacks the autoscaler's own. It checks nothing."""
    kind, anything = PROVISIONING_REQUEST, {"x-kubernetes-preserve-unknown-fields": True}
    columns = [
        {
            "name": name,
            "type": "string",
            "jsonPath": f".status.conditions[?(@.type=='{name}')].status",
        }
        for name in ("Accepted", "Provisioned", "Failed")
    ]
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *columns,
            {"name": AGE.name, "type": AGE.type, "jsonPath": AGE.path},
        ],
        "schema": {"openAPIV3Schema": {"type": "object", **anything}},
    }
    spec = {
        "group": kind.group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural, "shortNames": ["provreq"]},
        "versions": [version],
    }
    return kinds.CRD.manifest({"name": f"{kind.plural}.{kind.group}"}, spec=spec)
