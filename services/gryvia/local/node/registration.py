"""A node's own objects: the Node with its pretend capacity, and the Lease that is its heartbeat."""

import asyncio
import platform
import random
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from gryvia.local.daemon import persist
from gryvia.local.node.status import now
from gryvia.local.options import LOCAL_NODE_LABEL
from gryvia.local.state import LOOPBACK
from gryvia.runtime.kube import ApiError, Kube, NotFoundError
from gryvia.schema import names
from gryvia.schema.kinds import LEASE, NODE, Json
from gryvia.schema.names import NODE_LEASE_NAMESPACE
from gryvia.schema.node_groups import Node, capacity_of

log = structlog.get_logger()

_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_ZONE = "us-east-1a"


class Registration:
    def __init__(self, kube: Kube, node: Node, *, port: int, heartbeat: int) -> None:
        self._kube = kube
        self._node = node
        self._port = port
        self._heartbeat = heartbeat
        self._uid = ""

    async def last_heartbeat(self) -> str | None:
        """When an earlier run of this node was last known to be alive."""
        try:
            lease = await persist(
                lambda: self._kube.get(LEASE, NODE_LEASE_NAMESPACE, self._node.name)
            )
        except NotFoundError:
            return None
        return f"{lease['spec']['renewTime'][:19]}Z"

    async def register(self) -> None:
        node = await persist(lambda: self._kube.apply(NODE, self._manifest()))
        self._uid = node["metadata"]["uid"]
        await persist(self._renew)
        await persist(lambda: self.report(ready=True))

    async def beat(self) -> None:
        """Renew the lease for ever."""
        await asyncio.sleep(random.uniform(0, self._heartbeat))  # spreads many nodes' writes
        while True:
            try:
                await self._renew()
                if await self._is_doubted():
                    await self.report(ready=True)
            except ApiError as error:
                log.warning("heartbeat failed", node=self._node.name, error=str(error))
            await asyncio.sleep(self._heartbeat)

    async def report(self, *, ready: bool) -> None:
        body = NODE.manifest({"name": self._node.name}, status=self._status(ready))
        with suppress(NotFoundError):  # a deleted node stays deleted until its agent restarts
            await self._kube.apply(NODE, body, subresource="status")

    async def _is_doubted(self) -> bool:
        """The control plane marks a node Unknown when it misses heartbeats, sent or not."""
        try:
            node = await self._kube.get(NODE, None, self._node.name)
        except NotFoundError:
            return False
        return any(it["status"] == "Unknown" for it in node["status"].get("conditions", []))

    async def _renew(self) -> None:
        name = self._node.name
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self._uid}
        spec = {
            "holderIdentity": name,
            "leaseDurationSeconds": 4 * self._heartbeat,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        metadata = {"name": name, "namespace": NODE_LEASE_NAMESPACE, "ownerReferences": [owner]}
        await self._kube.apply(LEASE, LEASE.manifest(metadata, spec=spec))

    def _manifest(self) -> Json:
        labels = {
            names.GPU_TYPE_LABEL: self._node.gpu_type,
            names.RDMA_LABEL: "true",
            "kubernetes.io/arch": _ARCHITECTURE,
            "kubernetes.io/hostname": self._node.name,
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/zone": _ZONE,
            **self._node.labels,
            LOCAL_NODE_LABEL: "true",
        }
        return NODE.manifest({"name": self._node.name, "labels": labels})

    def _status(self, ready: bool) -> Json:
        capacity = capacity_of(self._node)
        conditions = [
            ("MemoryPressure", False, "KubeletHasSufficientMemory", "memory is not watched"),
            ("DiskPressure", False, "KubeletHasNoDiskPressure", "the disk is not watched"),
            ("PIDPressure", False, "KubeletHasSufficientPID", "process ids are not watched"),
            ("Ready", True, "KubeletReady", "the local node agent is running")
            if ready
            else ("Ready", False, "KubeletNotReady", "node is shutting down"),
        ]
        return {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [
                {"type": "InternalIP", "address": LOOPBACK},
                {"type": "Hostname", "address": self._node.name},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._port}},
            "nodeInfo": {
                "architecture": _ARCHITECTURE,
                "operatingSystem": "linux",
                "kernelVersion": platform.release(),
                "kubeletVersion": "v1.34.0-gryvia-local",
                "containerRuntimeVersion": "process://1",
            },
            "conditions": [
                {
                    "type": kind,
                    "status": str(holds),
                    "reason": reason,
                    "message": message,
                    "lastHeartbeatTime": now(),
                    "lastTransitionTime": now(),
                }
                for kind, holds, reason, message in conditions
            ],
        }
