"""Turns a template and its values into HTML. Every value is escaped."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import jinja2
from aiohttp import web

from gryvia.console.charts import percent
from gryvia.console.viewer import VIEWER
from gryvia.schema.words import count, figure
from gryvia.wording import outlook, words

ZONE_COOKIE = "gryvia_zone"

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gryvia.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {"age": words.age, "clock": words.clock, "counted": count, "figure": figure}
TEMPLATES.filters["percent"] = percent
TEMPLATES.globals |= {"words": words, "outlooks": outlook}
TEMPLATES.globals["ui"] = TEMPLATES.get_template("macros.html").module


class Page:
    def __init__(self, template: str, /, status: int = 200, **values: object) -> None:
        self.template = TEMPLATES.get_template(template)
        self.status = status
        self.values = values


def respond(request: web.Request, page: Page) -> web.Response:
    html = page.template.render(_values(request, page))
    return web.Response(text=html, status=page.status, content_type="text/html")


async def show(request: web.Request, view: Callable[[], Page]) -> web.Response:
    """For a view that blocks, as the client does."""
    return await asyncio.to_thread(lambda: respond(request, view()))


def block(request: web.Request, page: Page, name: str) -> str:
    context = page.template.new_context(_values(request, page))
    return "".join(page.template.blocks[name](context))


def _values(request: web.Request, page: Page) -> dict[str, object]:
    viewer = request.get(VIEWER)
    return {
        "path": request.path,
        "status": page.status,
        "viewer_name": viewer.name if viewer else None,
        "csrf": viewer.csrf_token if viewer else "",
        **page.values,
    }


@web.middleware
async def in_viewers_zone(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Times of day are the browser's, which need not be this machine's."""
    zone = None
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        zone = ZoneInfo(request.cookies.get(ZONE_COOKIE, ""))
    words.ZONE.set(zone)
    return await handler(request)
