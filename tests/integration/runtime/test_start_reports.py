import asyncio
from types import SimpleNamespace

import pytest

from gryvia.ai_operator.lifecycle.facts import StartReport
from gryvia.ai_operator.workload import start_report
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


@pytest.fixture
def scans(kube, monkeypatch):
    """A clock on which each reading takes 2 s."""
    clock, pages = SimpleNamespace(now=0.0), kube.pages

    def slow_pages(*args, **kwargs):
        clock.now += 2
        return pages(*args, **kwargs)

    monkeypatch.setattr(kube, "pages", slow_pages)
    monkeypatch.setattr(start_report, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize(
    ("first", "others", "longest", "serves"),
    [
        pytest.param("Created", [], 100, 20, id="ten times what it took"),
        pytest.param("Created", ["default", "kube-system"], 100, 60, id="and what the others took"),
        pytest.param("Created", [], 12, 12, id="up to a limit"),
        pytest.param("FailedMount", [], 100, 5, id="but not with a warning"),
    ],
)
async def test_a_slow_reading_serves_longer(kube, space, scans, first, others, longest, serves):
    reports = StartReports(kube, good_for_seconds=5, longest_seconds=longest)
    tell(space, "pod", first)
    for namespace in (*others, space.name):
        await reports.on(namespace, ["pod"])
    tell(space, "pod", "Pulling")

    scans.now += serves - 1
    before = await reports.on(space.name, ["pod"])
    scans.now += 1
    after = await reports.on(space.name, ["pod"])

    assert (before.pulling, after.pulling) == (False, True)
