"""Answers requests on the bus whose subject names a namespace."""

from collections.abc import Awaitable, Callable, Iterable

import structlog
from nats.aio.msg import Msg

from gryvia.runtime.bus import Bus
from gryvia.runtime.tasks import TaskPool
from gryvia.schema.commands import MAX_JOB_BYTES, Refusal, Reply
from gryvia.schema.names import DNS_LABEL, NOT_SERVED, Service
from gryvia.schema.outlook import Answer

log = structlog.get_logger()

LARGEST_REQUEST = MAX_JOB_BYTES + 1024


class Responder:
    """Each request goes to one replica of the service, which handles `at_once` at most."""

    def __init__(
        self,
        bus: Bus,
        service: Service,
        handle: Callable[[Msg], Awaitable[Reply | Answer]],
        at_once: int,
    ) -> None:
        self.is_open = False
        self._bus, self._service, self._handle = bus, service, handle
        self._requests = TaskPool(at_once)

    async def run(self, subjects: Iterable[str]) -> None:
        await self._bus.up.wait()
        with self._bus.failures():
            for subject in subjects:
                await self._bus.client.subscribe(subject, queue=self._service, cb=self._take)
            await self._bus.client.flush()
        self.is_open = True
        await self._requests.run()

    async def _take(self, request: Msg) -> None:
        await self._requests.start(self._answer, request)

    async def _answer(self, request: Msg) -> None:
        reply = await self._handle(request)
        log.debug("answered", subject=request.subject, error=reply.error)
        await self._bus.respond(request, reply)


def objection(namespace: str, body: bytes, *, is_served: bool = True) -> tuple[Refusal, str] | None:
    """Why a request is refused unread, if it is."""
    if not DNS_LABEL.fullmatch(namespace):
        return Refusal.INVALID, "the subject does not name a valid namespace"
    if not is_served:
        return Refusal.FORBIDDEN, NOT_SERVED
    if len(body) > LARGEST_REQUEST:
        return Refusal.INVALID, f"a job may have {MAX_JOB_BYTES} bytes at most"
    return None
