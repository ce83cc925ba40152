"""The cluster's nodes, pods, volumes and quotas, kept current for the scheduling library."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.cache_group import CacheGroup
from gryvia.runtime.heartbeats import watch_heartbeats
from gryvia.runtime.service import Context
from gryvia.runtime.shares import Shares
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fair_share import FairShare, prices_by_type
from gryvia.scheduling.gpu_pods import GpuPods
from gryvia.scheduling.growth import presumed_kept
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.liveness import Liveness, Pulse
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.pools import NodePool, as_jobs_see
from gryvia.scheduling.standing import standings
from gryvia.schema import kinds
from gryvia.schema.cost import GpuSku
from gryvia.schema.job_status import Wait
from gryvia.schema.kinds import Json
from gryvia.schema.node_faults import Standing
from gryvia.schema.pod import Pod
from gryvia.schema.pod_fields import NodeSelector
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.summary import JobSummary

REVIEW_SECONDS = 1
_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


@dataclass(frozen=True, slots=True)
class _Claim:
    namespace: str
    name: str
    volume: str | None

    @classmethod
    def parse(cls, raw: Json) -> Self:
        metadata = raw["metadata"]
        return cls(metadata["namespace"], metadata["name"], raw["spec"].get("volumeName"))


@dataclass(frozen=True, slots=True)
class _Volume:
    name: str
    storage_class: str
    reach: NodeSelector | None
    attachment: str | None
    """What a node calls it, if it attaches to one node at a time."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        spec = raw["spec"]
        required = spec.get("nodeAffinity", {}).get("required")
        reach = required and NodeSelector.model_validate(required)
        csi = None if _SHARED_MODES & {*spec.get("accessModes", [])} else spec.get("csi")
        attachment = csi and f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}"
        return cls(raw["metadata"]["name"], spec.get("storageClassName", ""), reach, attachment)


def _without_status(raw: Json) -> Quota:
    """Its status changes with every job, and has no bearing on what fits."""
    return Quota.model_validate(
        raw | {"metadata": {"name": raw["metadata"]["name"]}, "status": None}
    )


