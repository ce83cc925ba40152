"""Synchronous requests to the Kubernetes API, in raw JSON."""

import json
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from http.client import IncompleteRead
from typing import TypedDict, Unpack
from urllib.parse import urlencode

import urllib3

from gryvia.access import quota_policy
from gryvia.client import errors
from gryvia.client.transport import open_pool, reason_of, root_cause
from gryvia.kubeconfig.contexts import START_LOCAL, Context
from gryvia.kubeconfig.credentials import Credentials
from gryvia.schema.kinds import GROUP, Json, Kind

FIELD_MANAGER = "gryvia"
CONNECT_SECONDS = 5.0
PAGE_SIZE = 500

Params = Mapping[str, str | int | None]

_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
# Only a request that the server turned away unread is safe to repeat.
_RETRIES = urllib3.Retry(
    total=3,
    connect=0,
    read=0,
    other=0,
    allowed_methods=None,
    status_forcelist=[HTTPStatus.TOO_MANY_REQUESTS],
    backoff_factor=0.5,
    respect_retry_after_header=False,
    raise_on_status=False,
)


class Query(TypedDict, total=False):
    labels: str | None
    fields: str | None
    only_metadata: bool
    seconds: float
    """How long to wait for each page, in place of the usual time."""


class Api:
    def __init__(self, context: Context, request_seconds: float) -> None:
        self.context = context
        self._seconds = request_seconds
        self.credentials = Credentials(context)
        self._clock_offset = timedelta()

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        return open_pool(self.context, self.credentials)

    def close(self) -> None:
        if pool := self.__dict__.pop("_pool", None):
            pool.clear()

    def now(self) -> datetime:
        """The time by the server's clock, to the second, as of its last answer."""
        return datetime.now(UTC) + self._clock_offset

    def get(self, kind: Kind, namespace: str | None, name: str) -> Json:
        return self._json("GET", kind.path(namespace, name))

    def items(self, kind: Kind, namespace: str | None = None, **query: Unpack[Query]) -> list[Json]:
        return self.listing(kind, namespace, **query)[0]

    def listing(
        self, kind: Kind, namespace: str | None = None, **query: Unpack[Query]
    ) -> tuple[list[Json], str]:
        """Every matching object, and the version to watch from."""
        items: list[Json] = []
        for page in self.pages(kind, namespace, **query):
            items += page.get("items") or []
        return items, page["metadata"]["resourceVersion"]

    def pages(
        self, kind: Kind, namespace: str | None = None, **query: Unpack[Query]
    ) -> Iterator[Json]:
        """A listing in parts, of which there is at least one."""
        labels, fields, seconds = query.get("labels"), query.get("fields"), query.get("seconds")
        params = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        headers = {"Accept": _ONLY_METADATA} if query.get("only_metadata") else {}
        while True:
            yield (page := self._json("GET", kind.path(namespace), params, None, headers, seconds))
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                return

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        params = {
            "fieldManager": FIELD_MANAGER,
            "fieldValidation": "Strict",
            "dryRun": "All" if dry_run else None,
        }
        return self._json("POST", kind.path(body["metadata"].get("namespace")), params, body)

    def patch(self, kind: Kind, namespace: str, name: str, body: Json) -> Json:
        params = {"fieldManager": FIELD_MANAGER}
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._json("PATCH", kind.path(namespace, name), params, body, headers)

    def apply(self, kind: Kind, body: Json) -> Json:
        """Server-side apply. A `resourceVersion` in the metadata is a precondition."""
        path = kind.path(body["metadata"].get("namespace"), body["metadata"]["name"])
        params = {"fieldManager": FIELD_MANAGER, "force": "true"}
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return self._json("PATCH", path, params, body, headers)

    def delete(self, kind: Kind, namespace: str, name: str, uid: str | None) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        self._json("DELETE", kind.path(namespace, name), body=options)

    def lines(self, path: str, params: Params, *, quiet_seconds: float = 0) -> Iterator[bytes]:
        """A response as it arrives. It may fall silent for `quiet_seconds` longer than others."""
        seconds = self._seconds + quiet_seconds
        with self._open("GET", path, params, seconds=seconds) as response:
            partial = bytearray()
            while chunk := response.read1(2**16):
                *whole, rest = chunk.split(b"\n")
                for line in whole:
                    yield bytes(partial) + line + b"\n"
                    partial.clear()
                partial += rest
            if partial:
                yield bytes(partial)

    def _json(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> Json:
        with self._open(method, path, params or {}, body, headers, seconds) as response:
            data = response.read()
        with suppress(ValueError):
            if isinstance(answer := json.loads(data), dict) and "metadata" in answer:
                return answer
        raise errors.UnavailableError(f"{self.context.server} is not a Kubernetes API server")

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        params: Params,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        seconds = seconds or self._seconds
        query = urlencode({k: v for k, v in params.items() if v is not None}, errors="replace")
        sent = urllib3.HTTPHeaderDict(self.credentials.headers())
        sent.update({"User-Agent": FIELD_MANAGER, "Content-Type": "application/json"})
        sent.update(headers or {})
        try:
            response = self._pool.urlopen(
                method,
                f"{self.context.server}{path}?{query}",
                body=json.dumps(body, ensure_ascii=False).encode() if body else None,
                headers=sent,
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, seconds), read=seconds),
                retries=_RETRIES,
                redirect=False,
                preload_content=False,
            )
            with response:  # one that was read to its end has gone back to the pool by then
                with suppress(KeyError, TypeError, ValueError):
                    date = parsedate_to_datetime(response.headers["Date"])
                    self._clock_offset = date - datetime.now(UTC)
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise self.refusal(response.status, response.read(), path)
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise self.silence(error) from error

    def silence(self, error: BaseException) -> errors.GryviaError:
        error = root_cause(error, IncompleteRead)
        if self.context.is_local and isinstance(error, ConnectionRefusedError):
            return errors.UnavailableError(f"the local cluster is not running. {START_LOCAL}")
        context = self.context
        server = f'the Kubernetes API server at {context.server} (context "{context.name}")'
        if isinstance(error, ssl.SSLCertVerificationError):
            return errors.ConfigError(f"{server} is not trusted: {error.verify_message}")
        if isinstance(error, TimeoutError):
            return errors.UnavailableError(f"{server} does not answer in time")
        if isinstance(error, IncompleteRead):
            return errors.UnavailableError(f"{server} does not answer: the connection was cut")
        return errors.UnavailableError(f"{server} does not answer: {reason_of(error)}")

    def refusal(self, status: int, body: bytes, path: str) -> errors.GryviaError:
        try:
            answer = json.loads(body)
            message, about = str(answer["message"]), answer.get("details") or {}
        except (ValueError, KeyError, TypeError):
            message, about = f"HTTP {status} from {self.context.server}", {}
        context = self.context.name
        match status:
            case HTTPStatus.UNAUTHORIZED:
                return errors.ForbiddenError(
                    f'the cluster does not accept the credentials of the context "{context}";'
                    " log in again"
                )
            case HTTPStatus.FORBIDDEN:
                return errors.ForbiddenError(message)
            case HTTPStatus.NOT_FOUND if path.startswith(f"/apis/{GROUP}/") and not about:
                return errors.ConfigError(
                    f'Gryvia is not installed in the cluster of the context "{context}".'
                    " Install it there, or choose another with --context."
                )
            case HTTPStatus.NOT_FOUND:
                return errors.NotFoundError(message)
            case HTTPStatus.CONFLICT:
                return errors.ConflictError(message)
            case 400 | 413 | 422:
                return errors.InvalidError(quota_policy.plain(message))
            case _:
                return errors.UnavailableError(f"the Kubernetes API server failed: {message}")
