"""A request's body and its answer as streams for a thread, which keeps the browser's pace."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar
from urllib.parse import quote

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from gryvia.client import GryviaError, TransferError

T = TypeVar("T")

PIECE_BYTES = 2**17
QUIET_SECONDS = 120
"""How long a browser may neither send nor take anything."""


class _Bridge:
    """Leaving its `with` stops the thread, at once or when it next comes here."""

    def __init__(self, request: web.Request) -> None:
        self._request, self._loop = request, asyncio.get_running_loop()
        self._pending: Future[Any] | None = None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        if self._pending:
            self._pending.cancel()

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        if self._is_closed:
            work.close()
            raise TransferError("the browser has gone")
        self._pending = pending = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return pending.result(QUIET_SECONDS)
        except (CancelledError, EOFError, OSError, HttpProcessingError) as error:
            pending.cancel()
            raise TransferError("the browser has gone, or fallen silent") from error


class Upload(_Bridge):
    def read(self, size: int, /) -> bytes:
        return self._await(self._request.content.readexactly(size))


class Download(_Bridge):
    response: web.StreamResponse | None = None

    def open(self, name: str, size: int | None) -> Self:
        self.response = web.StreamResponse(headers=attachment(name))
        self.response.content_length = size
        self._await(self.response.prepare(self._request))
        return self

    def write(self, data: bytes, /) -> None:
        assert self.response is not None
        self._await(self.response.write(data))


async def download(request: web.Request, send: Callable[[Download], object]) -> web.StreamResponse:
    """A failure after the first byte cuts the connection, so that no browser keeps a torso."""
    with Download(request) as answer:
        try:
            await asyncio.to_thread(send, answer)
        except GryviaError:
            if answer.response is None:
                raise
            if request.transport:
                request.transport.abort()
    assert answer.response is not None
    return answer.response


def attachment(name: str) -> dict[str, str]:
    """To be saved and never shown, under a name that is no path and hides nothing."""
    name = re.sub(r"[^\w .,+=@()-]", "_", name).strip(". ")[-200:] or "download"
    return {
        hdrs.CONTENT_TYPE: "application/octet-stream",
        hdrs.CONTENT_DISPOSITION: f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Accel-Buffering": "no",
    }
