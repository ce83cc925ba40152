"""The jobs' owners. Each repeats a request until it is accepted, and writes the answer down."""

import asyncio
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import nats.errors

from chaos.checker.records import Source
from chaos.load.jobs import Order
from chaos.rig.bus import Connection
from chaos.rig.journals import Journals
from chaos.rig.waiting import until
from chaos.rig.witness import Witness
from gryvia.local.daemon import persist
from gryvia.runtime.kube import ConflictError, Kube
from gryvia.schema import commands, subjects
from gryvia.schema.kinds import AI_JOB, Json

_REPLY_SECONDS = 3
_SUSPENDED_SECONDS = 4


class Users:
    def __init__(
        self,
        kube: Kube,
        desks: Mapping[str, Connection],
        witness: Witness,
        journals: Journals,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.busy: set[asyncio.Task[None]] = set()
        self._kube = kube
        self._desks = desks
        self._witness = witness
        self._note = partial(journals.note, Source.ACTIONS)
        self._tasks = tasks

    def place(self, order: Order) -> None:
        task = self._tasks.create_task(self._see_through(order), name=order.name)
        self.busy.add(task)
        task.add_done_callback(self.busy.discard)

    def leave(self) -> None:
        for task in self.busy:
            task.cancel()

    async def submit(self, order: Order) -> str:
        """The job's uid."""
        if order.over_bus:
            command = {"key": order.name, "job": order.manifest}
            uid = (await self._ask(subjects.command(order.namespace, "submit"), command))["uid"]
        else:
            uid = (await persist(partial(self._create, order)))["metadata"]["uid"]
        self._note("submitted", namespace=order.namespace, name=order.name, uid=uid)
        return str(uid)

    async def cancel(self, order: Order) -> None:
        self._note("asked", name=order.name, to="cancel")
        if order.over_bus:
            await self._ask(subjects.command(order.namespace, "cancel"), {"name": order.name})
        else:
            await self._patch(order, commands.cancellation(None))

    async def _see_through(self, order: Order) -> None:
        for _ in range(1 + order.sent_twice):
            await self.submit(order)
        if not order.whim:
            return
        await asyncio.sleep(order.whim_after)
        if order.whim == "cancel":
            await self.cancel(order)
            return
        self._note("asked", name=order.name, to=order.whim)
        if order.whim == "delete":
            await self._until_held(order)
            await persist(lambda: self._kube.delete(AI_JOB, order.namespace, order.name))
        else:
            await self._patch(order, {"spec": {"suspend": True}})
            await asyncio.sleep(_SUSPENDED_SECONDS)
            await self._patch(order, {"spec": {"suspend": False}})

    async def _until_held(self, order: Order) -> None:
        """Without the finalizer a job could come and go unseen: docs/reference/events.md."""
        jobs = self._witness.jobs
        await until(
            lambda: order.name in jobs and "finalizers" in jobs[order.name]["metadata"],
            f"the finalizer of {order.name}",
            patience=math.inf,  # at the end, the checker counts it as unanswered
        )

    async def _create(self, order: Order) -> Json:
        try:
            return await self._kube.create(AI_JOB, order.manifest)
        except ConflictError:
            return await self._kube.get(AI_JOB, order.namespace, order.name)

    async def _patch(self, order: Order, patch: Json) -> None:
        await persist(lambda: self._kube.patch(AI_JOB, order.namespace, order.name, patch))

    async def _ask(self, subject: str, command: Json) -> Json:
        client, body = self._desks[subject.split(".")[2]].client, json.dumps(command).encode()
        while True:
            with suppress(nats.errors.Error):
                if client.is_connected:
                    reply: Json = json.loads(
                        (await client.request(subject, body, _REPLY_SECONDS)).data
                    )
                    if reply["ok"]:
                        return reply
                    self._note("refused", subject=subject, reply=reply)
            await asyncio.sleep(1)
