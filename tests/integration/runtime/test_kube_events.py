from gryvia.ai_operator.kube_events import KubeEvents
from gryvia.schema.job_status import JobStatus, Phase
from gryvia.schema.kinds import EVENT
from tests.support.loops import running, until
from tests.support.spaces import fresh_space
from tests.support.world import stored_job


async def test_a_waiting_event_gives_way_to_the_next_unless_it_is_a_warning(cluster, kube):
    with fresh_space(cluster) as space:
        job, events = stored_job(), KubeEvents(kube)
        job.metadata.namespace = space.name
        for phase in (Phase.SCHEDULING, Phase.PREEMPTED, Phase.SCHEDULING, Phase.SUCCEEDED):
            events.note(job, JobStatus(phase=phase))

        def reasons():
            path = EVENT.path(space.name)
            return cluster.kubectl("get", "--raw", path).stdout

        async with running(events):
            await until(lambda: "Succeeded" in reasons())

        written = await kube.items(EVENT, space.name)
        assert sorted(event["reason"] for event in written) == ["Preempted", "Succeeded"]
