"""Keeps other sites out: by the name that was called, by who asks, and by what a page may load."""

from dataclasses import dataclass

from aiohttp import hdrs, web
from yarl import URL

from gryvia.console.doors import same_secret
from gryvia.console.sessions import RefusalError

LOOPBACK = ("127.0.0.1", "localhost", "::1")
SAFE_METHODS = (hdrs.METH_GET, hdrs.METH_HEAD)
CSRF_HEADER, CSRF_FIELD = "X-CSRF-Token", "csrf"

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be null
    "Server": "gryvia",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Origins:
    """Where the console may be: at its public address, and on loopback, perhaps by a tunnel."""

    public: URL | None = None

    def of(self, request: web.Request) -> URL:
        """Any other name may be a stranger's, who has pointed it here (DNS rebinding)."""
        host = request.headers.get(hdrs.HOST, "").lower()
        if self.public and host in (self.public.host_port_subcomponent, self.public.raw_authority):
            return self.public.origin()
        try:
            called = URL(f"http://{host}").origin()
        except ValueError:
            called = URL()
        if called.host in LOOPBACK and host == called.host_port_subcomponent:
            return called
        where = self.public or "127.0.0.1 or localhost"
        raise RefusalError(421, "Wrong address", f"This console answers only at {where}.")

    def check_sender(self, request: web.Request) -> None:
        """Another site, or another port of this one, may link to a page and do nothing else."""
        own, headers = str(self.of(request)), request.headers
        is_foreign = headers.get(hdrs.ORIGIN, own) != own or headers.get("Sec-Fetch-Site") in (
            "cross-site",
            "same-site",
        )
        is_link = request.method in SAFE_METHODS and headers.get("Sec-Fetch-Dest") == "document"
        if is_foreign and not is_link:
            raise RefusalError(403, "Refused", "This request came from another site.")


async def check_csrf(request: web.Request, token: str) -> None:
    if request.method in SAFE_METHODS:
        return
    given = request.headers.get(CSRF_HEADER) or await form_field(request, CSRF_FIELD)
    if not same_secret(given, token):
        text = "The page is from an earlier session. Reload it, and try again."
        raise RefusalError(403, "Refused", text)


async def form_field(request: web.Request, name: str) -> str:
    """Empty if there is no such text, or no form."""
    if request.content_type != "application/x-www-form-urlencoded":
        return ""
    try:
        value = (await request.post()).get(name)
    except (ValueError, LookupError):  # not in the character set that it names
        return ""
    return value if isinstance(value, str) else ""


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    if not request.path.startswith("/static/"):
        response.headers[hdrs.CACHE_CONTROL] = "no-store"
