"""Reads each pod's requests by its node's offer, whichever of the two is seen first."""

from collections import defaultdict
from collections.abc import Callable

from gryvia.scheduling.nodes import Node
from gryvia.schema.gpu_offer import GpuOffer
from gryvia.schema.gpus import HAMI, GpuResources
from gryvia.schema.pod import Pod


class GpuPods:
    """Passes each pod but a placeholder on to `track`, and a GPU pod again if its node changes."""

    def __init__(self, track: Callable[[Pod, bool], None], resources: GpuResources = HAMI) -> None:
        self._track = track
        self._resources = resources
        self._unknown = GpuOffer(resources=resources), None
        self._hardware: dict[str, tuple[GpuOffer, str | None]] = {}
        self._pods: dict[str, dict[str, Pod]] = defaultdict(dict)
        """By node and uid."""

    def track_node(self, node: Node, gone: bool = False) -> None:
        """The pods that outlive a node keep what they were read as."""
        hardware = node.offer, node.gpu_type
        if gone:
            self._hardware.pop(node.name, None)
        elif self._hardware.get(node.name) != hardware:
            self._hardware[node.name] = hardware
            for pod in self._pods.get(node.name, {}).values():
                self._track(pod.on(*hardware), False)

    def track_pod(self, pod: Pod, gone: bool = False) -> None:
        if pod.is_placeholder:
            return
        if not (pod.node and (pod.gpus or any(map(self._resources.is_gpu, pod.requests)))):
            self._track(pod, gone)
            return
        on_node = self._pods[pod.node]
        on_node[pod.uid] = pod
        if gone or pod.is_finished:
            del on_node[pod.uid]
        if not on_node:
            del self._pods[pod.node]
        self._track(pod.on(*self._hardware.get(pod.node, self._unknown)), gone)
