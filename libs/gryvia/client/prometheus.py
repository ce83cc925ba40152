"""Finds the Prometheus that has the GPUs' metrics, and asks it."""

import ipaddress
import json
import math
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote

import urllib3

from gryvia.client.errors import GryviaError, InvalidError, Notify
from gryvia.client.link import Link
from gryvia.client.transport import pool_through, proxy_for, reason_of, root_cause
from gryvia.insight.dcgm import Sample, Source
from gryvia.schema.words import clipped

URL_VARIABLE = "GRYVIA_PROMETHEUS_URL"
TOKEN_VARIABLE = "GRYVIA_PROMETHEUS_TOKEN"
CA_VARIABLE = "GRYVIA_PROMETHEUS_CA_FILE"
TIMEOUT = urllib3.Timeout(connect=5, read=30)
MAX_ANSWER_BYTES = 64 * 2**20
MAX_FILE_BYTES = 2**20

_TOKEN = re.compile(r"[!-~]{1,16384}")


class MetricsError(GryviaError):
    """There are no metrics to be had. A report says why, and goes on without them."""


@dataclass(frozen=True)
class Prometheus:
    """What is left out comes from the environment, and then from the installation."""

    url: str | None = field(default=None, repr=False)
    """It may hold a user and password."""
    token: str | None = field(default=None, repr=False)
    ca_file: str | os.PathLike[str] | None = None


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """A token or certificates, less what editors add. They are ASCII."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"cannot read {what} in {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise InvalidError(f"{path} has over {MAX_FILE_BYTES} bytes, too many for {what}")
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    if not (text := data.decode(encoding, errors="replace").strip()):
        raise InvalidError(f"{path} is empty, and should hold {what}")
    return "\n".join(text.splitlines())


class Queries:
    """A connection for instant queries. It never follows a redirect, which could leak a token."""

    def __init__(self, url: str, token: str | None, ca: str | None, notify: Notify) -> None:
        server = _parse(url)
        self.url = server._replace(auth=None).url.rstrip("/")
        self._headers = _login(server, token)
        self._notify = notify
        self._warned: set[str] = set()
        tls = _trusting(ca) if ca or server.scheme == "https" else None
        self._pool = urllib3.PoolManager(ssl_context=tls)
        if proxy := proxy_for(server):
            self._pool = pool_through(_parse(proxy, "the proxy"), ssl_context=tls)

    def close(self) -> None:
        self._pool.clear()

    def ask(self, query: str, time: datetime | None = None) -> list[Sample]:
        """Without a time, as of Prometheus's own clock."""
        status, body = self._send({"query": query} | ({"time": time.isoformat()} if time else {}))
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise MetricsError(self._refusal(status))
        try:
            answer = json.loads(body)
            if answer["status"] != "success":
                raise MetricsError(f"{self._name} failed: {clipped(str(answer['error']))}")
            samples = [
                Sample({str(k): str(v) for k, v in it["metric"].items()}, float(it["value"][1]))
                for it in answer["data"]["result"]
            ]
            warnings = set(map(str, answer.get("warnings") or ()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise MetricsError(
                f"{self.url} does not answer as Prometheus does (HTTP {status}). The URL should be"
                " what comes before /api/v1/query."
            ) from None
        for warning in sorted(warnings - self._warned):
            self._notify(f"Prometheus warns, so figures may be missing: {clipped(warning)}")
        self._warned |= warnings
        return [sample for sample in samples if math.isfinite(sample.value)]

    @property
    def _name(self) -> str:
        return f"Prometheus at {self.url}"

    def _send(self, fields: dict[str, str]) -> tuple[int, bytes]:
        try:
            with self._pool.request(
                "GET",
                f"{self.url}/api/v1/query",
                fields=fields,
                headers=self._headers,
                timeout=TIMEOUT,
                retries=False,
                redirect=False,
                preload_content=False,
            ) as response:
                body = response.read(MAX_ANSWER_BYTES + 1)
        except urllib3.exceptions.HTTPError as error:
            raise MetricsError(self._silence(error)) from error
        if len(body) > MAX_ANSWER_BYTES:
            raise MetricsError(f"{self._name} sent more than {MAX_ANSWER_BYTES // 2**20} MiB.")
        return response.status, body

    def _refusal(self, status: int) -> str:
        if self._headers:
            return f"{self._name} does not accept the credential (HTTP {status})."
        return (
            f"{self._name} asks for a credential (HTTP {status}). Give a token with"
            f" --prometheus-token-file, or set both {URL_VARIABLE} and {TOKEN_VARIABLE}."
        )

    def _silence(self, error: BaseException) -> str:
        error = root_cause(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"{self._name} is not trusted: {error.verify_message.rstrip('.')}. Name its CA with"
                f" --prometheus-ca-file or {CA_VARIABLE}."
            )
        if isinstance(error, TimeoutError):
            return f"{self._name} does not answer in time."
        reason = clipped(reason_of(error))
        return (
            f"{self._name} does not answer: {reason}. If it is reachable only inside the cluster,"
            " use `kubectl port-forward` and --prometheus."
        )


@contextmanager
def asking(link: Link, given: Prometheus | str | None, source: Source) -> Iterator[Queries | None]:
    """A connection if there is one. Where it leads, and what went wrong, is noted in `source`."""
    queries = None
    try:
        queries = _connect(link, given if isinstance(given, Prometheus) else Prometheus(given))
        source.url = queries.url
    except MetricsError as error:
        source.problem = str(error)
    try:
        yield queries
    except MetricsError as error:
        source.problem = str(error)
    finally:
        if queries:
            queries.close()


def _connect(link: Link, given: Prometheus) -> Queries:
    ca_file = given.ca_file or os.environ.get(CA_VARIABLE)
    ca = read_text(ca_file, "Prometheus's certificates") if ca_file else None
    url = (os.environ.get(URL_VARIABLE) or None) if given.url is None else given.url
    if url is not None:
        return Queries(url, given.token or os.environ.get(TOKEN_VARIABLE), ca, link.notify)

    installation = link.installation()
    if not (installation and installation.prometheus_url):
        raise MetricsError(
            f"No Prometheus is known. Name one with --prometheus or {URL_VARIABLE}, or for all"
            " users with the chart's value monitoring.prometheus.url."
        )
    if os.environ.get(TOKEN_VARIABLE) and not given.token:
        # It outlives a change of context, and is not for every cluster's administrator to see.
        link.notify(f"{TOKEN_VARIABLE} is sent only to a URL that you name, as in {URL_VARIABLE}.")
    ca = ca or installation.prometheus_ca or None
    try:
        return Queries(installation.prometheus_url, given.token, ca, link.notify)
    except InvalidError as error:
        raise MetricsError(f"The installation's Prometheus cannot be used: {error}.") from error


def _parse(url: str, what: str = "Prometheus") -> urllib3.util.Url:
    with suppress(urllib3.exceptions.LocationParseError):
        server = urllib3.util.parse_url(url)
        is_plain = len(url) <= 2048 and not re.search(r"[\s?#]", url)
        if server.scheme in ("http", "https") and server.host and is_plain:
            return server
    # Without the URL, which may hold a password.
    raise InvalidError(f"the URL of {what} must look like https://host, with any :port and /path")


def _login(server: urllib3.util.Url, token: str | None) -> dict[str, str]:
    if not (token or server.auth):
        return {}
    if server.scheme != "https" and not _is_loopback(server.host or ""):
        raise InvalidError("a credential for Prometheus is sent only over https, or to localhost")
    if not token:
        return urllib3.make_headers(
            basic_auth=unquote(server.auth or ""), basic_auth_encoding="utf8"
        )
    if server.auth:
        raise InvalidError("give Prometheus a token, or a password in its URL, but not both")
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InvalidError("the token for Prometheus must be one word of up to 16384 ASCII signs")
    return {"Authorization": f"Bearer {token}"}


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def _trusting(ca: str | None) -> ssl.SSLContext:
    try:
        tls = ssl.create_default_context(
            cadata=ca and (ca.encode("ascii", "ignore").decode() or "?")
        )
    except (ssl.SSLError, ValueError) as error:
        raise InvalidError("the certificates for Prometheus are not in PEM format") from error
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as for the API server
    return tls
