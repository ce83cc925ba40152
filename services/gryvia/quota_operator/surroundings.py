"""What the quota-operator knows besides jobs: nodes, prices, fair share and others' GPU pods."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gryvia.runtime.cache import Cache
from gryvia.runtime.cache_group import CacheGroup
from gryvia.runtime.service import Context
from gryvia.runtime.shares import Shares
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.fair_share import FairShare, prices_by_type
from gryvia.scheduling.gpu_pods import GpuPods
from gryvia.scheduling.holdings import Holding
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.pools import NodePool
from gryvia.schema import kinds, names
from gryvia.schema.cost import GpuSku
from gryvia.schema.kinds import Json
from gryvia.schema.pod import Pod
from gryvia.schema.quota import Teams
from gryvia.schema.requests import pod_requests


class Hardware(NamedTuple):
    supply: Holding
    """With every pool at its largest."""
    prices: dict[str, float]


class Surroundings(CacheGroup):
    """`on_pod` is told the namespace of a pod whose GPUs have changed; `on_change` of the rest."""

    def __init__(
        self, context: Context, on_pod: Callable[[str], None], on_change: Callable[[], None]
    ) -> None:
        kube, self._resources = context.kube, context.settings.gpu_resources
        self._pools = [NodePool(pool, self._resources) for pool in context.settings.pools]
        self._on_pod, self._on_change = on_pod, on_change
        self._hardware: Hardware | None = None
        self._foreign: dict[str, dict[str, Holding]] = defaultdict(dict)
        """By namespace and uid."""
        self.shares = Shares(context, on_change)
        self._gpu_pods = GpuPods(self._track_pod, self._resources)
        self._nodes = Cache(kube, kinds.NODE, lambda raw: Node.parse(raw, self._resources))
        self._skus = Cache(kube, kinds.GPU_SKU, GpuSku.model_validate)
        unmanaged = f"!{names.JOB_UID_LABEL}"
        pods = Cache(kube, kinds.POD, self._with_gpus, labels=unmanaged, places=[None])
        super().__init__(self._nodes, self._skus, pods)
        self._nodes.listen(self._gpu_pods.track_node)
        self._nodes.listen(self._on_hardware)
        self._skus.listen(self._on_hardware)
        pods.listen(lambda pod, gone: self._gpu_pods.track_pod(pod, gone) if pod else None)

    async def run(self) -> None:
        await run_together(self.shares.run(), super().run())

    @property
    def hardware(self) -> Hardware:
        if self._hardware is None:
            gpus: dict[str | None, float] = defaultdict(int)
            for node in self._nodes.values():
                if not any(pool.spec.has(node.labels) for pool in self._pools):
                    gpus[node.gpu_type] += node.gpus
            for pool in self._pools:
                gpus[pool.sample.gpu_type] += pool.spec.max_nodes * pool.sample.gpus
            supply = _sum(Holding.of(number, gpu_type, jobs=0) for gpu_type, number in gpus.items())
            self._hardware = Hardware(supply, prices_by_type(gpus, self._skus.values()))
        return self._hardware

    def fair_share(self, teams: Teams) -> FairShare:
        return self.shares.history.shares(teams, self.hardware.prices)

    def foreign(self, is_ours: Callable[[str], bool]) -> Holding:
        """What pods that are not Gryvia's hold in these namespaces."""
        ours = (pods for namespace, pods in self._foreign.items() if is_ours(namespace))
        return _sum(holding for pods in ours for holding in pods.values())

    def _with_gpus(self, raw: Json) -> Pod | None:
        has_gpus = any(map(self._resources.is_gpu, pod_requests(raw["spec"])))
        return Pod.parse(raw) if has_gpus else None

    def _track_pod(self, pod: Pod, gone: bool) -> None:
        self.shares.track_pod(pod, gone)
        pods = self._foreign[pod.namespace]
        pods.pop(pod.uid, None)
        if pod.node and not (gone or pod.is_finished):
            pods[pod.uid] = Holding.of(pod.gpus, pod.gpu_type, jobs=0)
        if not pods:
            del self._foreign[pod.namespace]
        self._on_pod(pod.namespace)

    def _on_hardware(self, _changed: object, _gone: bool) -> None:
        self._hardware = None
        self._on_change()


def _sum(holdings: Iterable[Holding]) -> Holding:
    return sum(holdings, Holding())
