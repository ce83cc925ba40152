"""A job's outlook: its reason, place, start and price, and remedies that do what they say."""

import json
from decimal import Decimal

import pytest

from gryvia.scheduling.admission import Ruling
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.forecast import Forecaster
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.lineup import Lineup
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.prospects import Money, Prospects
from gryvia.scheduling.remedies import changed
from gryvia.scheduling.run_times import History
from gryvia.schema.cost import GpuSku
from gryvia.schema.job_status import JobStatus
from gryvia.schema.pod import Pod
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary
from tests.support.manifests import gang, sku
from tests.support.world import at, cluster, node, pod, running, stored_job, teams, waiting

HOUR = 3600
NOW = HOUR
SKUS = [GpuSku.model_validate(sku(*each)) for each in (("a", "A100", 2), ("h", "H100", 5))]
TWO = cluster(node("a"), node("b"))
PAIR = {"gpus": 8, "distributed": gang(2)}


def forecaster(facts, *there, history=None, now=NOW):
    planner = Planner(Ledger(nodes=facts.nodes), Policy())
    for each in there:
        (planner.ledger.track_pod if isinstance(each, Pod) else planner.track)(each)
    return Forecaster(planner, Moment(facts, FairShare(), at(now)), history or History())


def preview(facts, *there, money=None, effort=lambda: 0, history=None, **spec):
    moment = forecaster(facts, *there, history=history)
    prospects = Prospects(moment, money or Money(SKUS), effort)
    return prospects.preview(stored_job("new", created=NOW, **spec))


def whole(name, on, **spec):
    return running(name, on, **{"gpus": 8, "namespace": "other"} | spec)


def edits_of(outlook):
    return {
        remedy.change: {".".join(edit.path[1:]): edit.value for edit in remedy.edits}
        for remedy in outlook.remedies
    }


def test_a_job_with_room_would_start_now_at_the_price_of_the_type_that_it_would_get():
    facts = cluster(node("a"), node("h", gpu_type="H100"))

    outlook = preview(facts, whole("theirs", "a"), gpus=4, timeout="90m")

    assert (outlook.reason, outlook.remedies) == (None, [])
    assert (outlook.start.time, outlook.start.basis) == (at(NOW), "FreeRoom")
    assert (outlook.price.gpu_type, outlook.price.per_hour) == ("H100", Decimal(20))
    assert outlook.price.at_most == Decimal(30)


@pytest.mark.parametrize(
    ("other", "quote"), [("H100", ("H100", 40, True)), ("T4", (None, None, None))]
)
def test_a_job_whose_type_is_open_is_quoted_the_dearest_if_all_have_a_price(other, quote):
    facts = cluster(node("a"), node("b", gpu_type=other))

    price = preview(facts, whole("one", "a"), whole("two", "b"), gpus=8).price

    assert (price.gpu_type, price.per_hour, price.dearest) == quote


def test_s6_a_job_that_no_node_could_hold_says_why_and_has_no_place():
    outlook = preview(TWO, gpus=16)

    assert (outlook.reason, outlook.place, outlook.start.time) == ("NoMatchingNode", None, None)
    assert [(it.nodes, it.finding) for it in outlook.nodes] == [(2, "without enough GPUs")]
    assert outlook.price.per_hour == 32
    assert list(edits_of(outlook)) == ["with 8 GPUs"]


@pytest.mark.parametrize(("priority", "position"), [(0, 2), (5, 1)])
def test_only_a_higher_priority_goes_before_a_teammates_reservation(priority, position):
    moment = forecaster(TWO, whole("theirs", "a", timeout="3h"), waiting("big", **PAIR))
    moment.planner.decide(moment.moment)
    job = stored_job("new", created=-1, priority=priority, **PAIR)

    assert Prospects(moment, Money()).preview(job).place.position == position


def test_the_whole_answer():
    ahead = waiting("ahead", namespace="other", timeout="1h", **PAIR)
    outlook = preview(TWO, whole("theirs", "a", timeout="3h"), ahead, timeout="1h", **PAIR)

    assert outlook.reason == "NoRoom"
    assert outlook.message.startswith("Waiting for 2 nodes with 8 free GPUs")
    assert sum(each.nodes for each in outlook.nodes) == 2
    assert outlook.place.waiting == 2
    assert (outlook.start.time, outlook.start.basis) == (at(4 * HOUR), "TimeLimits")
    assert edits_of(outlook)["with 1 node"] == {"distributed.nodes": 1}
    assert "theirs" not in (text := json.dumps(outlook.to_json()))
    assert '"ahead"' not in text
    assert "other" not in text.replace("another", "")


