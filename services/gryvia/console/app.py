"""Puts the console's pages together."""

import asyncio
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Middleware

from gryvia.console import live, pods, problems, rendering, shelf
from gryvia.console.cluster import page as cluster
from gryvia.console.jobs import actions, detail, listing, submitting

ROUTES: list[web.RouteTableDef] = [
    listing.routes,
    detail.routes,
    actions.routes,
    submitting.routes,
    cluster.routes,
    *pods.ROUTES,
]


def make_app(*guards: Middleware) -> web.Application:
    """The guards come first, and have to give each request for a page its viewer."""
    app = web.Application(middlewares=[*guards, rendering.in_viewers_zone, problems.explained])
    app[live.CLOSING] = asyncio.Event()
    app.cleanup_ctx.append(shelf.kept)
    app.on_shutdown.append(_end_streams)
    app.router.add_get("/", _home)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    for routes in ROUTES:
        app.add_routes(routes)
    return app


async def _home(_: web.Request) -> web.Response:
    raise web.HTTPFound("/jobs")


async def _end_streams(app: web.Application) -> None:
    app[live.CLOSING].set()
