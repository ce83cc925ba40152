"""The part of a pod's life that is the same whether it really runs or not."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING

import structlog

from gryvia.local.daemon import persist
from gryvia.local.node.logs import LogQuery
from gryvia.local.node.status import PodStatus, is_ready
from gryvia.runtime.kube import STRATEGIC_PATCH, ApiError, Kube
from gryvia.schema.kinds import POD, Json

if TYPE_CHECKING:
    from gryvia.local.node.commands import Command

log = structlog.get_logger()

MINIMUM_GRACE = 2.0  # what a kubelet allows even a pod that was deleted by force
_NO_PROCESS = "this node only pretends to run pods"


class RefusedError(Exception):
    """There is no getting into the pod. The message says why."""


class PodWorker(ABC):
    """Runs one pod, reports on it, and completes its deletion."""

    def __init__(self, kube: Kube, pod: Json) -> None:
        self.kube = kube
        self.pod = pod
        self.uid: str = pod["metadata"]["uid"]
        self.name: str = pod["metadata"]["name"]
        self.namespace: str = pod["metadata"]["namespace"]
        self.status = PodStatus(pod)
        self.stopping = asyncio.Event()
        self.overdue = asyncio.Event()
        """Set when the grace period has run out."""
        self.settled = asyncio.Event()
        """Set when the pod has ended and the API server knows."""
        self._deleted = asyncio.Event()
        self._gone = False
        self._reported: Json | None = None
        self._reported_version = 0
        self._reporting: asyncio.Task[None] | None = None
        self._stale = False

    @abstractmethod
    async def execute(self) -> None:
        """Run the pod's containers until they end or, after `stopping`, have been ended."""

    @abstractmethod
    async def discard(self) -> None:
        """Remove what was kept of the pod after it ended."""

    @abstractmethod
    def read_log(self, container: str, query: LogQuery) -> AsyncIterator[bytes]:
        """A container's output. Raises NoLogError at once if there is none."""

    def command(
        self, container: str, argv: Sequence[str], *, tty: bool
    ) -> AbstractAsyncContextManager["Command"]:
        """Start a further command in a running container."""
        raise RefusedError(_NO_PROCESS)

    async def dial(self, port: int) -> socket.socket:
        """Connect to a port on the pod's loopback."""
        raise RefusedError(_NO_PROCESS)

    def update(self, pod: Json, *, gone: bool) -> None:
        self.pod, self._gone = pod, gone
        if gone or "deletionTimestamp" in pod["metadata"]:
            self._deleted.set()
            self.stop(0 if gone else pod["metadata"].get("deletionGracePeriodSeconds", 0))
        self._answer_doubt()

    def stop(self, grace: float) -> None:
        """Begin to end the pod. Of several calls, the earliest deadline holds."""
        self.stopping.set()
        if not self.status.finished:
            asyncio.get_running_loop().call_later(max(grace, MINIMUM_GRACE), self.overdue.set)

    async def run(self) -> None:
        if not self.status.finished:
            try:
                await self.execute()
            except Exception as error:  # one pod's trouble must not take its node down
                log.exception("cannot run pod", namespace=self.namespace, pod=self.name)
                self.status.fail("NodeAgentError", f"The local node could not run it: {error}")
            self.status.finish()
            await self.report_now()
        self.settled.set()
        await self._deleted.wait()
        await self.discard()
        if not self._gone:
            await persist(
                lambda: self.kube.delete(
                    POD, self.namespace, self.name, uid=self.uid, grace_seconds=0
                )
            )

    def report(self) -> None:
        """Write the status soon. Changes made in the meantime share that write."""
        self._stale = True
        if self._reporting is None or self._reporting.done():
            self._reporting = asyncio.create_task(self._write_until_current())

    async def report_now(self) -> None:
        self.report()
        assert self._reporting
        await self._reporting

    async def _write_until_current(self) -> None:
        while self._stale:
            try:
                await persist(self._write)
            except ApiError as error:  # the pod is gone, or another has its name
                log.info("status refused", pod=self.name, error=str(error))

    async def _write(self) -> None:
        self._stale = False
        status = self.status.render()
        if status != self._reported and not self._gone:
            self._reported = None  # until it is known what the server holds
            body = {"metadata": {"uid": self.uid}, "status": status}
            written = await self.kube.patch(
                POD,
                self.namespace,
                self.name,
                body,
                subresource="status",
                content_type=STRATEGIC_PATCH,
            )
            self._reported = status
            self._reported_version = int(written["metadata"]["resourceVersion"])
            self._answer_doubt()  # one may have been heard before this answer

    def _answer_doubt(self) -> None:
        """The control plane marks the pods of a silent node unready, and only we can undo that."""
        is_newer = int(self.pod["metadata"]["resourceVersion"]) > self._reported_version
        was_ready = self._reported and is_ready(self._reported)
        if is_newer and was_ready and not is_ready(self.pod["status"]):
            self._reported = None
            self.report()


async def first_of(*waits: Awaitable[object]) -> None:
    """Wait until one of these is done, and cancel the others."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)  # so that none of them outlives what it uses


async def happens_within(event: asyncio.Event, seconds: float | None) -> bool:
    """Wait for the event, but no longer than `seconds`; for ever if that is None."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
