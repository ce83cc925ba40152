"""WebSockets through the API server into pods.

They live on one thread's event loop, because two threads cannot share a TLS socket.
"""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

import aiohttp
import urllib3
from yarl import URL

from gryvia.client.api import CONNECT_SECONDS, FIELD_MANAGER, Api
from gryvia.client.errors import UnavailableError
from gryvia.client.transport import proxy_for

T = TypeVar("T")

_OPENING_SECONDS = 30
_PING_SECONDS = 20  # load balancers close connections that are idle for a minute
_BACKLOG_MESSAGES = 16


class Tunnel:
    """One WebSocket, whose messages each belong to a channel. For use on the tunnels' loop."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._arrived: asyncio.Queue[bytes | None] = asyncio.Queue(_BACKLOG_MESSAGES)
        self._has_ended = False
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._ping())]

    async def send(self, channel: int, data: bytes) -> bool:
        """False if the other end is gone. What it sent before can still be received."""
        try:
            await self._socket.send_bytes(bytes([channel]) + data)
        except (OSError, aiohttp.ClientError):
            return False
        return True

    async def receive(self) -> tuple[int, bytes] | None:
        """None after the last message."""
        if self._has_ended or (message := await self._arrived.get()) is None:
            self._has_ended = True
            return None
        return message[0], message[1:]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        with suppress(TimeoutError):  # a peer that does not read is simply cut off
            await asyncio.wait_for(self._socket.close(), 1)
        while not self._arrived.empty():
            self._arrived.get_nowait()
        self._arrived.put_nowait(None)

    async def _listen(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            async for message in self._socket:
                if message.type is aiohttp.WSMsgType.BINARY and message.data:
                    await self._arrived.put(message.data)
        await self._arrived.put(None)

    async def _ping(self) -> None:
        """No answer is awaited, since it would queue behind output that a slow reader holds up."""
        with suppress(OSError, aiohttp.ClientError):
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await self._socket.ping()


class Tunnels:
    def __init__(self, api: Api) -> None:
        self._api = api
        context, server = api.context, urllib3.util.parse_url(api.context.server)
        self._options: dict[str, Any] = {
            "proxy": proxy_for(server, context.cluster.get("proxy-url")),
            "ssl": api.credentials.tls() if server.scheme == "https" else True,
            "server_hostname": context.cluster.get("tls-server-name"),
        }
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="tunnels", daemon=True)
        self._thread.start()
        self._session = self.run(self._new_session())

    def run(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """Await `work` on the loop, from any other thread."""
        if self._loop.is_closed():
            work.close()
            raise UnavailableError("the client is closed")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result(timeout)
        except CancelledError:
            raise UnavailableError("the client is closed") from None
        finally:
            future.cancel()

    async def open(self, path: str, query: Sequence[tuple[str, str]], protocol: str) -> Tunnel:
        api = self._api
        url = f"{api.context.server}{path}?{urlencode(query, errors='surrogateescape')}"
        headers = [("User-Agent", FIELD_MANAGER), *await asyncio.to_thread(api.credentials.headers)]
        try:
            async with asyncio.timeout(_OPENING_SECONDS):
                socket = await self._session.ws_connect(
                    URL(url, encoded=True), protocols=[protocol], headers=headers, **self._options
                )
        except aiohttp.WSServerHandshakeError as error:
            raise UnavailableError(
                f"{api.context.server} did not open a WebSocket ({error.message});"
                " a proxy on the way may not allow them"
            ) from None
        except aiohttp.ClientHttpProxyError as error:  # whose text would show the proxy's password
            raise UnavailableError(f"the proxy refused the connection: {error.message}") from None
        except (OSError, aiohttp.ClientError) as error:
            raise api.silence(error) from error
        return Tunnel(socket)

    def close(self) -> None:
        self.run(self._wind_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _new_session(self) -> aiohttp.ClientSession:
        async def check(response: aiohttp.ClientResponse) -> None:
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise self._api.refusal(response.status, await response.read(), response.url.path)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            raise_for_status=check,
        )

    async def _wind_up(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()
