"""What a local cluster keeps on disk, and where."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from gryvia.access.credentials import Credential, Role, new_password
from gryvia.local.errors import LocalClusterError
from gryvia.local.files import write_atomically
from gryvia.local.options import DEFAULT_NODES, SERVICES, Published, parse_nodes
from gryvia.local.pools import LocalPool, parse_pools
from gryvia.schema.names import TRAINER_PORT, Service
from gryvia.schema.node_groups import Node

FORMAT = 1
TRAINERS = "trainers"  # the name of the checkpoint-guard's second port
LOOPBACK = "127.0.0.1"
# As docker-compose.yml has them.
COMPOSE_API_PORT = 6443
_COMPOSE_BUS_URL = "nats://nats:4222"


@dataclass(frozen=True)
class Layout:
    """The paths under `$GRYVIA_HOME/local`."""

    root: Path

    @property
    def state(self) -> Path:
        return self.root / "state.json"

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def bin(self) -> Path:
        return self.root / "bin"

    @property
    def etcd_data(self) -> Path:
        return self.root / "etcd"

    @property
    def nats_store(self) -> Path:
        return self.root / "nats"

    @property
    def nats_accounts(self) -> Path:
        return self.credential("accounts.conf")

    @property
    def nats_pid(self) -> Path:
        return self.run / "nats.server"

    @property
    def handouts(self) -> Path:
        """Under Docker Compose, the credentials of the host and of the other containers."""
        return self.root / "handouts"

    @property
    def volumes(self) -> Path:
        return self.root / "volumes"

    @property
    def nodes(self) -> Path:
        return self.root / "nodes"

    @property
    def run(self) -> Path:
        """What means nothing once the cluster is down."""
        return self.root / "run"

    @property
    def addons_ready(self) -> Path:
        """Holds the pid of the add-ons' process once that serves."""
        return self.run / "addons.ready"

    @property
    def audit_log(self) -> Path:
        return self.log("audit")

    def log(self, component: str) -> Path:
        return self.root / "logs" / f"{component}.log"

    def credential(self, name: str) -> Path:
        return self.root / "credentials" / name

    def kubeconfig_of(self, user: str) -> Path:
        return self.credential(f"{user}.kubeconfig")

    def namespace(self, kind: str) -> Path:
        """A link to the pod network's `user` or `net` namespace."""
        return self.run / f"{kind}.namespace"

    def pods(self, node: str) -> Path:
        return self.nodes / node

    def exhaustion(self, pool: str) -> Path:
        """Holds the time until which the pool can add no node."""
        return self.run / f"{pool}.exhausted"

    def exhausted_until(self, pool: str) -> datetime | None:
        try:
            return datetime.fromisoformat(self.exhaustion(pool).read_text()).astimezone()
        except (FileNotFoundError, ValueError):
            return None


class State(BaseModel):
    """Everything needed to start any component again as `up` last started it."""

    format: int = FORMAT
    node_groups: list[str] = list(DEFAULT_NODES)
    pool_groups: list[str] = []
    pretend: bool = False
    isolated: bool = False
    limitation: str | None = None
    """Why pods are not isolated, when they run and are not."""
    audit: bool = False
    workdir: Path = Path("/")
    published: Published | None = None
    services: list[str] = []
    job_adapter: bool = False
    env: dict[str, str] = {}
    programs: dict[str, Path] = {}
    ports: dict[str, int] = {}
    tokens: dict[str, str] = {}
    nats_password: str = Field(default_factory=new_password)
    service_passwords: dict[str, str] = Field(
        default_factory=lambda: {service: new_password() for service in SERVICES}
    )
    priced: list[str] = []
    """GPU types that were given a price once, so that a deleted or edited price stays so."""

    @property
    def nodes(self) -> list[Node]:
        return parse_nodes(self.node_groups, pretend=self.pretend)

    @property
    def pools(self) -> list[LocalPool]:
        return parse_pools(self.pool_groups, len(self.nodes))

    @property
    def pool_nodes(self) -> list[Node]:
        """All that the pools may have."""
        return [node for pool in self.pools for node in pool.nodes]

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Those that the services are limited to, if they are."""
        return tuple(self.env.get("GRYVIA_NAMESPACES", "").replace(",", " ").split())

    @property
    def bus_users(self) -> dict[str, Credential]:
        """The administrator's credential, as `admin`, and each service's."""
        return {"admin": Credential(role=Role.ADMIN, name="local", password=self.nats_password)} | {
            name: Credential(role=Role.SERVICE, name=name, password=password)
            for name, password in self.service_passwords.items()
        }

    @property
    def bus_url(self) -> str:
        """Without a credential."""
        return _COMPOSE_BUS_URL if self.published else f"nats://{self.address('nats')}"

    @property
    def nats_url(self) -> str:
        return self.bus_users["admin"].sign_in(self.bus_url)

    @property
    def api_url(self) -> str:
        return f"https://{self.address('kube-apiserver')}"

    @property
    def guard_address(self) -> tuple[str, int]:
        """Where the checkpoint-guard takes trainers' reports."""
        if self.published:
            return Service.CHECKPOINT_GUARD, TRAINER_PORT
        return LOOPBACK, self.ports[TRAINERS]

    def address(self, name: str) -> str:
        return f"{LOOPBACK}:{self.ports[name]}"

    def save(self, layout: Layout) -> None:
        write_atomically(layout.state, self.model_dump_json(indent=2))

    @classmethod
    def load(cls, layout: Layout) -> "State":
        start_over = "or start over with `gryvia local down --purge`."
        try:
            raw = json.loads(layout.state.read_bytes())
            if raw["format"] != FORMAT:
                raise LocalClusterError(
                    f"{layout.state} has format {raw['format']}, and this Gryvia reads format "
                    f"{FORMAT}. Use the version that made it, {start_over}"
                )
            return cls.model_validate(raw)
        except FileNotFoundError:
            raise LocalClusterError(
                f"There is no local cluster in {layout.root}. Start one with `gryvia local up`."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise LocalClusterError(
                f"{layout.state} is damaged. Restore it, {start_over}"
            ) from error
