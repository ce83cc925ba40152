"""A cluster of pretend nodes to put load on, and the count of its writes."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from gryvia.local.cluster import LocalCluster
from gryvia.local.options import UpOptions
from gryvia.runtime.kube import Kube

CLIENTS = 16
WRITE_VERBS = frozenset({"POST", "PUT", "PATCH", "APPLY", "DELETE"})
QUIET_SECONDS = 2.0


@contextmanager
def fresh_cluster(
    nodes: str, services: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[LocalCluster]:
    with tempfile.TemporaryDirectory() as home:
        cluster = LocalCluster(Path(home))
        try:
            cluster.up(UpOptions(nodes=[nodes], pretend=True, services=services, env=env or {}))
            yield cluster
        finally:
            cluster.down(purge=True)


async def writes_so_far(kube: Kube) -> Counter[str]:
    """By resource, as the API server counts them: refused ones included, and leases aside."""
    lines = (await kube.read("/metrics", {}, 30)).decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    writes: Counter[str] = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.labels["verb"] in WRITE_VERBS and sample.labels["resource"] != "leases":
                writes[sample.labels["resource"]] += round(sample.value)
    return writes


async def writes_once_quiet(kube: Kube) -> Counter[str]:
    before, now = None, await writes_so_far(kube)
    while now != before:
        await asyncio.sleep(QUIET_SECONDS)
        before, now = now, await writes_so_far(kube)
    return now
