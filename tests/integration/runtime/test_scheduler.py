"""The moment between a placement and its commit, which a running operator passes too quickly."""

from gryvia.ai_operator.scheduler import Bid, Scheduler
from gryvia.runtime.service import Context
from gryvia.runtime.settings import Settings
from gryvia.scheduling.placement import Placement
from gryvia.schema.kinds import QUOTA
from tests.support.loops import running, until
from tests.support.manifests import quota
from tests.support.world import gpus_held, waiting


async def test_a_lowered_cap_takes_back_a_placement_unless_it_may_have_been_stored(cluster, kube):
    woken = []
    context = Context(kube, None, Settings(nats_url="nats://unused"))
    scheduler = Scheduler(context, lambda uid, can_wait=False: woken.append(uid))
    inventory = scheduler.inventory
    stored, fresh = waiting("stored", gpus=2), waiting("fresh", gpus=4)

    async with running(inventory, scheduler):
        await inventory.synced()
        for job in (stored, fresh):
            scheduler.update(Bid(job, admitted=True, could_use_room=True))
        await until(lambda: len(woken) == 2)
        placement = scheduler.hand_out(stored.uid).verdict
        cluster.api.create(quota("team", ["lab"], maxGPUs=1))
        await until(lambda: inventory.cluster.teams.of("lab").quota)

        assert scheduler.hand_out(stored.uid).verdict == placement
        assert scheduler.hand_out(fresh.uid).verdict is None
        assert gpus_held(inventory.ledger) == 2

        cluster.api.delete(QUOTA, "team")
        await until(lambda: isinstance(scheduler.hand_out(fresh.uid).verdict, Placement))
