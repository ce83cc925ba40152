import asyncio

import pytest

from gryvia.ai_operator.lifecycle.facts import StartReport
from gryvia.ai_operator.workload.start_report import StartReports
from gryvia.schema.kinds import EVENT
from tests.support.spaces import fresh_space


@pytest.fixture
def space(cluster):
    with fresh_space(cluster) as fresh:
        yield fresh


def tell(space, pod, *reasons):
    for reason in reasons:
        space.create(
            EVENT.manifest(
                {"generateName": f"{pod}-"},
                involvedObject={"kind": "Pod", "namespace": space.name, "name": pod, "uid": pod},
                type="Warning" if reason.startswith("Failed") else "Normal",
                reason=reason,
                message="why",
            )
        )


@pytest.mark.parametrize(
    ("reasons", "report"),
    [
        ([], StartReport()),
        (["Scheduled", "Pulling"], StartReport(pulling=True)),
        (["Pulling", "Pulled"], StartReport()),
        (["FailedScheduling", "Scheduled"], StartReport()),
        (["Scheduled", "FailedMount"], StartReport("FailedMount: why")),
        (["FailedMount", "Pulling"], StartReport(pulling=True)),
    ],
)
async def test_the_latest_event_says_what_holds_a_pod_up(kube, space, reasons, report):
    tell(space, "ours", *reasons)
    tell(space, "theirs", "FailedCreatePodSandBox")

    assert await StartReports(kube, 0).on(space.name, ["ours"]) == report


async def test_many_slow_attempts_share_one_reading(kube, space, monkeypatch):
    pods = [f"pod-{number}" for number in range(8)]
    for pod in pods:
        tell(space, pod, "Pulling")
    listings, pages = [], kube.pages
    monkeypatch.setattr(kube, "pages", lambda *a, **k: listings.append(a) or pages(*a, **k))
    reports = StartReports(kube, good_for_seconds=3600)

    answers = await asyncio.gather(*(reports.on(space.name, [pod]) for pod in pods))

    assert answers == [StartReport(pulling=True)] * 8
    assert listings == [(EVENT, space.name)]


async def test_an_old_reading_is_replaced(kube, space):
    reports = StartReports(kube, good_for_seconds=0)
    tell(space, "pod", "Pulling")
    assert (await reports.on(space.name, ["pod"])).pulling

    tell(space, "pod", "Pulled")

    assert not (await reports.on(space.name, ["pod"])).pulling
