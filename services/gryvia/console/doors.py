"""The three ways to learn who a viewer is. Each ends in the Kubernetes credentials to act with."""

import hmac
import re
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import ClassVar

from aiohttp import hdrs, web

from gryvia.console.sessions import RefusalError
from gryvia.kubeconfig.contexts import Context

LINK_SECONDS = 600
PROXY_SECRET_HEADER = "X-Gryvia-Proxy-Secret"

_TOKEN = re.compile(r"[!-~]{1,16384}")
_USER = re.compile(r"[!-~]([ -~]{0,251}[!-~])?")


def same_secret(given: object, known: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(
        given.encode(errors="replace"), known.encode()
    )


@dataclass
class LinkDoor:
    """For `gryvia console`: whoever can read its terminal gets its kubeconfig's rights."""

    name: ClassVar[str] = "link"

    context: Context
    announce: Callable[[str], None]
    """Shows the link with this code."""
    clock: Callable[[], float] = time.monotonic
    _code: str = field(default="", init=False, repr=False)
    _expires: float = field(default=0, init=False)

    def offer(self) -> None:
        """A code that is still good stays so, because anyone on this machine may ask for this."""
        if not self._is_open():
            self._code, self._expires = secrets.token_urlsafe(32), self.clock() + LINK_SECONDS
        self.announce(self._code)

    def redeem(self, code: str) -> Context:
        if not (self._is_open() and same_secret(code, self._code)):
            raise RefusalError(401, "Sign in", "That link has been used, or has expired.")
        self._code = ""
        return self.context

    def carried_by(self, request: web.Request) -> None:
        return None

    def _is_open(self) -> bool:
        return bool(self._code) and self.clock() < self._expires


@dataclass
class TokenDoor:
    """A viewer's own bearer token, which only the API server judges."""

    name: ClassVar[str] = "token"

    cluster: Context

    def redeem(self, token: str) -> Context:
        # Without a token, the API server would answer as it does to anyone.
        if not _TOKEN.fullmatch(token := token.strip()):
            raise RefusalError(401, "Sign in", "That is not a token. Paste it on one line.")
        return replace(self.cluster, user={"token": token}, bus_url=None)

    def carried_by(self, request: web.Request) -> Context | None:
        """A proxy that passes the token on needs no trust."""
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        return self.redeem(token) if scheme.lower() == "bearer" else None


@dataclass
class ProxyDoor:
    """A proxy names the viewer, and the console impersonates them."""

    name: ClassVar[str] = "proxy"

    own: Context
    secret: str = field(repr=False)
    user_header: str
    groups_header: str
    groups: Collection[str]
    """Those that may be passed on. A viewer's others count for nothing."""

    def carried_by(self, request: web.Request) -> Context:
        headers = request.headers
        if not same_secret(headers.get(PROXY_SECRET_HEADER), self.secret):
            raise _not_by_proxy("This request did not come through the console's proxy.")
        # With no name, the console would act as itself. With two, one may be the browser's.
        names = headers.getall(self.user_header, [])
        if len(names) != 1 or "," in names[0] or not _USER.fullmatch(names[0]):
            raise _not_by_proxy(f"The proxy must name one user, in ASCII, in {self.user_header}.")
        if names[0].startswith("system:"):
            raise _not_by_proxy('Names that start with "system:" are Kubernetes\'s own.')
        claimed = ",".join(headers.getall(self.groups_header, [])).split(",")
        groups = sorted({group.strip() for group in claimed}.intersection(self.groups))
        user = self.own.user | {"as": names[0], "as-groups": groups}
        return replace(self.own, user=user, bus_url=None)


def _not_by_proxy(text: str) -> RefusalError:
    return RefusalError(403, "Not signed in", text)


Door = LinkDoor | TokenDoor | ProxyDoor
