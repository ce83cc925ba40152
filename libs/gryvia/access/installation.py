"""What an installation tells its users about itself, in a ConfigMap that all of them may read."""

from dataclasses import dataclass
from typing import Self

from gryvia.schema import names
from gryvia.schema.kinds import CONFIG_MAP, Json
from gryvia.schema.pools import Pool, read_pools, to_text

NAME = "gryvia-installation"
"""Of the ConfigMap, and of the ClusterRole that says which namespace holds it."""
NAMESPACE_ANNOTATION = "gryvia.io/system-namespace"
FORMAT = "1"


@dataclass(frozen=True)
class Installation:
    system_namespace: str = names.SYSTEM_NAMESPACE
    version: str = ""
    namespaces: tuple[str, ...] = ()
    """Those that are served. None named means all."""
    services: tuple[str, ...] = tuple(map(str, names.Service))
    """Those that are deployed."""
    cluster_bus_url: str = ""
    """As pods reach NATS."""
    bus_url: str = ""
    """As others reach it, if they can."""
    bus_ca: str = ""
    has_bus_keeper: bool = False
    """Whether NATS learns of credentials by itself."""
    prometheus_url: str = ""
    """As users reach the Prometheus that has DCGM's metrics, if there is one."""
    prometheus_ca: str = ""
    pools: tuple[Pool, ...] = ()
    """Those that an autoscaler can add nodes to."""

    def serves(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def to_config_map(self) -> Json:
        metadata = {
            "namespace": self.system_namespace,
            "name": NAME,
            "labels": dict(names.PRODUCT_LABELS),
        }
        data = {
            "format": FORMAT,
            "version": self.version,
            "namespaces": ",".join(self.namespaces),
            "services": ",".join(self.services),
            "clusterBusUrl": self.cluster_bus_url,
            "busUrl": self.bus_url,
            "busCa": self.bus_ca,
            "busKeeper": str(self.has_bus_keeper).lower(),
            "prometheusUrl": self.prometheus_url,
            "prometheusCa": self.prometheus_ca,
            "pools": to_text(self.pools),
        }
        return CONFIG_MAP.manifest(metadata, data=data)

    @classmethod
    def from_config_map(cls, raw: Json) -> Self:
        data = raw.get("data") or {}
        if data.get("format") != FORMAT:
            raise ValueError(
                f"the ConfigMap {NAME} has format {data.get('format')}, and this Gryvia reads"
                f" format {FORMAT}; install the version that the cluster runs"
            )
        return cls(
            system_namespace=raw["metadata"]["namespace"],
            version=data.get("version", ""),
            namespaces=tuple(filter(None, data.get("namespaces", "").split(","))),
            services=tuple(filter(None, data.get("services", "").split(","))) or cls.services,
            cluster_bus_url=data.get("clusterBusUrl", ""),
            bus_url=data.get("busUrl", ""),
            bus_ca=data.get("busCa", ""),
            has_bus_keeper=data.get("busKeeper") == "true",
            prometheus_url=data.get("prometheusUrl", ""),
            prometheus_ca=data.get("prometheusCa", ""),
            pools=_pools_in(data.get("pools", "")),
        )


def _pools_in(text: str) -> tuple[Pool, ...]:
    try:
        return read_pools(text)
    except ValueError as error:
        raise ValueError(f"the pools in the ConfigMap {NAME} cannot be read: {error}") from error
