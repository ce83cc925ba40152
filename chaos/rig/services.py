"""The services as shipped, each with a relay between it and the bus."""

import asyncio
import re
from itertools import count

import aiohttp

from chaos.rig.bus import Servers
from chaos.rig.control_plane import ControlPlane
from chaos.rig.relay import Relay
from chaos.rig.waiting import until
from gryvia.local.components import components
from gryvia.local.state import LOOPBACK, TRAINERS

_JOB_EVENT = re.compile(
    rb"HPUB gryvia\.events\.[^\r]*\r\nNATS/1.0\r\n.*?Nats-Msg-Id: (\S+)\r", re.S
)
_PROBE_TIME = aiohttp.ClientTimeout(total=2)


class Replica:
    """Like a pod, it keeps its name and address when it is started again."""

    def __init__(self, plane: ControlPlane, service: str, number: int, env: dict[str, str]) -> None:
        self.name = f"{service}-{number}"
        self._processes = plane.processes
        state = plane.state().model_copy(update={"services": [service]})
        state.ports = state.ports | plane.reserve(service, TRAINERS)
        self._readiness = f"http://{state.address(service)}/readyz"
        (component,) = (it for it in components(plane.layout, state) if it.name == service)
        self._argv = component.argv
        self._env = component.environment() | env | {"GRYVIA_IDENTITY": self.name}

    def start(self) -> None:
        self._processes.start(self.name, self._argv, self._env)

    async def until(self, *roles: str) -> None:
        """Until it is ready in one of the roles, which are `leading` and `standing by`."""

        async def says_so() -> bool:
            try:
                async with aiohttp.request("GET", self._readiness, timeout=_PROBE_TIME) as reply:
                    return reply.ok and (await reply.text()).strip() in roles
            except (aiohttp.ClientError, TimeoutError):
                return False

        await until(says_so, f"{self.name} to be {roles[0]}")


class Service:
    def __init__(self, name: str, plane: ControlPlane, servers: Servers) -> None:
        self.name = name
        self.relay = Relay(servers.ports, self._lets_through)
        self._plane = plane
        self._bus_replicas = len(servers.names)
        self._numbers = count()
        self._published: set[bytes] = set()
        self._trap: asyncio.Future[str] | None = None
        self.leader: Replica

    def new_replica(self) -> Replica:
        credential = self._plane.state().bus_users[self.name]
        env = {
            "GRYVIA_NATS_URL": credential.sign_in(f"nats://{LOOPBACK}:{self.relay.port}"),
            "GRYVIA_EVENT_REPLICAS": str(self._bus_replicas),
        }
        replica = Replica(self._plane, self.name, next(self._numbers), env)
        replica.start()
        return replica

    def hold_next_event(self) -> asyncio.Future[str]:
        """Gives the id of its next new event, which gets no further. Nor does anything after it."""
        self._trap = asyncio.get_running_loop().create_future()
        return self._trap

    def _lets_through(self, chunk: bytes) -> bool:
        new = [each for each in _JOB_EVENT.findall(chunk) if each not in self._published]
        if new and self._trap and not self._trap.done():
            self._trap.set_result(new[0].decode())
            return False
        self._published.update(new)
        return True
