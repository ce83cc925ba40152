"""A loopback relay, through which a connection can be cut or overheard from outside."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from gryvia.local.state import LOOPBACK

Gate = Callable[[bytes], bool]
_CHUNK = 2**18


def _always(_chunk: bytes) -> bool:
    return True


class Relay:
    """Like a Kubernetes Service, it gives each connection to any server that takes it.

    `gate` sees what clients send. Once it refuses a chunk, nothing more passes until `mend`.
    """

    def __init__(self, servers: Sequence[int], gate: Gate = _always) -> None:
        self.port = 0
        self._servers = servers
        self._gate = gate
        self._is_cut = False
        self._ends: set[asyncio.StreamWriter] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with await asyncio.start_server(self._connect, LOOPBACK, 0) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield
            finally:
                self.cut()

    def cut(self) -> None:
        self._is_cut = True
        for end in self._ends:
            end.transport.abort()

    def mend(self) -> None:
        self._is_cut = False

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = [writer]
        try:
            if (server := await self._dial()) is None:
                return
            ends.append(server[1])
            if not self._is_cut:
                self._ends.update(ends)
                await asyncio.gather(
                    self._copy(reader, server[1], self._gate),
                    self._copy(server[0], writer, _always),
                )
        except asyncio.CancelledError:
            pass  # the run is over, and asyncio would log a handler that ends cancelled
        finally:
            self._ends.difference_update(ends)
            for end in ends:
                end.close()

    async def _dial(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        for port in random.sample(self._servers, len(self._servers)):
            with suppress(OSError):
                return await asyncio.open_connection(LOOPBACK, port)
        return None

    async def _copy(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, gate: Gate
    ) -> None:
        with suppress(OSError):
            while chunk := await source.read(_CHUNK):
                self._is_cut = self._is_cut or not gate(chunk)
                if not self._is_cut:
                    sink.write(chunk)
                    await sink.drain()
        sink.close()
