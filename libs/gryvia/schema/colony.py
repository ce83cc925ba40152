"""GryviaColony: another Gryvia cluster that jobs can be sent to."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from gryvia.schema import kinds
from gryvia.schema.base import DnsLabel, DnsName, Input, Record, Timestamp
from gryvia.schema.meta import AGE, Column, Resource

DEFAULT_SECRET = "gryvia-colonies"
MAX_NAMESPACES = 256


class KubeconfigSource(Input):
    """Where the colony's address and token are kept."""

    secret: DnsName = DEFAULT_SECRET
    """A Secret in Gryvia's own namespace. The chart's `colonies.secrets` must list it."""
    key: str = Field(max_length=253, pattern=r"^[-._A-Za-z0-9]+$")
    """The key that holds the kubeconfig."""


class ColonySpec(Input):
    kubeconfig: KubeconfigSource
    namespaces: list[DnsLabel] = Field(min_length=1, max_length=MAX_NAMESPACES)
    """Those that may send jobs. A job runs in the colony's namespace of the same name."""


class ColonyPhase(StrEnum):
    READY = "Ready"
    UNREACHABLE = "Unreachable"
    MISCONFIGURED = "Misconfigured"


class ColonyStatus(Record):
    phase: ColonyPhase
    message: str
    """The phase explained."""
    since: Timestamp
    """When it came into this phase."""
    server: str | None = None
    """The address of its API server."""
    closed_namespaces: list[str] | None = None
    """Those of `spec.namespaces` that the colony lacks, or gives the token no rights in."""
    observed_generation: int


class Colony(Resource):
    """Another Gryvia cluster. A job whose `spec.colony` names it runs there."""

    api = kinds.COLONY
    columns = (
        Column("Phase", ".status.phase"),
        Column("Since", ".status.since", "date"),
        Column("Server", ".status.server"),
        AGE,
        Column("Message", ".status.message", wide=True),
    )

    kind: Literal["GryviaColony"]
    spec: ColonySpec
    status: ColonyStatus | None = None
