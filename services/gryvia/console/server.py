"""Runs the console behind its guard."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from aiohttp import web

from gryvia.console.app import make_app
from gryvia.console.doors import LinkDoor
from gryvia.console.guard import SIGN_IN, Guard
from gryvia.console.origins import Origins
from gryvia.console.viewer import Viewer
from gryvia.kubeconfig.contexts import Context

HOST = "127.0.0.1"
THREADS = 64
"""Nearly all of a thread's time is spent waiting for the API server."""
MOST_HEADER_BYTES = 2**15
"""A token with many groups is long, and so is a proxy's cookie."""


@asynccontextmanager
async def serving(guard: Guard, host: str, port: int) -> AsyncIterator[int]:
    """Gives the port, which for 0 is any free one."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS, "console"))
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # a full pool is no fault
    app = make_app(guard.middleware)
    guard.install(app)
    runner = web.AppRunner(
        app,
        access_log=None,  # it would hold the links' codes
        handler_cancellation=True,
        shutdown_timeout=1,
        auto_decompress=False,  # so that a body is as long as it says
        max_field_size=MOST_HEADER_BYTES,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def serve_locally(context: Context, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM. `announce` is given each link to sign in with."""
    Viewer.identified(context).close()  # a wrong kubeconfig is better told here than in a browser

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        door = LinkDoor(context, lambda code: announce(f"{address}{SIGN_IN}?code={code}"))
        async with serving(Guard(door, Origins()), HOST, port) as bound:
            address = f"http://{HOST}:{bound}"
            door.offer()
            await stop.wait()

    asyncio.run(run())
