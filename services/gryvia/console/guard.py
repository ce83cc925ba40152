"""Stands before every page: it finds the request's viewer, or turns the request away."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gryvia.client import ForbiddenError, GryviaError
from gryvia.console import origins, problems, rendering
from gryvia.console.doors import Door, LinkDoor, ProxyDoor, TokenDoor
from gryvia.console.origins import Origins
from gryvia.console.rendering import Page
from gryvia.console.sessions import RefusalError, Session, Sessions
from gryvia.console.viewer import VIEWER, Viewer
from gryvia.kubeconfig.contexts import Context

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
PROBES = ("/healthz", "/readyz")
IDENTIFY_SECONDS = 60
"""How long a session outlasts its token. Every read and write fails at once all the same."""
SWEEP_SECONDS = 30
SIGN_INS_AT_ONCE = 4


class Guard:
    def __init__(self, door: Door, places: Origins, namespaces: Sequence[str] = ()) -> None:
        self._door, self._origins, self._namespaces = door, places, namespaces
        self._sessions = Sessions()
        self._signing_in = asyncio.Semaphore(SIGN_INS_AT_ONCE)

    def install(self, app: web.Application) -> None:
        app.on_response_prepare.append(origins.add_headers)
        app.cleanup_ctx.append(self._sweeping)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in PROBES:  # the kubelet calls the pod's own address
            return web.Response(text="ok")
        try:
            self._origins.check_sender(request)
            if isinstance(request.match_info.route.resource, web.StaticResource):
                return await handler(request)
            if (request.method, request.path) == (hdrs.METH_GET, SIGN_IN):
                return await self._open_link(request)
            if (request.method, request.path) == (hdrs.METH_POST, SIGN_IN):
                return await self._take_form(request)
            session = await self._session_of(request)
            with self._sessions.serving(session):
                await origins.check_csrf(request, session.viewer.csrf_token)
                if (request.method, request.path) == (hdrs.METH_POST, SIGN_OUT):
                    return self._sign_out(request, session)
                request[VIEWER] = session.viewer
                return await handler(request)
        except RefusalError as refusal:
            return self._refuse(request, refusal)

    async def _session_of(self, request: web.Request) -> Session:
        sessions = self._sessions
        if context := self._door.carried_by(request):
            secret = json.dumps(context.user)
            session = sessions.find(secret) or await self._begin(secret, context)
        elif not (found := sessions.find(self._cookie_secret(request))):
            raise RefusalError(401, "Sign in", "")
        else:
            session = found
        if sessions.clock() - session.identified > IDENTIFY_SECONDS:
            session.identified = sessions.clock()
            with suppress(GryviaError):  # an outage signs nobody out
                if not await asyncio.to_thread(session.viewer.is_known):
                    sessions.end(session)
                    raise RefusalError(401, "Sign in", "The cluster no longer accepts your login.")
        return session

    async def _begin(self, secret: str, context: Context) -> Session:
        try:
            async with self._signing_in:
                viewer = await asyncio.to_thread(Viewer.identified, context, self._namespaces)
        except ForbiddenError as error:
            if isinstance(self._door, TokenDoor):
                text = "The cluster does not accept that token. It may have expired."
                raise RefusalError(401, "Sign in", text) from error
            raise RefusalError(403, "Not signed in", problems.sentence(str(error))) from error
        except GryviaError as error:
            text = problems.sentence(str(error))
            raise RefusalError(503, "The cluster cannot be reached", text) from error
        return self._sessions.begin(secret, viewer)

    async def _open_link(self, request: web.Request) -> web.StreamResponse:
        if isinstance(self._door, LinkDoor) and (code := request.query.get("code")):
            return await self._sign_in(request, self._door.redeem(code), "/")
        if isinstance(self._door, ProxyDoor):
            return _redirect("/")
        return self._form(request, 200)

    async def _take_form(self, request: web.Request) -> web.StreamResponse:
        match self._door:
            case LinkDoor():
                self._door.offer()
                return self._form(request, 200, news="A link is now in the console's terminal.")
            case TokenDoor():
                context = self._door.redeem(await origins.form_field(request, "token"))
                return await self._sign_in(request, context, _next_page(request))
            case ProxyDoor():
                return _redirect("/")

    async def _sign_in(self, request: web.Request, context: Context, page: str) -> web.Response:
        secret = secrets.token_urlsafe(32)
        await self._begin(f"cookie {secret}", context)
        if earlier := self._sessions.find(self._cookie_secret(request)):
            self._sessions.end(earlier)
        return self._with_cookie(request, _redirect(page), secret)

    def _sign_out(self, request: web.Request, session: Session) -> web.StreamResponse:
        self._sessions.end(session)
        if self._door.carried_by(request):
            text = "Your proxy will sign you in again, until you sign out there too."
            return problems.problem(request, 200, "Signed out of the console", text)
        return self._with_cookie(request, _redirect(SIGN_IN), "")

    def _refuse(self, request: web.Request, refusal: RefusalError) -> web.StreamResponse:
        if refusal.status == 401 and request.headers.get(hdrs.ACCEPT) != "application/json":
            return self._form(request, 401, trouble=refusal.text)
        text = refusal.text or "You are signed out. Reload the page to sign in."
        return problems.problem(request, refusal.status, refusal.title, text)

    def _form(self, request: web.Request, status: int, **said: str) -> web.Response:
        values = {"door": self._door.name, "next": _next_page(request), "said": said}
        return rendering.respond(request, Page("sign_in.html", status, **values))

    def _cookie_name(self, request: web.Request) -> str:
        """Cookies know no ports, so two consoles on one machine need two names."""
        origin = self._origins.of(request)
        return "__Host-gryvia" if origin.scheme == "https" else f"gryvia-{origin.port}"

    def _cookie_secret(self, request: web.Request) -> str:
        """Marked, so that no cookie can spell what finds the session of a proxy's user."""
        return f"cookie {request.cookies.get(self._cookie_name(request), '')}"

    def _with_cookie(self, request: web.Request, answer: web.Response, value: str) -> web.Response:
        answer.set_cookie(
            self._cookie_name(request),
            value,
            max_age=None if value else 0,
            secure=self._origins.of(request).scheme == "https",
            httponly=True,
            samesite="Lax",  # so that a link from a chat finds the viewer signed in
        )
        return answer

    async def _sweeping(self, _app: web.Application) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                self._sessions.end_expired()

        task = asyncio.create_task(sweep())
        yield
        task.cancel()
        self._sessions.end_all()


def _next_page(request: web.Request) -> str:
    """The page that was asked for before signing in. It is never another site's."""
    if request.path == SIGN_IN:
        page = request.query.get("next", "/")
    else:
        page = request.raw_path if request.method == hdrs.METH_GET else "/"
    is_own = page[:1] == "/" and page[1:2] not in ("/", "\\")
    return page if is_own and page.isascii() and page.isprintable() else "/"


def _redirect(page: str) -> web.Response:
    return web.Response(status=303, headers={hdrs.LOCATION: page})
