"""What the console's pages are computed from."""

from datetime import UTC, datetime, timedelta

import pytest

from gryvia.console.charts import AmountAxis, TimeAxis
from gryvia.console.cluster import gpu_map
from gryvia.console.cluster.spend import POINTS, running_total
from gryvia.console.jobs.index import Entry, Search, find
from gryvia.console.jobs.timeline import Timeline
from gryvia.schema import kinds
from gryvia.schema.budget import Use
from gryvia.schema.cost import UsageRecord
from gryvia.schema.job import AIJob
from gryvia.schema.pod import Pod
from tests.support.manifests import gang, gpu_pod, job

START = datetime(2026, 3, 2, 12, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def stored(manifest, created=0, namespace="lab", **status):
    metadata = manifest["metadata"]
    metadata |= {"namespace": namespace, "uid": metadata["name"]}
    metadata["creationTimestamp"] = at(created).isoformat()
    return manifest | {"status": status}


def record(start, end, **spec):
    spec = {"tenant": "lab", "start": at(start), "end": at(end), "final": True} | spec
    return UsageRecord.model_validate(kinds.USAGE_RECORD.manifest({"name": "r"}, spec=spec))


ENTRIES = [
    Entry.of(each)
    for each in (
        stored(job("a", labels={"p": "red"}), 1, phase="Running", nodesAllocated=["node-1"]),
        stored(job("b", labels={"p": "reddish"}), 2, phase="Failed", nodesAllocated=["node-10"]),
        stored(job("c", gpuTypes=["h100", "T4"]), 3, phase="Rejected", message="Over the Cap."),
        stored(job("d", annotations={"gryvia.io/submitter": "ada"}, gpuType="H100"), 4),
    )
]


@pytest.mark.parametrize(
    ("search", "names"),
    [
        (Search(), "dcba"),
        (Search("node-1"), "ba"),
        (Search('"node-1"'), "a"),
        (Search("p=red"), "a"),
        (Search("p="), "ba"),
        (Search("CAP over"), "c"),
        (Search("cap node"), ""),
        (Search(state="Failed"), "cb"),
        (Search(state="Waiting"), "d"),
        (Search(gpu_type="H100"), "dc"),
        (Search(submitter="ada"), "d"),
    ],
)
def test_a_search(search, names):
    assert "".join(entry.name for entry in find(ENTRIES, search).entries) == names


def test_states_are_counted_after_the_search_and_before_the_choice_of_one():
    assert find(ENTRIES, Search("node", state="Failed")).by_state == {"Running": 1, "Failed": 1}


def test_pages_hold_each_job_once_and_one_past_the_end_is_the_last():
    entries = [Entry.of(stored(job(f"j{n}"), n // 7)) for n in range(120)]
    pages = [find(entries, Search(page=number)) for number in (1, 2, 3, 9)]

    assert sorted(it.name for page in pages[:3] for it in page.entries) == sorted(
        it.name for it in entries
    )
    assert (pages[3].page, pages[3].first, len(pages[3].entries)) == (3, 101, 20)


def test_an_unreadable_job_is_still_listed():
    entry = Entry.of(stored(job("future"), phase="Hibernating"))
    assert (entry.name, entry.job()) == ("future", None)


def test_a_timeline_has_the_wait_the_stages_the_lost_work_and_the_wait_after():
    attempt = {"number": 1, "team": "lab", "nodes": ["n"], "gpus": 1, "outcome": "Preempted"}
    attempt |= {
        "scheduledAt": at(10),
        "startedAt": at(20),
        "stoppingAt": at(60),
        "releasedAt": at(70),
    }
    progress = [{"attempt": 1, "committedStep": 5, "committedAt": at(50)}]
    checkpoint = {"guard": "g", "variables": {}, "graceSeconds": 1, "progress": progress}
    preempted = AIJob.model_validate(stored(job(), attempts=[attempt], checkpoint=checkpoint))
    spans = [{"start": at(50), "end": at(70), "work": "preemption", "gpuHours": 1}]

    first, since = Timeline(
        preempted, [record(20, 70, attempt=1, gpuHours=1, spans=spans)], at(100)
    ).lanes

    assert [bar[:3] for bar in (*first.bars, *since.bars)] == [
        ("waiting", 0, 10),
        ("starting", 10, 10),
        ("running", 20, 40),
        ("stopping", 60, 10),
        ("lost", 50, 20),
        ("waiting", 70, 30),
    ]
    assert [mark[:2] for mark in first.marks] == [("preempted", 60), ("checkpoint", 50)]


def node(name, usable=8, ready="True", **spec):
    status = {
        "capacity": {"nvidia.com/gpu": "8"},
        "allocatable": {"nvidia.com/gpu": str(usable)},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    metadata = {"name": name, "labels": {"gryvia.io/gpu": "H100"}}
    return kinds.NODE.manifest(metadata, spec=spec, status=status)


@pytest.mark.parametrize(
    ("raw", "is_reserved", "sees_all", "rest"),
    [
        (node("n"), False, True, [("free", 5)]),
        (node("n"), False, False, [("not visible", 5)]),
        (node("n"), True, True, [("reserved", 4), ("free", 1)]),
        (node("n", usable=6), False, True, [("free", 3), ("unhealthy", 2)]),
        (node("n", usable=2), False, True, [("unhealthy", 5)]),
        (node("n", usable=0), False, True, [("unhealthy", 5)]),
        (node("n", ready="Unknown"), True, True, [("unhealthy", 5)]),
        (node("n", unschedulable=True), False, True, [("cordoned", 5)]),
    ],
)
def test_each_gpu_of_a_node_is_in_one_state(raw, is_reserved, sees_all, rest):
    pod = Pod.parse(stored(gpu_pod("p", "n", 3)))
    reservation = {"since": START, "nodes": ["n", "other"]}
    waiter = AIJob.model_validate(stored(job(gpus=4, distributed=gang(2)), reservation=reservation))

    [tile] = gpu_map.tiles(
        [raw], [pod], [waiter] * is_reserved, str.upper, START, sees_all=sees_all
    )

    assert [(run.team or run.state, run.gpus) for run in tile.runs] == [("LAB", 3), *rest]
    assert tile.cells == 8


def test_spend_adds_up_within_the_period_and_in_the_limits_currency():
    records = [
        record(-60, 60, gpuHours=2, cost=10, currency="USD"),
        record(90, 90, gpuHours=1, cost=1, currency="USD"),
        record(0, 120, gpuHours=4, cost=99, currency="EUR"),
    ]

    money = running_total(records, Use(limit="costUSD", allowed=1), START, at(120))
    hours = running_total(records, Use(limit="gpuHours", allowed=1), START, at(120))

    assert [money[POINTS * n // 4] for n in (0, 1, 2, 4)] == pytest.approx([0, 2.5, 5, 6])
    assert hours[-1] == pytest.approx(6)


@pytest.mark.parametrize(
    ("most", "labels"),
    [
        (0, "0 0.25 0.5 0.75 1"),
        (0.3, "0 0.1 0.2 0.3"),
        (20_000, "0 5k 10k 15k 20k"),
        (41, "0 20 40 60"),
    ],
)
def test_an_axis_ends_at_a_round_amount(most, labels):
    assert [tick.label for tick in AmountAxis.reaching(most).ticks] == labels.split()


@pytest.mark.parametrize("seconds", [1, 59, 4000, 86_400, 3 * 86_400, 31 * 86_400, 10**10])
def test_any_span_of_time_gets_a_few_distinct_ticks(seconds):
    ticks = TimeAxis(at(7), at(7 + seconds)).ticks
    assert 2 <= len({tick.at for tick in ticks}) == len(ticks) <= 7
