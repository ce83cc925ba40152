"""Opens one connection to NATS, or says why not without ever showing the credential."""

import asyncio
import logging
import re
import ssl
from collections.abc import Callable
from contextlib import suppress

import nats.errors
from nats.aio.client import Client as Nats

from gryvia.client.discovery import CA_VARIABLE, BusEndpoint
from gryvia.client.errors import CredentialError, UnavailableError

CONNECT_SECONDS = 5

_SERVER = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d+)?(?=$|[/?])")
_USER = re.compile(r"\w+://([a-z0-9-]+):[^@]*@")


async def connect(
    endpoint: BusEndpoint, on_error: Callable[[Exception], None] = lambda _: None
) -> Nats:
    """A connection that does not come back by itself once it is lost."""
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    servers = [each.strip() for each in endpoint.url.split(",")]
    connection = Nats()
    errors: list[Exception] = []

    async def note(error: Exception) -> None:
        errors[:] = [error]
        on_error(error)

    try:
        async with asyncio.timeout(CONNECT_SECONDS * len(servers)):
            await connection.connect(
                servers[0] if len(servers) == 1 else servers,
                name="gryvia-client",
                error_cb=note,
                tls=ssl.create_default_context(cadata=endpoint.ca) if endpoint.ca else None,
                connect_timeout=CONNECT_SECONDS,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
            )
    except (nats.errors.Error, OSError, ValueError) as error:
        failure = _explained(errors[0] if errors else error, f"the bus at {address(endpoint.url)}")
        await hang_up(connection)
        raise failure from None  # not chained, because the library's errors can quote the URL
    return connection


async def hang_up(connection: Nats) -> None:
    with suppress(Exception):  # it may never have been open, and is of no more use
        await asyncio.wait_for(connection.close(), 1)


def address(url: str) -> str:
    """The (last) server of a bus URL, without its credentials."""
    # Cut at the last @ of all, so that not even a malformed password shows.
    server = _SERVER.match(url.rpartition("@")[2].rpartition("://")[2])
    return server[0] if server else "the configured address"


def user_in(url: str) -> str:
    return found[1] if (found := _USER.match(url)) else ""


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The way in which nats-py starts TLS has asyncio warn whenever such a connection ends."""
    return "eof_received()" not in str(record.msg)


def _explained(error: Exception, bus: str) -> UnavailableError:
    text = str(error).lower()
    if "authentication timeout" in text:  # the server stopped waiting, and never saw them
        return UnavailableError(f"{bus} was reached too slowly to sign in")
    if "authorization" in text or "authentication" in text:
        return CredentialError(f"{bus} does not accept the credentials")
    if isinstance(error, ssl.SSLCertVerificationError):
        why = f"{error.verify_message}; see {CA_VARIABLE}"
        return UnavailableError(f"{bus} has a certificate that is not trusted ({why})")
    if "cadata" in text:
        return UnavailableError(f"{bus} cannot be checked: {CA_VARIABLE} holds no certificate")
    if (isinstance(error, ValueError) and not isinstance(error, OSError)) or "invalid" in text:
        return UnavailableError(f"{bus} has a URL that is not valid")
    return UnavailableError(f"{bus} is down")
