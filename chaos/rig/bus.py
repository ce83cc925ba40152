"""NATS as the chart runs it: one server or a cluster, with an account for each credential."""

import json
import shutil
import time
from collections.abc import Sequence
from typing import Self

import nats.errors
from nats.aio.client import Client
from nats.js.api import StreamInfo

from chaos.rig.control_plane import ControlPlane
from chaos.rig.waiting import until
from gryvia.access.accounts import accounts_config
from gryvia.access.credentials import Credential, new_password
from gryvia.local.state import LOOPBACK
from gryvia.schema import subjects


class Servers:
    def __init__(self, plane: ControlPlane, count: int, guests: Sequence[Credential]) -> None:
        self.names = [f"nats-{index}" for index in range(count)]
        self.erased_at = 0.0
        self._plane = plane
        state = plane.state()
        self._program = str(state.programs["nats-server"])
        self.admin = state.bus_users["admin"]
        self._ports = plane.reserve(*self.names, *(f"{name}-routes" for name in self.names))
        self.ports = [self._ports[name] for name in self.names]
        plane.layout.nats_accounts.write_text(accounts_config([*state.bus_users.values(), *guests]))
        route_password = new_password()
        for name in self.names:
            plane.layout.credential(f"{name}.conf").write_text(self._config(name, route_password))

    def url(self, credential: Credential) -> str:
        return credential.sign_in(",".join(f"nats://{LOOPBACK}:{port}" for port in self.ports))

    def start(self, *names: str) -> None:
        for name in names:
            config = self._plane.layout.credential(f"{name}.conf")
            self._plane.processes.start(name, [self._program, "--config", str(config)], {})

    def erase(self) -> None:
        for name in self.names:
            shutil.rmtree(self._plane.layout.root / name)
        self.erased_at = time.time()

    def _config(self, name: str, route_password: str) -> str:
        config: dict[str, object] = {
            "server_name": name,
            "listen": f"{LOOPBACK}:{self._ports[name]}",
            "jetstream": {"store_dir": str(self._plane.layout.root / name)},
        }
        if len(self.names) > 1:
            routes = {each: f"{LOOPBACK}:{self._ports[f'{each}-routes']}" for each in self.names}
            config["cluster"] = {
                "name": "gryvia",
                "listen": routes[name],
                "routes": [f"nats://route:{route_password}@{each}" for each in routes.values()],
                "no_advertise": True,
                "authorization": {"user": "route", "password": route_password},
            }
        lines = [f"{key}: {json.dumps(value)}" for key, value in config.items()]
        return "\n".join([*lines, f"include {self._plane.layout.nats_accounts.name}", ""])


class Connection:
    """A client that outlasts every outage."""

    def __init__(self, url: str) -> None:
        self.client = Client()
        self._url = url

    async def __aenter__(self) -> Self:
        async def expected(_error: Exception) -> None:
            """Outages are what the run makes."""

        await self.client.connect(
            self._url.split(","),
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.5,  # type: ignore[arg-type]
            error_cb=expected,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    async def stream_now(self) -> StreamInfo | None:
        """None unless the stream answers, which takes a leader."""
        if not self.client.is_connected:
            return None
        try:
            info = await self.client.jetstream(timeout=1).stream_info(subjects.STREAM)
        except nats.errors.Error:
            return None
        return info if not info.cluster or info.cluster.leader else None

    async def stream(self) -> StreamInfo:
        found: list[StreamInfo] = []

        async def answers() -> bool:
            found.extend(filter(None, [await self.stream_now()]))
            return bool(found)

        await until(answers, "the event stream to answer")
        return found[0]
