"""Keeps a page current: its address, asked for as an event stream, sends it again as it changes.

Each update is made as the page was, with the viewer's client, so it has the viewer's rights as
they are by then. The events are `page` (the template's block `live`), `beat` (nothing has changed),
`trouble` (why there is no news), `over` (what replaces a page that may no longer be shown) and
`renew` (ask again).
"""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import hdrs, web

from gryvia.client import GryviaError, UnavailableError
from gryvia.console import problems, rendering
from gryvia.console.rendering import Page

EVENT_STREAM = "text/event-stream"
PAUSE_SECONDS = 0.3
"""The least time between two updates, so that a burst of changes shares one."""
LONGEST_REST = 4
STREAM_SECONDS = 60
"""The browser then asks again, and so has to show again that it is signed in."""
CLOSING = web.AppKey("closing", asyncio.Event)

View = Callable[[], Page]
"""It may block, and is run in a thread."""


async def serve(
    request: web.Request,
    view: View,
    *,
    every: float = 2,
    changes: Callable[[], object] = lambda: None,
) -> web.StreamResponse:
    """The page, or its updates: `every` so many seconds, and when `changes` gives a new value."""
    if request.headers.get(hdrs.ACCEPT) != EVENT_STREAM:
        return await rendering.show(request, view)
    stream = web.StreamResponse(
        headers={hdrs.CONTENT_TYPE: EVENT_STREAM, "X-Accel-Buffering": "no"}
    )
    await stream.prepare(request)
    closing, end = request.app[CLOSING], time.monotonic() + STREAM_SECONDS
    sent = None
    with suppress(ConnectionError):
        while not closing.is_set():
            seen, began = changes(), time.monotonic()
            update = await asyncio.to_thread(_update, request, view)
            event, text = ("beat", "") if update == sent and update[0] == "page" else update
            await stream.write(_event(event, text))
            if event == "over":
                break
            if time.monotonic() > end:
                await stream.write(_event("renew", ""))
                break
            sent = update
            # A page that is costly to make is made less often.
            await asyncio.sleep(PAUSE_SECONDS + min(2 * (time.monotonic() - began), LONGEST_REST))
            due = began + every
            while time.monotonic() < due and changes() == seen and not closing.is_set():  # noqa: ASYNC110
                await asyncio.sleep(PAUSE_SECONDS)
    return stream


def _update(request: web.Request, view: View) -> tuple[str, str]:
    try:
        return "page", rendering.block(request, view(), "live")
    except UnavailableError as error:
        return "trouble", problems.sentence(str(error))
    except GryviaError as error:
        return "over", rendering.block(request, problems.page_for(error), "main")


def _event(name: str, text: str) -> bytes:
    # As JSON, no line break in the text can end the event.
    return f"event: {name}\ndata: {json.dumps(text, ensure_ascii=False)}\n\n".encode()
