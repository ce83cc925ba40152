"""Starts the parts of the rig in order, and holds them for the faults."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from chaos.checker.lives import seconds
from chaos.load import teams
from chaos.load.users import Users
from chaos.rig import subscriber
from chaos.rig.bus import Connection, Servers
from chaos.rig.control_plane import ControlPlane
from chaos.rig.journals import Journals
from chaos.rig.nodes import Machine
from chaos.rig.services import Service
from chaos.rig.subscriber import Subscriber
from chaos.rig.witness import Witness
from gryvia.access.credentials import Credential, Role
from gryvia.local.options import SERVICES, parse_nodes
from gryvia.runtime.kube import Kube
from gryvia.runtime.tasks import Work


@dataclass(frozen=True)
class Rig:
    plane: ControlPlane
    journals: Journals
    kube: Kube
    servers: Servers
    bus: Connection
    """As the administrator."""
    services: dict[str, Service]
    machines: dict[str, Machine]
    witness: Witness
    subscriber: Subscriber
    users: Users

    def has_metered_deleted_jobs(self) -> bool:
        """No status shows this work to be left. A wipe may have taken the word of a record."""
        charged = self.witness.charged_attempts()
        return all(
            (uid, number) in charged
            and "releasedAt" in attempt
            and (
                f"{uid}.cost.{number}" in self.subscriber.heard
                or seconds(attempt["releasedAt"]) < self.servers.erased_at
            )
            for (uid, number), attempt in self.witness.deleted_attempts().items()
        )


@asynccontextmanager
async def assembled(plane: ControlPlane, journals: Journals, bus_size: int) -> AsyncIterator[Rig]:
    """If an instrument fails, the block is cancelled: its records would not be whole."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        tasks = await enter(asyncio.TaskGroup())

        def keep_running(work: Work) -> None:
            stack.callback(tasks.create_task(work).cancel)

        guests = {it: Credential(role=Role.NAMESPACE, name=it) for it in teams.NAMESPACES}
        servers = Servers(plane, bus_size, [*guests.values(), subscriber.CREDENTIAL])
        servers.start(*servers.names)
        witness = Witness(plane, journals)
        keep_running(witness.run())
        await witness.watching.wait()
        kube = await enter(Kube.connect("chaos", plane.layout.kubeconfig))
        await teams.set_up(kube)

        services = {name: Service(name, plane, servers) for name in SERVICES}
        for service in services.values():
            await enter(service.relay.serving())
            service.leader = service.new_replica()
        nodes = parse_nodes(teams.NODES, pretend=True)
        machines = {node.name: Machine(node, plane, journals) for node in nodes}
        for machine in machines.values():
            keep_running(machine.run(joined := asyncio.Event()))
            await joined.wait()
        for service in services.values():
            await service.leader.until("leading")

        reader = Subscriber(servers.url(subscriber.CREDENTIAL), journals)
        keep_running(reader.run())
        bus = await enter(Connection(servers.url(servers.admin)))
        desks = {it: await enter(Connection(servers.url(guests[it]))) for it in guests}
        users = Users(kube, desks, witness, journals, tasks)
        stack.callback(users.leave)
        yield Rig(plane, journals, kube, servers, bus, services, machines, witness, reader, users)