class Inventory(CacheGroup):
    """`on_change` is called whenever the answer to "does it fit?" may have changed.

    `on_silence` is told of the nodes that fall silent or are deleted.
    """

    def __init__(
        self,
        context: Context,
        on_change: Callable[[], None],
        on_silence: Callable[[Collection[str]], None] = lambda _nodes: None,
    ) -> None:
        kube, resources = context.kube, context.settings.gpu_resources
        self._rdma_resource = context.settings.rdma_resource
        pools = context.settings.pools
        self._pools = tuple(NodePool(pool, resources) for pool in pools)
        self._on_change = on_change
        self._on_silence = on_silence
        self._cluster: Cluster | None = None
        self._liveness = Liveness()
        self._doubted: dict[str, datetime] = {}
        self._asking: dict[str, datetime] = {}
        """By uid, since when the jobs wait that have asked a pool for nodes."""
        self._late: set[str] = set()
        self._silent: frozenset[str] = frozenset()
        self._standings: dict[str, Standing] = {}
        self.nodes: dict[str, Node] = {}
        self.ledger = Ledger(self._rdma_resource)
        self._gpu_pods = GpuPods(self._track_pod, resources)
        self._shares = Shares(context, on_change)
        self.pods = Cache(kube, kinds.POD, Pod.parse, places=[None])  # anyone's pod takes room
        self._nodes = Cache(
            kube, kinds.NODE, lambda raw: as_jobs_see(Node.parse(raw, resources), pools)
        )
        self._quotas = Cache(kube, kinds.QUOTA, _without_status)
        self._skus = Cache(kube, kinds.GPU_SKU, GpuSku.model_validate)
        self._claims = Cache(kube, kinds.VOLUME_CLAIM, _Claim.parse)
        self._volumes = Cache(kube, kinds.VOLUME, _Volume.parse)
        self._classes = Cache(kube, kinds.STORAGE_CLASS, lambda raw: str(raw["metadata"]["name"]))
        facts: list[Cache[Any]] = [
            self._nodes,
            self._quotas,
            self._skus,
            self._claims,
            self._volumes,
            self._classes,
        ]
        self._nodes.listen(self._on_node)
        for cache in facts:
            cache.listen(self._on_fact)
        self.pods.listen(self._on_pod)
        self._leases = watch_heartbeats(kube, self._liveness)
        super().__init__(self.pods, self._leases, *facts)

    @property
    def cluster(self) -> Cluster:
        if self._cluster is None:
            reach = {volume.name: volume.reach for volume in self._volumes.values()}
            self._standings = standings(self.nodes.values(), clock.now())
            possible = [*self.nodes.values(), *(pool.sample for pool in self._pools)]
            self._cluster = Cluster(
                nodes=tuple(self._nodes.values()),
                teams=Teams(self._quotas.values()),
                claims={
                    (claim.namespace, claim.name): reach.get(claim.volume or "")
                    for claim in self._claims.values()
                },
                # Volumes made by hand can have a class that no StorageClass defines.
                storage_classes=frozenset(
                    [*self._classes.values(), *(it.storage_class for it in self._volumes.values())]
                ),
                rdma_resource=self._rdma_resource,
                silent=self._silent,
                standings=self._standings,
                stranded=self._stranded(),
                prices=prices_by_type((node.gpu_type for node in possible), self._skus.values()),
                pools=self._pools,
            )
        return self._cluster

    @property
    def skus(self) -> list[GpuSku]:
        return list(self._skus.values())

    @property
    def shares(self) -> FairShare:
        """With every tracked attempt in it. Copy it before adding others."""
        return self._shares.history.shares(self.cluster.teams, self.cluster.prices)

    def moment(self) -> Moment:
        moment = Moment(self.cluster, self.shares, clock.now())
        if not self._asking:
            return moment
        since = min(self._asking.values())
        return moment._replace(kept=presumed_kept(self.cluster, self.ledger.usage(), since))

    def pulse(self, name: str, now: datetime) -> Pulse:
        node, liveness = self.nodes.get(name), self._liveness
        return Pulse(
            last=liveness.last.get(name),
            heard_at=liveness.heard_at.get(name),
            silent_since=liveness.silent_since(name, now),
            ready=bool(node and node.ready),
            cordoned=bool(node and node.cordoned),
            deleted=node is None,
        )

    def track_job(self, job: JobSummary, gone: bool = False) -> None:
        """Take or free its room. A node that it has lost gets no job until it is heard again."""
        self.ledger.track_job(job, gone)
        self._asking.pop(job.uid, None)
        if job.wait is Wait.PROVISIONING and not gone:
            self._asking[job.uid] = job.waiting_since
        self._shares.history.track_job(job, gone, clock.now())
        last = job.attempts[-1] if job.attempts and job.wants_to_run and not gone else None
        if last and last.lost_nodes:
            since = last.released_at or clock.now()
            self._doubted |= {node.name: since for node in last.lost_nodes}
            self._review()

    def listen_to_nodes(self, listener: Callable[[Node, bool], None]) -> None:
        self._nodes.listen(listener)

    async def synced(self) -> None:
        await super().synced()
        await self._shares.synced()
        self._review()

    async def run(self) -> None:
        await run_together(super().run(), self._shares.run(), self._keep_reviewing())

    async def _keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            self._review()

    def _review(self) -> None:
        """Notice what changes with time alone: silence, and the end of a bad standing."""
        if not self._leases.synced.is_set():
            return
        now, liveness = clock.now(), self._liveness
        self._doubted = {
            name: since
            for name, since in self._doubted.items()
            if name in liveness.last and not self.pulse(name, now).was_heard_after(since)
        }
        late = {name for name in liveness.last if liveness.silent_since(name, now)}
        newly_late, self._late = late - self._late, late
        silent = frozenset(late | self._doubted.keys())
        has_expired = self._standings and self._standings != standings(self.nodes.values(), now)
        if silent != self._silent or has_expired:
            self._silent, self._cluster = silent, None
            self._on_change()
        if newly_late:
            self._on_silence(newly_late)

    def _stranded(self) -> dict[tuple[str, str], str]:
        dead = (node for node in self.nodes.values() if node.name in self._silent)
        holders = {attachment: node.name for node in dead for attachment in node.attached}
        held = {
            volume.name: holders[volume.attachment]
            for volume in self._volumes.values()
            if volume.attachment in holders
        }
        return {
            (claim.namespace, claim.name): held[claim.volume]
            for claim in self._claims.values()
            if claim.volume in held
        }

    def _on_node(self, node: Node, gone: bool) -> None:
        if not gone:
            self.nodes[node.name] = node
            self.ledger.track_node(node)
            self._gpu_pods.track_node(node)
        elif self.nodes.get(node.name) is node:  # else a new one has its name
            del self.nodes[node.name]
            self.ledger.track_node(node, gone)
            self._gpu_pods.track_node(node, gone)
            self._on_silence({node.name})

    def _on_fact(self, _fact: object, _gone: bool) -> None:
        self._cluster = None
        self._on_change()

    def _track_pod(self, pod: Pod, gone: bool) -> None:
        self.ledger.track_pod(pod, gone)
        self._shares.track_pod(pod, gone)

    def _on_pod(self, pod: Pod, gone: bool) -> None:
        self._gpu_pods.track_pod(pod, gone)
        self._on_change()
