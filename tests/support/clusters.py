"""Local clusters for tests, and a blunt, blocking way to talk to them."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from gryvia.local.api import AdminApi, ApiError
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import UpOptions
from gryvia.schema.kinds import Json, Kind
from tests.support.forks import ForkedProcesses

__all__ = ["Api", "ApiError", "Cluster", "eventually", "killed", "running_cluster", "stopped"]

T = TypeVar("T")

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


def eventually(check: Callable[[], T], timeout: float = 30, interval: float = 0) -> T:
    """Poll until `check` returns something truthy, and return that.

    A failed assertion, a missing key or index, or a 404 counts as "not yet". On time-out the
    last value or error is shown, so an `assert` inside `check` makes for the best message.
    Without an `interval`, the pauses grow with the wait, which leaves the CPU to what is awaited.
    """
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        cause = None
        try:
            if value := check():
                return value
        except (AssertionError, LookupError, ApiError) as error:
            if isinstance(error, ApiError) and error.status != 404:
                raise
            cause = error
        waited = time.monotonic() - began
        if waited > timeout:
            last = f"raised {cause!r}" if cause else f"returned {value!r}"
            raise AssertionError(f"Not so after {timeout:g} s; the last try {last}") from cause
        time.sleep(interval or min(0.05 + waited / 10, 0.25))


class Api:
    """Raw JSON as the cluster's administrator. Refusals raise `ApiError(status, message)`.

    A kind is a `Kind`, a name such as "Pod" or "GryviaAIJob", or a path from "/".
    """

    def __init__(self, cluster: LocalCluster) -> None:
        self._admin = AdminApi(cluster.layout, cluster.state())
        self._kinds: dict[str, Kind] = {}

    def get(self, kind: Kind | str, name: str | None = None, namespace: str = "default") -> Json:
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind: Kind | str, name: str, namespace: str = "default") -> Json | None:
        """The object, or None if there is no such."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self,
        kind: Kind | str,
        namespace: str | None = "default",
        *,
        labels: str = "",
        fields: str = "",
    ) -> "list[Json]":
        """With namespace None, across all namespaces."""
        path = self.path(kind, None, namespace)
        return self.request("GET", path, labelSelector=labels, fieldSelector=fields)["items"]

    def create(self, manifest: Json, **query: str) -> Json:
        query = {"fieldValidation": "Strict", **query}
        return self.request("POST", self._path_of(manifest, None), manifest, **query)

    def apply(
        self, manifest: Json, *, manager: str = "test", subresource: str | None = None
    ) -> Json:
        path = self._path_of(manifest, manifest["metadata"]["name"], subresource)
        content_type = "application/apply-patch+yaml"
        return self.request(
            "PATCH", path, manifest, content_type, fieldManager=manager, force="true"
        )

    def patch(
        self,
        kind: Kind | str,
        name: str | None,
        body: Any,
        namespace: str = "default",
        *,
        subresource: str | None = None,
        patch_type: str = "merge",
    ) -> Json:
        path = self.path(kind, name, namespace, subresource)
        return self.request("PATCH", path, body, _PATCH_TYPES[patch_type])

    def delete(
        self, kind: Kind | str, name: str | None = None, namespace: str = "default", **options: Any
    ) -> Json:
        """Delete one object, or with no name all of them. Options are those of DeleteOptions."""
        options = {"propagationPolicy": "Background", **options}
        return self.request("DELETE", self.path(kind, name, namespace), options)

    def logs(self, pod: str, namespace: str = "default", **query: object) -> str:
        return self.text(self.path("Pod", pod, namespace, "log"), **query)

    def text(self, path: str, **query: object) -> str:
        """A body that is not JSON, such as that of /metrics."""
        return self._admin.send("GET", path, query=query).decode()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        **query: object,
    ) -> Json:
        return json.loads(
            self._admin.send(method, path, body, query=query, content_type=content_type)
        )

    def path(
        self,
        kind: Kind | str,
        name: str | None = None,
        namespace: str | None = "default",
        subresource: str | None = None,
    ) -> str:
        if isinstance(kind, Kind):
            return kind.path(namespace, name, subresource)
        if kind.startswith("/"):
            return "/".join(filter(None, [kind, name, subresource]))
        if kind not in self._kinds:
            self._discover()
        if kind not in self._kinds:
            raise ValueError(f"The API server knows no kind {kind}.")
        return self._kinds[kind].path(namespace, name, subresource)

    def _path_of(self, manifest: Json, name: str | None, subresource: str | None = None) -> str:
        namespace = manifest.get("metadata", {}).get("namespace", "default")
        return self.path(manifest["kind"], name, namespace, subresource)

    def _discover(self) -> None:
        groups = self._admin.get("/apis")["groups"]
        for version in ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]:
            listing = self._admin.get(f"/apis/{version}" if "/" in version else "/api/v1")
            for found in listing["resources"]:
                if "/" not in found["name"]:
                    kind = Kind(version, found["kind"], found["name"], found["namespaced"])
                    self._kinds.setdefault(kind.name, kind)


class Cluster(LocalCluster):
    def __init__(self, home: Path, *, forked: bool = False) -> None:
        super().__init__(home)
        if forked:
            self._processes = ForkedProcesses(self.layout)
        self._ports = ExitStack()

    def down(self, purge: bool = False) -> None:
        super().down(purge)
        if purge:
            self._ports.close()

    def _reserved_ports(self, state):
        """For the cluster's whole life, or another test's could take a stopped server's port."""
        return nullcontext(self._ports.enter_context(super()._reserved_ports(state)))

    @cached_property
    def api(self) -> Api:
        return Api(self)

    def environ(self) -> dict[str, str]:
        """A whole environment for a program that is to use this cluster."""
        return os.environ | self.env() | {"GRYVIA_HOME": str(self.home)}

    def address(self, name: str) -> str:
        """A component's URL, such as a service's for /metrics."""
        return next(c.address for c in self.status() if c.name == name and c.address)

    def log_path(self, name: str) -> Path:
        return self.layout.log(name)

    def kubectl(
        self, *args: str, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            ["kubectl", f"--cache-dir={self.layout.run / 'kubectl'}", *args],
            env=self.environ(),
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert not check or result.returncode == 0, result.stderr
        return result


@contextmanager
def running_cluster(home: Path, *, forked: bool = True, **options: Any) -> Iterator[Cluster]:
    """A cluster that is up, with the fields of `UpOptions`. Afterwards only its logs are left."""
    cluster = Cluster(home, forked=forked)
    # On a busy machine any wait may last for the local 10 s, and a reservation would change turns.
    options["env"] = {"GRYVIA_RESERVE_AFTER_SECONDS": "86400"} | options.get("env", {})
    try:
        cluster.up(UpOptions(**options))
        yield cluster
    finally:
        cluster.down()
        if (logs := cluster.layout.audit_log.parent).exists():
            logs.rename(home / f"logs-{time.time_ns()}")
        cluster.down(purge=True)  # etcd alone sets aside 128 MB


@contextmanager
def stopped(cluster: LocalCluster, name: str, *, kill: bool = False) -> Iterator[None]:
    cluster.stop(name, kill)
    try:
        yield
    finally:
        cluster.start(name)


killed = partial(stopped, kill=True)
