"""A budget's figures, states and events, and what the gate makes of them."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gryvia.accounting.budget_books import Books, Records, with_ended
from gryvia.accounting.budget_periods import bounds, forecast
from gryvia.accounting.budgets import assess, next_change
from gryvia.accounting.gate import Gate
from gryvia.scheduling.admission import admit
from gryvia.schema import kinds
from gryvia.schema.budget import Budget, Period, Use
from gryvia.schema.budget_events import StoredBudget
from gryvia.schema.cost import GpuSku, UsageRecord
from gryvia.schema.slices import Admission
from tests.support import manifests
from tests.support.world import at, running, teams, waiting

HOUR, DAY = 3600, 86400
NOW = 10 * HOUR
PRICES = [
    GpuSku.model_validate(manifests.sku(name.lower(), name, rate, currency=currency))
    for name, rate, currency in [("A100", 2, "USD"), ("H100", 5, "USD"), ("L4", 1, "EUR")]
]
ADMITTED, HELD, REJECTED = Admission.ADMITTED, Admission.HELD, Admission.REJECTED


def record(hours, cost, *, start=0, gpu_type="A100", namespace="lab", uid="uid-old", **more):
    spec = {
        "tenant": "team",
        "job": "old",
        "jobUID": uid,
        "attempt": 1,
        "gpuType": gpu_type,
        "gpus": 1,
        "start": at(start),
        "end": at(start + hours * HOUR),
        "gpuHours": hours,
        "final": True,
    }
    spec |= ({} if cost is None else {"cost": cost, "currency": "USD"}) | more
    metadata = {"name": f"{uid}-{start}", "namespace": namespace}
    return UsageRecord.model_validate(kinds.USAGE_RECORD.manifest(metadata, spec=spec))


def runs(name="run", since=NOW, gpu_type="A100", **spec):
    job = running(name, "a", since=since, **spec)
    job.attempts[0].started_at, job.attempts[0].gpu_type = at(since), gpu_type
    return job


def again(name):
    """It has had an attempt."""
    job = runs(name, gpuType="A100")
    job.attempts[0].released_at = at(NOW)
    return job


def restarted(ended):
    """Its first attempt ran for the hour up to `ended`, and its second has run for one."""
    job = runs(since=NOW - HOUR)
    times = {"started_at": at(ended - HOUR), "released_at": at(ended)}
    job.attempts.insert(0, job.attempts[0].model_copy(update=times))
    job.attempts[1].number = 2
    return job


def never_ready():
    job = runs(since=8 * HOUR)
    job.attempts[0].started_at = None
    return job


def books(*facts, now=NOW):
    records = [fact for fact in facts if isinstance(fact, UsageRecord)]
    jobs = [fact for fact in facts if not isinstance(fact, UsageRecord) and fact.attempts]
    return Books(at(now), Records(records), jobs, PRICES, teams())


def budget(action="block", scope="lab", **spec):
    return StoredBudget.of(Budget.model_validate(manifests.budget("b", scope, action, **spec)))


def after(stored, facts, gate=True):
    return replace(stored, status=assess(stored.spec, stored.status, facts, gate=gate))


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ({"type": "daily"}, "2028-12-31", "2029-01-01"),
        ({"type": "weekly"}, "2028-12-25", "2029-01-01"),
        ({}, "2028-12-01", "2029-01-01"),
        ({"type": "quarterly"}, "2028-10-01", "2029-01-01"),
        ({"type": "annual"}, "2028-01-01", "2029-01-01"),
        (
            {"type": "custom", "startDate": "2028-02-01", "endDate": "2028-02-28"},
            "2028-02-01",
            "2028-02-29",
        ),
    ],
)
def test_periods_follow_the_calendar_in_utc(period, start, end):
    now = datetime.fromisoformat("2029-01-01T08:59+09:00")
    found = bounds(Period.model_validate(period), now)
    assert found == tuple(datetime.fromisoformat(f"{day}T00:00Z") for day in (start, end))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({}, "at least one of"),
        ({"gpuHours": 1, "period": {"type": "custom"}}, "needs startDate and endDate"),
        ({"gpuHours": 1, "period": {"startDate": "2030-01-01"}}, "take neither"),
        ({"gpuHours": 1, "alerts": [{"threshold": 0.8}]}, "valid integer"),
        (
            {"gpuHours": 1, "alerts": [{"threshold": 80, "actions": ["block"]}]},
            "enforcement.action",
        ),
    ],
)
def test_a_budget_that_would_not_do_what_it_says_is_refused(spec, words):
    with pytest.raises(ValidationError, match=words):
        budget(**spec)


@pytest.mark.parametrize(
    ("facts", "cost", "hours", "h100"),
    [
        pytest.param(
            [record(3, 6), record(1, 5, gpu_type="H100-80G", uid="x")], 11, 4, 1, id="records"
        ),
        pytest.param([record(4, 8, start=-3 * HOUR)], 2, 1, 0, id="across the month's end"),
        pytest.param([record(3, 6, namespace="other")], 0, 0, 0, id="another namespace"),
        pytest.param(
            [record(3, None), record(1, 1, currency="EUR", uid="x")], 0, 4, 0, id="not in USD"
        ),
        pytest.param([runs(since=8 * HOUR, gpus=2)], 8, 4, 0, id="running, without a record"),
        pytest.param(
            [runs(since=8 * HOUR), record(1, 7, start=8 * HOUR, uid="uid-run", final=False)],
            9,
            2,
            0,
            id="running on from its record",
        ),
        pytest.param(
            [runs(since=8 * HOUR), record(1, 7, start=8 * HOUR, uid="uid-run")],
            7,
            1,
            0,
            id="a final record ahead of its event",
        ),
        pytest.param([restarted(8 * HOUR)], 4, 2, 0, id="an earlier attempt without a record"),
        pytest.param(
            [restarted(8 * HOUR), record(1, 7, start=7 * HOUR, uid="uid-run")],
            9,
            2,
            0,
            id="an earlier attempt with its record",
        ),
        pytest.param(
            [never_ready(), record(1, 7, start=8 * HOUR, uid="uid-run", final=False)],
            9,
            2,
            0,
            id="not ready, and running on from its record",
        ),
    ],
)
def test_what_counts_against_each_limit(facts, cost, hours, h100):
    stored = budget(costUSD=100, gpuHours=100, gpuTypeHours={"H100": 100})
    assert [use.spent for use in after(stored, books(*facts)).status.use] == [cost, hours, h100]


def test_a_budget_alerts_once_is_enforced_after_its_grace_and_turns_with_its_period():
    stored = budget(
        {"action": "block", "gracePeriod": "2h"},
        gpuHours=10,
        period={"type": "daily"},
        alerts=[{"threshold": 50, "actions": ["slack"]}, {"threshold": 80}],
    )
    job, now, steps = runs(since=0), 0, []
    while now <= DAY:
        facts = books(job, now=now)
        stored = after(stored, facts)
        assert after(stored, facts) == stored
        steps.append((now // HOUR, stored.status.state))
        now = (next_change(stored.spec, stored.status, facts) - at(0)).total_seconds()

    assert steps == [
        (0, "active"),
        (5, "warning"),
        (8, "warning"),
        (10, "exceeded"),
        (12, "blocked"),
        (24, "active"),
    ]
    events = [stored.event_of(entry) for entry in stored.status.history]
    assert [(it.short_type, it.data.threshold, it.data.actions) for it in events] == [
        ("alerted", 50, ["slack"]),
        ("alerted", 80, []),
        ("exceeded", None, []),
        ("enforced", None, []),
        ("restored", None, []),
    ]


def test_a_record_just_below_the_estimate_lifts_nothing_but_a_refund_or_a_raise_does():
    spent = after(budget("hold", costUSD=100), books(record(1, 100)))
    raised = replace(spent, spec=budget("hold", costUSD=100.5).spec)

    assert after(spent, books(record(1, 99.9))).status.state == "blocked"
    assert after(spent, books(record(1, 90))).status.state == "active"
    assert after(raised, books(record(1, 100))).status.state == "active"


@pytest.mark.parametrize(
    ("action", "gate", "state", "words"),
    [
        ("warn", True, "exceeded", "10.00 of 10.00 USD is spent."),
        ({"action": "hold", "enabled": False}, True, "exceeded", "is spent."),
        ({"action": "block", "gracePeriod": "0s"}, True, "blocked", "or until 2030-02-01."),
        ({"action": "block", "gracePeriod": "9999999d"}, True, "exceeded", "UTC."),
        ("block", False, "exceeded", "aiOperator.admissionGate is off."),
        ("block", True, "blocked", "New jobs are refused until it is raised, or until 2030-02-01."),
    ],
    ids=["warn", "disabled", "no grace", "endless grace", "gate off", "block"],
)
def test_only_a_budget_that_is_enforced_blocks(action, gate, state, words):
    status = after(budget(action, costUSD=10), books(record(1, 10)), gate).status
    assert status.state == state
    assert status.message.endswith(words)


@pytest.mark.parametrize(("team", "doubted"), [("team", False), ("taem", True)])
def test_a_budget_for_a_team_without_a_quota_says_so(team, doubted):
    status = after(budget(scope=team, of="team", costUSD=10), books()).status
    assert ("No quota names the team" in status.message) is doubted


def test_the_forecast_keeps_the_periods_pace():
    use, start, end = Use(limit="costUSD", allowed=100, spent=50), at(0), at(30 * DAY)
    ahead = forecast(use, start, end, at(10 * DAY))

    assert round(ahead.at_period_end) == 150
    assert abs(ahead.runs_out_at - at(20 * DAY)) < timedelta(seconds=1)
    assert forecast(use, start, end, at(20 * DAY)).runs_out_at is None
    assert forecast(use, start, end, at(HOUR)) is None


def rulings(stored, *facts, tickets=None):
    tickets = {f"uid-{name}": ticket for name, ticket in (tickets or {}).items()}
    ledger = books(*facts)
    jobs = [fact for fact in facts if not isinstance(fact, UsageRecord)]
    gate = Gate([after(stored, ledger)], ledger, jobs, tickets, timedelta(hours=1))
    held = {job.uid: hold for job in jobs if job.active_attempt and (hold := gate.hold(job))}
    found = held | admit(jobs, teams(), tickets, gate.review)
    return {uid.removeprefix("uid-"): ruling.decision for uid, ruling in found.items()}


def a100(name, created=0, **spec):
    return waiting(name, gpuType="A100", created=created, **spec)


SPENT = record(1, 10)
GATE = {
    "M5: two cannot both have the last money": (
        [record(1, 7), a100("a"), a100("b")],
        {},
        {"a": ADMITTED, "b": HELD},
    ),
    "a ticket keeps its money from a higher priority": (
        [record(1, 7), a100("a"), a100("b", priority=9)],
        {"a": ADMITTED},
        {"a": ADMITTED, "b": HELD},
    ),
    "a timeout is what is committed": (
        [a100("long", timeout="6h"), a100("short", timeout="5h")],
        {},
        {"long": HELD, "short": ADMITTED},
    ),
    "a running job commits the rest of its time": (
        [runs(since=NOW - HOUR, timeout="4h"), a100("a"), a100("b")],
        {},
        {"a": ADMITTED, "b": HELD},
    ),
    "any type commits the dearest": ([record(1, 6), waiting("any")], {}, {"any": HELD}),
    "spent: the new is refused, the old waits, and a retry and a running job go on": (
        [SPENT, a100("new", NOW), a100("old"), again("retry"), again("preempted"), runs()],
        {"retry": ADMITTED, "old": ADMITTED},
        {"new": REJECTED, "old": HELD, "retry": ADMITTED, "preempted": HELD},
    ),
    "no GPUs, no cost": ([SPENT, waiting("cpu", gpus=0, created=NOW)], {}, {"cpu": ADMITTED}),
    "another namespace": ([SPENT, a100("a", NOW, namespace="other")], {}, {"a": ADMITTED}),
}


@pytest.mark.parametrize("case", GATE)
def test_a_blocking_budget_of_ten_dollars(case):
    facts, tickets, expected = GATE[case]
    assert rulings(budget(costUSD=10), *facts, tickets=tickets) == expected


def test_a_holding_budget_commits_nothing_and_stops_everything_when_it_is_spent():
    stored, jobs = budget("hold", costUSD=10), [runs(), a100("new", NOW, timeout="9d")]
    assert rulings(stored, record(1, 9), *jobs) == {"new": ADMITTED}
    assert rulings(stored, SPENT, *jobs) == {"run": HELD, "new": HELD}


@pytest.mark.parametrize(("action", "stops"), [("block", False), ("hold", True)])
def test_only_a_holding_budget_stops_a_job_that_started_while_it_was_ruled_on(action, stops):
    ledger, job = books(SPENT), a100("late")
    tickets = {job.uid: ADMITTED}
    gate = Gate([after(budget(action, costUSD=10), ledger)], ledger, [job], tickets, timedelta(1))

    ruling = admit([job], teams(), tickets, gate.review)[job.uid]
    assert (ruling.decision, ruling.stops) == (HELD, stops)


def test_a_limit_on_one_type_leaves_the_others_alone():
    spent = record(1, 5, gpu_type="H100")
    jobs = [waiting(name.lower(), gpuType=name, created=NOW) for name in ("H100", "A100", "any")]
    found = rulings(budget(gpuTypeHours={"H100": 1}), spent, *jobs)
    assert found == {"h100": REJECTED, "a100": ADMITTED, "any": HELD}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 5)), max_size=8), st.integers(0, 99))
def test_jobs_that_are_admitted_one_pass_after_another_cannot_overspend(shapes, spent):
    jobs = [a100(f"j{i}", gpus=gpus, timeout=f"{hours}h") for i, (gpus, hours) in enumerate(shapes)]
    tickets = {}
    for known in range(len(jobs) + 1):
        tickets = rulings(budget(costUSD=100), record(1, spent), *jobs[:known], tickets=tickets)

    worst = {f"j{i}": Decimal(2 * gpus * hours) for i, (gpus, hours) in enumerate(shapes)}
    left = 100 - spent - sum(worst[name] for name in worst if tickets[name] is ADMITTED)
    assert left >= 0
    assert all(worst[name] > left for name in worst if tickets[name] is HELD)


def test_an_attempt_that_later_events_leave_out_still_counts():
    whole = restarted(8 * HOUR)
    event = whole.model_copy(update={"attempts": whole.attempts[1:]})
    assert with_ended(event, whole.attempts) == whole
