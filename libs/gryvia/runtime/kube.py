"""A small Kubernetes client that speaks raw JSON.

Configuration and credentials come from the official client. Its typed models are left out,
because decoding them costs some twenty times more than `json.loads`.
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
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from gryvia.runtime.metrics import count_api_error
from gryvia.schema.kinds import NAMESPACE, Json, Kind

REQUEST_SECONDS = 15.0
WATCH_SECONDS = 60  # also bounds how long a connection that died silently goes unnoticed
PAGE_SIZE = 500

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


class ApiError(Exception):
    """The API server refused a request or, with status 0, gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message

    @property
    def is_namespace_gone(self) -> bool:
        """Whether a create failed because its namespace is deleted, or is being deleted."""
        return self.message.startswith('namespaces "') or "is being terminated" in self.message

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
        configuration: Configuration,
        manager: str,
        served: Sequence[str] = (),
        write_seconds: Callable[[], float] = lambda: REQUEST_SECONDS,
    ) -> None:
        self._served = tuple(dict.fromkeys(served))
        self._session = session
        self._configuration = configuration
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
        configuration = Configuration()
        path = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        if not path and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        else:
            await config.load_kube_config(  # type: ignore[no-untyped-call]
                path, client_configuration=configuration, persist_config=False
            )
        async with _session(manager, RESTClientObject(configuration).ssl_context) as session:
            yield cls(session, configuration, manager, served)

    @asynccontextmanager
    async def toward(
        self, server: str, token: str, tls: ssl.SSLContext, server_name: str | None
    ) -> AsyncIterator["Kube"]:
        """Another cluster, under the same fence. Its errors are not counted as this one's."""
        configuration = Configuration(server, api_key={"BearerToken": f"Bearer {token}"})
        configuration.tls_server_name = server_name
        async with _session(self._manager, tls) as session:
            other = Kube(session, configuration, self._manager, (), self._write_seconds)
            other._count_error = lambda _status: None
            yield other

    def fenced(self, write_seconds: Callable[[], float]) -> "Kube":
        """A view that asks before each write how long it may take. Raising forbids the write."""
        return Kube(self._session, self._configuration, self._manager, self._served, write_seconds)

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
        return await self._write("PATCH", path, body, APPLY_PATCH, force="true")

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
        configuration = self._configuration
        headers = {"Content-Type": content_type} if content_type else {}
        # Asked each time, because service-account tokens rotate.
        if token := await configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
        with _transport_errors(self._count_error):
            async with self._session.request(
                method,
                configuration.host + path,
                params={key: value for key, value in params.items() if value},
                data=data,
                headers=headers,
                proxy=configuration.proxy,
                server_hostname=configuration.tls_server_name,
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=5),
            ) as response:
                if response.status >= HTTPStatus.BAD_REQUEST:
                    self._count_error(response.status)
                    raise ApiError.of(response.status, await response.read())
                yield response
