"""The link between two clusters: a proxy on loopback before the colony's API server."""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress

import aiohttp
from aiohttp import web


class Link:
    """It ends TLS with the API server's own certificate, so that it can tell requests apart."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._loop = asyncio.new_event_loop()
        self._transports = set()
        self._is_cut = self._is_silent = False
        self._cut_after = None
        self.unanswered = 0
        """How many requests have gone into the silence."""

    def cut(self, *, silently=False):
        """Connections are reset or, as when packets are dropped, get no answer."""
        self._call(self._cut(silently))

    def cut_after(self, method, ending):
        """The next such request is carried out, and its reply is lost with the link."""
        self._cut_after = method, ending

    def restore(self):
        self._call(self._restore())

    @property
    def is_cut(self):
        return self._is_cut

    @contextmanager
    def serving(self):
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        self._call(self._start())
        try:
            yield self
        finally:
            self._call(self._stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    def _call(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _start(self):
        credential = self._cluster.layout.credential
        own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        own.load_cert_chain(credential("server.crt"), credential("server.key"))
        trusting = ssl.create_default_context(cafile=credential("ca.crt"))
        self._session = aiohttp.ClientSession(
            f"https://{self._cluster.state().address('kube-apiserver')}",
            connector=aiohttp.TCPConnector(ssl=trusting),
        )
        server = web.Server(self._relay, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=own).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        self._drop_connections()
        await self._runner.cleanup()
        await self._session.close()

    async def _cut(self, silently):
        self._is_cut, self._is_silent = True, silently
        self._drop_connections()

    async def _restore(self):
        if self._is_cut:
            self._is_cut = False
            self._drop_connections()

    def _drop_connections(self):
        while self._transports:
            with suppress(AttributeError):  # Python 3.11.2 fails on one that is closed
                self._transports.pop().abort()

    async def _relay(self, request):
        if request.transport:
            self._transports.add(request.transport)
        if self._is_cut:
            self.unanswered += 1
            if not self._is_silent:
                self._drop_connections()
            await asyncio.Event().wait()  # until the connection goes
        wanted = ("Authorization", "Content-Type")
        headers = {name: request.headers[name] for name in wanted if name in request.headers}
        async with self._session.request(
            request.method, request.rel_url, data=await request.read(), headers=headers
        ) as answer:
            if self._cut_after == (request.method, request.path.rpartition("/")[2]):
                self._cut_after = None
                await self._cut(silently=False)
            response = web.StreamResponse(status=answer.status)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            return response