@pytest.mark.parametrize(
    ("there", "why"),
    [
        (whole("theirs", "a"), "It waits for 1 job without a timeout"),
        (whole("theirs", "a", type="inference"), "It waits for 1 inference job"),
        (pod("theirs", "a"), "It waits for something other than Gryvia's jobs"),
    ],
    ids=["no timeout", "inference", "another's pod"],
)
def test_it_says_why_there_is_no_estimate(there, why):
    start = preview(TWO, there, **PAIR).start

    assert start.time is None
    assert start.message.startswith(why)


def test_history_gives_an_earlier_estimate_beside_that_by_the_limits():
    history = History()
    for number in range(10):
        history.record(waiting(f"j{number}", namespace="other", timeout="2h"), HOUR, at(number))

    start = preview(TWO, whole("theirs", "a", timeout="10h"), history=history, **PAIR).start

    assert (start.basis, start.time, start.by_limits) == ("History", at(5 * HOUR), at(10 * HOUR))


def test_a_preemptor_starts_when_its_victim_has_had_its_grace():
    start = preview(TWO, whole("ours", "a", namespace="lab"), priority=5, **PAIR).start

    assert (start.basis, start.time) == ("Preemption", at(NOW + 30))


def test_a_forecast_that_runs_out_of_time_says_how_far_it_came_and_guesses_nothing():
    outlook = preview(TWO, whole("theirs", "a", timeout="3h"), effort=lambda: 1, **PAIR)

    assert (outlook.start.time, outlook.start.later_than) == (None, at(NOW))
    assert (outlook.reason, outlook.remedies) == ("NoRoom", [])


BIG_NODE = node("a", labels={"pool": "x", "zone": "1"})
REMEDIES = {
    "another type": (
        {"gpus": 8, "gpuType": "A100"},
        cluster(node("a"), node("h", gpu_type="H100"), node("t", 4, "T4")),
        [whole("theirs", "a")],
        {"on H100": {"gpuType": "H100"}},
    ),
    "not a type that the quota forbids": (
        {"gpus": 8, "gpuType": "A100"},
        cluster(node("a"), node("h", gpu_type="H100"), teams=teams(allowedGPUTypes=["A100"])),
        [whole("theirs", "a")],
        {},
    ),
    "as many nodes as fit, with a total of GPUs and a least size": (
        {"gpus": 32, "distributed": gang(4, gpusPerNode=8, elastic={"minNodes": 3})},
        cluster(*map(node, "abcd")),
        [whole("one", "a"), whole("two", "b")],
        {
            "with 2 nodes": {"distributed.nodes": 2, "distributed.elastic.minNodes": 2, "gpus": 16},
            "with 4 GPUs a node": {"distributed.gpusPerNode": 4, "gpus": 16},
        },
    ),
    "a timeout that ends before maintenance": (
        {"gpus": 1},
        cluster(node("a", maintenance=at(NOW + 5 * HOUR).isoformat())),
        [],
        {"with a timeout of 4h": {"timeout": "4h"}},
    ),
    "a timeout that ends before a reservation": (
        {"gpus": 1, "timeout": "1d"},
        TWO,
        [whole("theirs", "a", timeout="3h"), waiting("big", namespace="other", **PAIR)],
        {"with a timeout of 2h": {"timeout": "2h"}},
    ),
    "one selector": (
        {"gpus": 1, "nodeSelector": {"pool": "x", "zone": "2"}},
        cluster(BIG_NODE),
        [],
        {
            "without selecting zone": {"nodeSelector.zone": None},
            "without its nodeSelector": {"nodeSelector": None},
        },
    ),
    "less memory": (
        {"gpus": 1, "resources": {"limits": {"memory": "1Ti"}}},
        TWO,
        [],
        {"asking for 512Gi of memory": {"resources.requests.memory": "512Gi"}},
    ),
    "within the cap": (
        {"gpus": 4},
        cluster(node("a"), teams=teams(maxGPUs=4)),
        [running("ours", "a", gpus=1)],
        {"with 3 GPUs": {"gpus": 3}},
    ),
    "resumed": ({"suspend": True}, TWO, [], {"once resumed": {"suspend": None}}),
    "nothing helps": ({"gpus": 8}, TWO, [whole("one", "a"), whole("two", "b")], {}),
}


@pytest.mark.parametrize(("spec", "facts", "there", "edits"), REMEDIES.values(), ids=REMEDIES)
def test_each_remedy_is_the_mildest_of_its_kind_and_works(spec, facts, there, edits):
    moment = forecaster(facts, *there)
    moment.planner.decide(moment.moment)  # which makes the reservations
    job = stored_job("new", created=NOW, **spec)

    outlook = Prospects(moment, Money()).why(job)

    assert edits_of(outlook) == edits
    for remedy in outlook.remedies:
        planner = moment.planner.copy()
        planner.track(JobSummary.of(changed(job, remedy.edits)))
        assert job.uid in planner.decide(moment.moment).starts


