"""The guard's steps one at a time, in an order that a running cluster reaches only by chance."""

from types import SimpleNamespace
from unittest import mock

from gryvia.checkpoint_guard.controller import GuardController
from gryvia.checkpoint_guard.identity import Caller
from gryvia.checkpoint_guard.reports import Report
from gryvia.checkpoint_guard.settings import GuardSettings
from gryvia.runtime import clock
from gryvia.schema.guard import CheckpointGuard
from tests.support.manifests import guard
from tests.support.world import placed, running


def report(step):
    marks = {"start": {"step": 0, "age": 1}, "step": {"step": step, "age": 0}}
    return Report(training=True, listening=True, stopped=False, **marks)


async def test_a_report_is_stored_even_if_it_and_the_jobs_end_both_come_during_a_write():
    job = running("train", "a")
    ended = placed(job, "a", outcome="Succeeded", released_at=clock.now())
    caller = Caller(job.namespace, job.uid, attempt=1)
    manifest = guard("all", {})
    manifest["metadata"]["namespace"] = job.namespace
    context = SimpleNamespace(kube=mock.MagicMock(), bus=mock.MagicMock())
    controller = GuardController(context, GuardSettings(nats_url="nats://unused"))
    controller._guards._items["guard"] = CheckpointGuard.model_validate(manifest)
    controller._guards.synced.set()
    follower, stored = controller._follower, {}
    follower.current.set()

    async def write(_job, state):
        if not stored:
            controller._take_report(caller, report(step=2))
            follower.jobs[job.uid] = ended.model_copy(update={"wants_to_run": False})
        stored[job.uid] = state
        return True

    follower.jobs[job.uid], follower.write, follower.slices = job, write, stored
    controller._take_report(caller, report(step=1))
    await controller._reconcile(job.uid)
    await controller._reconcile(job.uid)

    assert stored[job.uid].progress_of(1).step == 2
    assert not controller._trainers
