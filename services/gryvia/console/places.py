"""Which namespace a page is about."""

from contextlib import suppress

from aiohttp import web

from gryvia.client import ForbiddenError, jobs
from gryvia.console.shelf import Shelf
from gryvia.console.viewer import Act, viewer_of
from gryvia.schema.kinds import NAMESPACE
from gryvia.schema.names import DNS_LABEL

ALL = "*"
COOKIE = "gryvia_namespace"
"""The list of jobs sets it, so that other pages go on in the same namespace."""


def chosen(request: web.Request) -> str | None:
    """None is all of them."""
    if not (name := request.query.get("namespace", "").strip()):
        last = request.cookies.get(COOKIE, "")
        name = last if last == ALL or DNS_LABEL.fullmatch(last) else viewer_of(request).namespace
    return None if name == ALL else jobs.checked_name("namespace", name)


def one(request: web.Request) -> str:
    return chosen(request) or viewer_of(request).namespace


def of_job(request: web.Request) -> tuple[str, str]:
    """Its namespace and name, from the path."""
    path = request.match_info
    return jobs.checked_name("namespace", path["namespace"]), jobs.checked_name("job", path["name"])


def offered(shelf: Shelf) -> list[str] | None:
    """None if the viewer may not list them, and so has to type one."""

    def ask() -> list[str]:
        items = shelf.viewer.api.items(NAMESPACE, only_metadata=True)
        return [item["metadata"]["name"] for item in items]

    if shelf.viewer.may(Act("list", NAMESPACE)):
        with suppress(ForbiddenError):
            return shelf.recent("namespaces", ask, 10)
    return None
