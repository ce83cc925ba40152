"""When a budget's status is written, in virtual time."""

import asyncio
from unittest import mock

from gryvia.quota_operator.treasury import REFRESH, Treasury
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ConflictError
from gryvia.runtime.settings import Settings
from gryvia.schema import kinds
from gryvia.schema.quota import Quota
from tests.support import loops, manifests, world
from tests.support.miniature.virtual_time import VirtualLoop


class ContestedQuota:
    """In place of `Kube`: one quota with a budget, whose first write meets a conflict."""

    def __init__(self):
        self.quota = manifests.quota("vision", ["lab"])
        self.quota["metadata"] |= {"uid": "uid-vision", "resourceVersion": "1"}
        self.quota["spec"]["budget"] = {"monthlyBudget": 1000}
        self.writes = 0

    def places(self, _kind):
        return [None]

    async def pages(self, kind, _place, **_selectors):
        items = [self.quota] if kind == kinds.QUOTA else []
        yield {"metadata": {"resourceVersion": "1"}, "items": items}

    async def watch(self, *_where, **_selectors):
        yield await asyncio.Future()

    async def apply(self, _kind, body, **_options):
        self.writes += 1
        if self.writes == 1:
            raise ConflictError(409, "the object has been modified")
        self.quota["metadata"]["resourceVersion"] = str(self.writes)
        self.quota["status"] = body["status"]
        return self.quota


async def keep_books_until_written(kube, job):
    quotas, jobs_are_known = Cache(kube, kinds.QUOTA, Quota.model_validate), asyncio.Event()
    settings = Settings(nats_url="nats://unused")
    treasury = Treasury(kube, settings, quotas, mock.Mock(), jobs_are_known, lambda: None)
    treasury.track(job, gone=False)
    jobs_are_known.set()
    async with loops.running(quotas, treasury):
        await loops.until(lambda: "status" in kube.quota, timeout=2 * REFRESH.total_seconds())


def test_a_status_that_met_a_conflict_is_written_soon_although_jobs_are_running():
    kube, job = ContestedQuota(), world.running("train", "a", since=0)
    job.attempts[0].started_at = world.at(0)

    with asyncio.Runner(loop_factory=VirtualLoop) as runner, runner.get_loop().as_the_clock():
        runner.run(keep_books_until_written(kube, job))
        seconds = runner.get_loop().time()

    assert (kube.writes, kube.quota["status"]["budget"]["state"]) == (2, "active")
    assert seconds < 5