def test_a_remedy_that_is_only_sooner_says_when():
    facts = cluster(node("a"), node("h", gpu_type="H100"))
    there = whole("long", "a", timeout="9h"), whole("short", "h", timeout="2h")

    (remedy,) = preview(facts, *there, gpus=8, gpuType="A100").remedies

    assert (remedy.change, remedy.start.time) == ("on H100", at(2 * HOUR))
    assert remedy.price.per_hour == 40


def test_a_job_that_has_run_must_be_submitted_anew():
    job = stored_job(**PAIR)
    attempt = whole("it", "a b").attempts[0].model_copy(update={"released_at": at(10)})
    job.status = JobStatus(attempts=[attempt])

    remedies = Prospects(forecaster(TWO, whole("theirs", "a")), Money()).why(job).remedies

    assert remedies
    assert all(remedy.resubmit for remedy in remedies)


def test_a_budget_holds_a_job_and_has_its_say_on_the_remedies():
    def objection(job):
        is_cheap = job.demand.time_limit_seconds <= HOUR
        return None if is_cheap else Ruling(Admission.HELD, "No money.")

    outlook = preview(TWO, money=Money(SKUS, objection), timeout="1d")

    assert (outlook.reason, outlook.message, outlook.start.time) == ("Held", "No money.", None)
    assert list(edits_of(outlook)) == ["with a timeout of 1h"]


@pytest.mark.parametrize(
    ("limits", "field"),
    [({"maxGPUsPerJob": 2}, "maxGPUsPerJob"), ({"maxGPUs": 4, "maxQueuedJobs": 1}, "maxQueued")],
    ids=["too large", "a full queue"],
)
def test_a_dry_run_tells_of_a_rejection(limits, field):
    facts = cluster(node("a"), teams=teams(**limits))

    outlook = preview(facts, running("ours", "a", gpus=2), waiting("next", gpus=3), gpus=4)

    assert (outlook.phase, outlook.start) == ("Rejected", None)
    assert field in outlook.message
    assert list(edits_of(outlook)) == ["with 2 GPUs"]


def test_a_job_that_waits_for_another_has_no_place_yet():
    outlook = preview(TWO, after=["train"])

    assert (outlook.reason, outlook.place, outlook.start.time) == ("AwaitingJobs", None, None)


def test_the_queue_has_gaps_where_other_teams_take_their_turns():
    def hourly(name, namespace, created):
        return waiting(name, namespace=namespace, created=created, gpus=8, timeout="1h")

    ours = [hourly(f"ours-{n}", "lab", n) for n in range(3)]
    theirs = [hourly(f"theirs-{n}", "other", 10 + n) for n in range(3)]
    gated = waiting("later", after=["ours-0"]).model_copy(update={"wait": "AwaitingJobs"})
    busy = whole("busy", "a", namespace="third", timeout="2h")

    queue = Lineup(forecaster(cluster(node("a")), busy, *ours, *theirs)).queue_of([gated, *ours])

    assert queue.waiting == 6
    assert [(it.name, it.position) for it in queue.items] == [
        ("ours-0", 1),
        ("ours-1", 3),
        ("ours-2", 5),
        ("later", None),
    ]
    assert [it.start for it in queue.items[:1]] == [at(2 * HOUR)]
    assert "theirs" not in queue.model_dump_json()


def test_a_lineup_that_is_kept_shows_the_jobs_as_they_are_now():
    gone, placed, stays = (waiting(name, gpus=8) for name in ("gone", "placed", "stays"))
    lineup = Lineup(forecaster(TWO, whole("one", "a"), whole("two", "b"), gone, placed, stays))

    queue = lineup.queue_of([waiting("new"), stays, running("placed", "a", gpus=8)])

    assert [(it.name, it.position) for it in queue.items] == [
        ("placed", None),
        ("stays", 3),
        ("new", None),
    ]


def test_asking_changes_nothing():
    there = whole("theirs", "a", timeout="3h"), waiting("big", namespace="other", **PAIR)
    moment = forecaster(TWO, *there)
    prospects, job = Prospects(moment, Money()), stored_job("new", **PAIR)

    first = prospects.preview(job)

    assert prospects.preview(job) == first
    assert [each.name for each in moment.jobs] == ["theirs", "big"]
    assert not moment.planner.reservations.bookings
    assert moment.moment.shares.used(("other", False), at(10 * HOUR)) == 0
