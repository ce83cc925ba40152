"""The cache, the lease and the slices, against a real API server and NATS."""

import asyncio

import pytest

from gryvia.runtime.bus import Bus
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ExpiredError
from gryvia.runtime.leader import Lease, LeaseLostError
from gryvia.runtime.settings import Settings
from gryvia.runtime.slices import JobGoneError, Slices
from gryvia.schema.events import JobRef, SliceName
from gryvia.schema.kinds import AI_JOB, CONFIG_MAP
from gryvia.schema.slices import CostSlice
from tests.support.loops import running, until
from tests.support.manifests import job


@pytest.fixture
async def bus(cluster):
    bus = Bus("test", Settings(nats_url=cluster.env()["GRYVIA_NATS_URL"]))
    async with running(bus):
        await bus.up.wait()
        yield bus


def config_map(name, **labels):
    return CONFIG_MAP.manifest({"namespace": "default", "name": name, "labels": labels})


def name_of(raw):
    return raw["metadata"]["name"]


async def test_a_cache_finds_what_was_deleted_while_its_history_expired(cluster, kube):
    for name in ("kept", "deleted"):
        version = cluster.api.create(config_map(name, test="410"))["metadata"]["resourceVersion"]
    cache, changes = Cache(kube, CONFIG_MAP, name_of, labels="test=410"), []
    cache.listen(lambda name, gone: changes.append((name, gone)))

    async with running(cache):
        await cache.synced.wait()
        # These block the event loop, so the cache sleeps through them. A new server has no history.
        cluster.stop("kube-apiserver", kill=True)
        cluster.start("kube-apiserver")
        cluster.api.delete(CONFIG_MAP, "deleted")
        cluster.api.create(config_map("added", test="410"))
        cluster.stop("kube-apiserver", kill=True)
        cluster.start("kube-apiserver")
        await until(lambda: len(changes) == 4)

    assert changes[2:] == [("added", False), ("deleted", True)]
    assert sorted(cache.values()) == ["added", "kept"]
    with pytest.raises(ExpiredError):
        await anext(kube.watch(CONFIG_MAP, version))


async def test_an_object_that_cannot_be_read_does_not_stop_a_cache(cluster, kube):
    cache = Cache(kube, CONFIG_MAP, lambda raw: int(name_of(raw)), labels="test=poison")

    async with running(cache):
        await cache.synced.wait()
        for name in ("1", "two", "3"):
            cluster.api.create(config_map(name, test="poison"))
        await until(lambda: 3 in list(cache.values()))

    assert sorted(cache.values()) == [1, 3]


async def test_a_leader_cannot_write_once_a_standby_could_have_taken_over(kube):
    leader, standby = (Lease(kube, "default", "lapse", name, 2) for name in ("leader", "standby"))
    fenced = kube.fenced(leader.seconds_left)
    await leader.acquire()
    await fenced.create(CONFIG_MAP, config_map("in-time"))

    await standby.acquire()

    with pytest.raises(LeaseLostError):
        await fenced.create(CONFIG_MAP, config_map("too-late"))
    with pytest.raises(LeaseLostError):
        await leader.keep()


async def test_a_released_lease_is_free_at_once(kube):
    leader, standby = (Lease(kube, "default", "free", name, 3600) for name in ("leader", "standby"))
    await leader.acquire()
    waiting = asyncio.create_task(standby.acquire())
    await until(lambda: standby.standing_by)

    await leader.release()

    await waiting
    assert standby.seconds_left() > 0


async def test_a_slice_is_not_written_to_a_later_job_of_the_same_name(cluster, kube, bus):
    old = cluster.api.create(job("reused"))["metadata"]
    cluster.api.delete(AI_JOB, "reused")
    cluster.api.create(job("reused"))
    slices = Slices(kube, bus, SliceName.COST, CostSlice)

    with pytest.raises(JobGoneError):
        await slices.write(
            JobRef("default", "reused", old["uid"]), CostSlice(), old["resourceVersion"]
        )
    assert "status" not in cluster.api.get(AI_JOB, "reused")


async def test_nor_to_a_job_whose_deleted_event_is_due(cluster, kube, bus):
    manifest = job("lingering")
    manifest["metadata"]["finalizers"] = ["example.com/hold"]
    heard = cluster.api.create(manifest)["metadata"]
    cluster.api.delete(AI_JOB, "lingering")
    slices = Slices(kube, bus, SliceName.COST, CostSlice)

    with pytest.raises(JobGoneError):
        await slices.write(
            JobRef("default", "lingering", heard["uid"]), CostSlice(), heard["resourceVersion"]
        )
    assert "status" not in cluster.api.get(AI_JOB, "lingering")
