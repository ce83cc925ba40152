"""A small Kubernetes client that speaks raw JSON.

The official one decodes into typed models, which costs some twenty times more than `json.loads`.
"""

import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import aiohttp

from gryvia.kubeconfig.contexts import Context, choose, in_cluster
from gryvia.kubeconfig.credentials import Credentials
from gryvia.runtime.metrics import count_api_error
from gryvia.schema.kinds import NAMESPACE, Json, Kind

REQUEST_SECONDS = 15.0
WATCH_SECONDS = 60  # also bounds how long a connection that died silently goes unnoticed
PAGE_SIZE = 100  # a page takes ten times its bytes once decoded, and Python keeps that memory

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


class ApiError(Exception):
    """The API server refused a request or, with status 0, gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message

    @staticmethod
    def of(status: int, body: bytes) -> "ApiError":
        try:
            message = str(json.loads(body)["message"])
        except (ValueError, KeyError, TypeError):
            message = body.decode(errors="replace").strip()[:500]
        return _ERRORS.get(status, ApiError)(status, message)


class UnreachableError(ApiError):
    """No answer came, so a write may or may not have happened."""


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    """The object exists already, or has changed since it was read."""


class ExpiredError(ApiError):
    """The server no longer has the history that a watch or a paged list asked for."""


class InvalidError(ApiError):
    """The object is wrong, and sending it again will not help."""


_ERRORS: dict[int, type[ApiError]] = {
    HTTPStatus.BAD_REQUEST: InvalidError,
    HTTPStatus.NOT_FOUND: NotFoundError,
    HTTPStatus.CONFLICT: ConflictError,
    HTTPStatus.GONE: ExpiredError,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: InvalidError,
    HTTPStatus.UNPROCESSABLE_ENTITY: InvalidError,
}


@contextmanager
def _transport_errors(count: Callable[[int], None]) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        count(0)
        cause = str(error) or type(error).__name__
        raise UnreachableError(0, f"the Kubernetes API server did not answer: {cause}") from error


def _session(manager: str, tls: ssl.SSLContext) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls, limit=0),
        headers={"User-Agent": manager, "Accept-Encoding": "identity"},
        read_bufsize=2**21,  # a watch event is one line, as long as its object
    )


class Kube:
    """One connection pool to the API server. Writes are made under the field manager's name."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        context: Context,
        manager: str,
        served: Sequence[str] = (),
        write_seconds: Callable[[], float] = lambda: REQUEST_SECONDS,
    ) -> None:
        self._served = tuple(dict.fromkeys(served))
        self._session = session
        self._context, self._credentials = context, Credentials(context)
        self._manager = manager
        self._write_seconds = write_seconds
        self._count_error: Callable[[int], None] = count_api_error
        self.writes_in_flight = 0

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, manager: str, kubeconfig: Path | None = None, *, served: Sequence[str] = ()
    ) -> AsyncIterator[Self]:
        """Connect by the given file, else `KUBECONFIG`, else the pod's service account."""
        path = kubeconfig or os.environ.get("KUBECONFIG")
        is_pod = not path and "KUBERNETES_SERVICE_HOST" in os.environ
        context = in_cluster() if is_pod else choose(kubeconfig=path)
        async with _session(manager, Credentials(context).tls()) as session:
            yield cls(session, context, manager, served)

    @asynccontextmanager
    async def toward(
        self, server: str, token: str, tls: ssl.SSLContext, server_name: str | None
    ) -> AsyncIterator["Kube"]:
        """Another cluster, under the same fence. Its errors are not counted as this one's."""
        cluster = {"server": server, "tls-server-name": server_name}
        context = Context(server, cluster, user={"token": token})
        async with _session(self._manager, tls) as session:
            other = Kube(session, context, self._manager, (), self._write_seconds)
            other._count_error = lambda _status: None
            yield other

    def fenced(self, write_seconds: Callable[[], float]) -> "Kube":
        """A view that asks before each write how long it may take. Raising forbids the write."""
        return Kube(self._session, self._context, self._manager, self._served, write_seconds)

    def serves(self, namespace: str) -> bool:
        return not self._served or namespace in self._served

    def places(self, kind: Kind) -> Sequence[str | None]:
        """Where to list and watch a kind: in each served namespace, or once for all of them."""
        return self._served if self._served and kind.namespaced else [None]

    async def went_with_namespace(self, error: ApiError, namespace: str | None) -> bool:
        """Whether a right is missing only because its namespace is, along with its bindings."""
        if error.status != HTTPStatus.FORBIDDEN or not namespace:
            return False
        try:
            return "deletionTimestamp" in (await self.get(NAMESPACE, None, namespace))["metadata"]
        except ApiError as failure:
            return isinstance(failure, NotFoundError)

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Json:
        return await self._json("GET", kind.path(namespace, name))

    async def pages(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Json]:
        """One consistent list, a page at a time."""
        params = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self._json("GET", kind.path(namespace), params)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    async def items(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> list[Json]:
        pages = self.pages(kind, namespace, labels=labels, fields=fields)
        return [item async for page in pages for item in page["items"]]

    async def watch(
        self,
        kind: Kind,
        version: str,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
    ) -> AsyncIterator[tuple[str, Json]]:
        """Changes after `version`, as (type, object), until the server ends the watch."""
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(WATCH_SECONDS),
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        async with self._open("GET", kind.path(namespace), params, WATCH_SECONDS + 10) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError.of(event["object"]["code"], json.dumps(event["object"]).encode())
                yield event["type"], event["object"]

    async def read(self, path: str, params: Mapping[str, str], timeout: float) -> bytes:
        """The body of something that is not an object, such as a pod's log."""
        async with self._open("GET", path, params, timeout) as response:
            return await response.read()

    async def post(self, path: str, body: Json) -> Json:
        """Create something under an object, such as a service account's token."""
        return await self._write("POST", path, body)

    async def create(self, kind: Kind, body: Json) -> Json:
        path = kind.path(body["metadata"].get("namespace"))
        return await self._write("POST", path, body, fieldValidation="Strict")

    async def replace(self, kind: Kind, body: Json) -> Json:
        metadata = body["metadata"]
        path = kind.path(metadata.get("namespace"), metadata["name"])
        return await self._write("PUT", path, body)

    async def apply(self, kind: Kind, body: Json, *, subresource: str | None = None) -> Json:
        """Server-side apply. A `resourceVersion` in the metadata is a precondition."""
        metadata = body["metadata"]
        path = kind.path(metadata.get("namespace"), metadata["name"], subresource)
        # An apply refuses unknown fields anyway. Validation would only parse the body once more.
        options = {"force": "true", "fieldValidation": "Ignore"}
        return await self._write("PATCH", path, body, APPLY_PATCH, **options)

    async def patch(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        body: Json | list[Json],
        *,
        subresource: str | None = None,
        content_type: str = MERGE_PATCH,
    ) -> Json:
        path = kind.path(namespace, name, subresource)
        return await self._write("PATCH", path, body, content_type)

    async def delete(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        *,
        uid: str | None = None,
        grace_seconds: int | None = None,
    ) -> None:
        """Delete an object and what it owns. One that is gone, or has another uid, is left be."""
        # Without a policy, deleting a batch Job orphans its pods.
        options: Json = {"propagationPolicy": "Background", "gracePeriodSeconds": grace_seconds}
        if uid:
            options["preconditions"] = {"uid": uid}
        try:
            await self._write("DELETE", kind.path(namespace, name), options)
        except (NotFoundError, ConflictError):
            return

    async def _write(
        self,
        method: str,
        path: str,
        body: Any,
        content_type: str = "application/json",
        **params: str,
    ) -> Json:
        seconds = self._write_seconds()
        # The server drops the request at the same deadline, so it cannot land after we gave up.
        params |= {"fieldManager": self._manager, "timeout": f"{seconds:.3f}s"}
        data = json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()
        self.writes_in_flight += 1
        try:
            return await self._json(method, path, params, seconds, data, content_type)
        finally:
            self.writes_in_flight -= 1

    async def _json(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        timeout: float = REQUEST_SECONDS,
        data: bytes | None = None,
        content_type: str | None = None,
    ) -> Json:
        async with self._open(method, path, params or {}, timeout, data, content_type) as response:
            result: Json = json.loads(await response.read())
            return result

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        timeout: float,
        data: bytes | None = None,
        content_type: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        context, headers = self._context, self._credentials.headers()
        if content_type:
            headers.append(("Content-Type", content_type))
        with _transport_errors(self._count_error):
            async with self._session.request(
                method,
                context.server + path,
                params={key: value for key, value in params.items() if value},
                data=data,
                headers=headers,
                proxy=context.cluster.get("proxy-url"),
                server_hostname=context.cluster.get("tls-server-name"),
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=5),
            ) as response:
                if response.status >= HTTPStatus.BAD_REQUEST:
                    self._count_error(response.status)
                    raise ApiError.of(response.status, await response.read())
                yield response
