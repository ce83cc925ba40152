"""What went wrong, as a page or, for a script that asks for it, as JSON with a `message`."""

import logging
import re
from http import HTTPStatus

from aiohttp import hdrs, web

from gryvia.client import errors
from gryvia.console.rendering import Handler, Page, respond

_KINDS = {
    errors.ForbiddenError: (HTTPStatus.FORBIDDEN, "You lack the right to this"),
    errors.JobDeletedError: (HTTPStatus.NOT_FOUND, "This job is gone"),
    errors.NotFoundError: (HTTPStatus.NOT_FOUND, "Not found"),
    errors.InvalidError: (HTTPStatus.BAD_REQUEST, "That cannot be done"),
    errors.ConflictError: (HTTPStatus.CONFLICT, "That cannot be done now"),
    errors.UnavailableError: (HTTPStatus.SERVICE_UNAVAILABLE, "The cluster does not answer"),
    errors.GryviaError: (HTTPStatus.BAD_GATEWAY, "That did not work"),
}

_log = logging.getLogger("gryvia.console")


def sentence(message: str) -> str:
    """The client's messages are written to follow `error:`. One may begin with a name."""
    message = re.sub("`((?:gryvia|kubectl) [^`]+)`", r"“\1”", message)
    first, space, rest = message.partition(" ")
    if first in ("the", "there", "this", "that", "you", "a", "an", "no", "cannot"):
        first = first.capitalize()
    return f"{first}{space}{rest}{'' if message.endswith(('.', '?')) else '.'}"


def page_for(error: errors.GryviaError) -> Page:
    status, title = next(about for kind, about in _KINDS.items() if isinstance(error, kind))
    return Page("problem.html", status, title=title, text=sentence(str(error)))


def problem(request: web.Request, status: int, title: str, text: str) -> web.Response:
    return _answer(request, Page("problem.html", status, title=title, text=text))


@web.middleware
async def explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except errors.GryviaError as error:
        return _answer(request, page_for(error))
    except web.HTTPNotFound:
        return problem(request, HTTPStatus.NOT_FOUND, "Not found", "There is no such page.")
    except web.HTTPError as error:
        return problem(request, error.status, error.reason, error.text or "")
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        if request.writer.output_size:  # too late for another answer
            raise
        _log.exception("%s %s failed", request.method, request.path)
        text = "This is a fault in the console. Its log has the details."
        return problem(request, HTTPStatus.INTERNAL_SERVER_ERROR, "Something went wrong", text)


def _answer(request: web.Request, page: Page) -> web.Response:
    if request.headers.get(hdrs.ACCEPT) == "application/json":
        return web.json_response({"message": page.values["text"]}, status=page.status)
    return respond(request, page)
