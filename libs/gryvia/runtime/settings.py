"""A service's settings, each read from the environment variable `GRYVIA_<NAME>`."""

import secrets
import socket
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FilePath, ValidationError

from gryvia.scheduling.settings import SharingSettings
from gryvia.schema.base import DnsLabel
from gryvia.schema.gpus import HAMI, GpuResources
from gryvia.schema.names import SYSTEM_NAMESPACE
from gryvia.schema.pools import Pools

PREFIX = "GRYVIA_"
ResourceName = Annotated[str, Field(pattern=r"^[a-z0-9.-]+/[A-Za-z0-9_.-]+$")]


class SettingsError(Exception):
    pass


def split_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class ProcessSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    http_address: str = Field("127.0.0.1:8080", pattern=r"^.+:[0-9]{1,5}$")
    """Where `/healthz`, `/readyz` and `/metrics` are served."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    """The least level that is logged."""
    system_namespace: str = SYSTEM_NAMESPACE
    """The namespace that Gryvia is installed in."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        variables = {name: PREFIX + name.upper() for name in cls.model_fields}
        given = {name: environment[key] for name, key in variables.items() if key in environment}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # Without the values, which may be credentials.
            problems = (
                ".".join([variables[str(e["loc"][0])], *map(str, e["loc"][1:])])
                + (f".{e['ctx']['field']}" if e["type"] == "rule" else "")
                + f": {e['msg']}"
                for e in error.errors()
            )
            raise SettingsError("; ".join(problems)) from None


class Settings(SharingSettings, ProcessSettings):
    nats_url: str = Field(pattern=r"^(nats|tls)://", repr=False)
    """The NATS servers with their credentials, separated by commas."""
    nats_ca_file: FilePath | None = None
    """The certificates to trust for NATS, in place of the system's."""
    namespaces: Annotated[tuple[DnsLabel, ...], BeforeValidator(split_list)] = ()
    """The namespaces whose jobs are served, separated by commas. Empty means all."""
    identity: str = Field(default_factory=lambda: f"{socket.gethostname()}-{secrets.token_hex(4)}")
    """The name in the lease. With a fixed one, such as the pod's, a restart leads again at once."""
    lease_seconds: int = Field(15, ge=2)
    """How long a standby waits for a silent leader."""
    rebuild_seconds: float = Field(300, gt=0)
    """How often a service checks its view of the jobs against Kubernetes."""
    event_retention_hours: float = Field(168, gt=0)
    """How long the stream keeps events."""
    event_retention_bytes: int = Field(2**30, gt=0)
    """How much the stream keeps. The oldest events go first."""
    event_replicas: int = Field(1, ge=1, le=5)
    """How many NATS servers hold the stream."""
    admission_gate: bool = False
    """Whether budgets that say `block` or `hold` are enforced. Otherwise they only report."""
    kueue: bool = False
    """Whether a job that names a LocalQueue is handed to Kueue."""
    budget_horizon_hours: float = Field(1, gt=0, le=8784)
    """How much run time a job without a timeout commits against a blocking budget."""
    rdma_resource: str | None = None
    """The device resource that `network: rdma` grants each pod, such as `rdma/hca`."""
    pools: Pools = ()
    """The pools that an autoscaler can add nodes to, as JSON."""
    hami_count_resource: ResourceName = HAMI.count
    """HAMi's count of cards, on nodes where that is not `nvidia.com/gpu`."""
    hami_cores_resource: ResourceName = HAMI.cores
    """HAMi's percent of a card's compute."""
    hami_memory_resource: ResourceName = HAMI.memory
    """HAMi's MiB of a card's memory."""
    hami_memory_percent_resource: ResourceName = HAMI.memory_percent
    """HAMi's percent of a card's memory."""

    @property
    def gpu_resources(self) -> GpuResources:
        return GpuResources(
            self.hami_count_resource,
            self.hami_cores_resource,
            self.hami_memory_resource,
            self.hami_memory_percent_resource,
        )
