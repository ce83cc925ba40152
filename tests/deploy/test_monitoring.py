"""Alerts and dashboard as promtool sees them. Series have a sample a minute, in its notation."""

import json
import re

import pytest

from gryvia.ai_operator.metrics.teams import REASONS
from gryvia.schema.attempt import Outcome
from gryvia.schema.names import Service
from tests.support.promtool import ALERTS, ROOT, alerts, dashboard_queries, promtool

METER = 'job="gryvia-cost-meter"'
GUARD = 'job="gryvia-checkpoint-guard"'
LEADER, STANDBY = f'{METER},instance="a"', f'{METER},instance="b"'
OTHERS_LEAD = {
    f'gryvia_leader{{job="gryvia-{service}"}}': "1x200"
    for service in Service
    if service not in (Service.COST_METER, Service.CHECKPOINT_GUARD)
}


def leading(first, second):
    own = {f"gryvia_leader{{{LEADER}}}": first, f"gryvia_leader{{{STANDBY}}}": second}
    return OTHERS_LEAD | own


def bus(values):
    own = {f"gryvia_bus_up{{{LEADER}}}": values, f"gryvia_bus_up{{{STANDBY}}}": "0x200"}
    return leading("1x200", "0x200") | own


def awaiting_guard(values):
    return leading("1x200", "0x200") | {'gryvia_jobs_waiting{reason="AwaitingGuard"}': values}


def one(metric, labels):
    return lambda values: {f"gryvia_{metric}{{{labels}}}": values}


def gpus(unavailable, free):
    return {
        'gryvia_gpus{gpu_type="H100",state="unavailable"}': unavailable,
        'gryvia_gpus{gpu_type="H100",state="free"}': free,
        'gryvia_gpus{gpu_type="T4",state="free"}': "900x200",
    }


api_errors = one("api_errors_total", f'{LEADER},cause="denied"')
failures = one("work_failures_total", f'{LEADER},queue="outbox"')
unpublished = one("events_unpublished", LEADER)
service_lag = one("consumer_lag_events", 'kind="service",consumer="cost-meter"')
subscriber_lag = one("consumer_lag_events", 'kind="subscriber",consumer="lab_chat"')
oldest = one("oldest_wait_seconds", 'team="vision"')
preemptions = one("preemptions_total", 'team="vision"')
disrupted = one("attempts_ended_total", 'outcome="Disrupted"')
failed = one("attempts_ended_total", 'outcome="Failed"')
unpriced = one("metered_gpu_seconds_total", 'priced="false"')
priced = one("metered_gpu_seconds_total", 'priced="true"')

# The alert, the story, its series, the minute at which it fires, and with which labels.
FIRING = [
    ("GryviaServiceHasNoLeader", "only standbys", leading("1 0x9", "0x9"), 4, METER),
    ("GryviaServiceHasNoLeader", "no pod at all", OTHERS_LEAD, 3, METER),
    ("GryviaServiceHasNoLeader", "a guard is needed", awaiting_guard("1x9"), 3, GUARD),
    ("GryviaBusDown", "the leader lost it", bus("1 0x9"), 4, METER),
    ("GryviaApiErrors", "one a minute", api_errors("0+1x30"), 17, f'{METER},cause="denied"'),
    ("GryviaWorkFailing", "one a minute", failures("0+1x30"), 17, f'{METER},queue="outbox"'),
    ("GryviaEventsUnpublished", "one is stuck", unpublished("1x30"), 11, METER),
    ("GryviaServiceBehind", "one is stuck", service_lag("1x30"), 16, 'consumer="cost-meter"'),
    ("GryviaSubscriberBehind", "it is dead", subscriber_lag("1+1x90"), 61, 'consumer="lab_chat"'),
    ("GryviaJobWaitsLong", "a day passes", oldest("86300+60x9"), 2, 'team="vision"'),
    ("GryviaPreemptionsFrequent", "one a minute", preemptions("0+1x30"), 25, 'team="vision"'),
    ("GryviaAttemptsLost", "one a minute", disrupted("0+1x30"), 15, 'outcome="Disrupted"'),
    ("GryviaGpusUnavailable", "half of a type", gpus("8x90", "8x90"), 61, 'gpu_type="H100"'),
    ("GryviaUsageUnpriced", "the first record", unpriced("0 0 5x9"), 3, ""),
]
# These must not fire at any minute.
QUIET = [
    ("GryviaServiceHasNoLeader", "a standby waits", leading("1x200", "0x200")),
    ("GryviaServiceHasNoLeader", "a standby takes over", leading("1 1 stale", "0 0 0 1x200")),
    ("GryviaServiceHasNoLeader", "no guard is needed", awaiting_guard("0x200")),
    ("GryviaBusDown", "a standby never connects", bus("1x200")),
    ("GryviaBusDown", "NATS restarts", bus("1 1 0 1x200")),
    ("GryviaBusDown", "nobody leads", bus("0x200") | leading("0x200", "0x200")),
    ("GryviaApiErrors", "a short burst", api_errors("0 50 90x200")),
    ("GryviaWorkFailing", "a short burst", failures("0 50 90x200")),
    ("GryviaEventsUnpublished", "a new leader asks", unpublished("0 900 3 0x200")),
    ("GryviaServiceBehind", "it catches up", service_lag("500x10 0 500x10 0x200")),
    ("GryviaServiceBehind", "it is a subscriber", subscriber_lag("500x200")),
    ("GryviaSubscriberBehind", "it catches up", subscriber_lag("500x50 0 500x50 0x200")),
    ("GryviaJobWaitsLong", "a few hours", oldest("0+60x200")),
    ("GryviaPreemptionsFrequent", "a new leader counts from 0", preemptions("90x70 0 1 2x130")),
    ("GryviaAttemptsLost", "one node dies", disrupted("0x70 8x130")),
    ("GryviaAttemptsLost", "the jobs' own faults", failed("0+5x200")),
    ("GryviaGpusUnavailable", "one node of many", gpus("8x200", "56x200")),
    ("GryviaGpusUnavailable", "a short drain", gpus("16x40 0x200", "0x40 16x200")),
    ("GryviaUsageUnpriced", "all is priced", unpriced("0x200") | priced("0+60x200")),
]


def check(folder, series, expression, minute, samples):
    expectation = {"expr": expression, "eval_time": f"{minute}m", "exp_samples": samples}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [expectation],
    }
    (folder / "test.json").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", folder / "test.json")


@pytest.mark.slow
def test_the_rules_are_valid():
    promtool("check", "rules", ALERTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alert", "series", "minute", "labels"),
    [pytest.param(alert, *rest, id=f"{alert}: {story}") for alert, story, *rest in FIRING],
)
def test_an_alert_fires_once(tmp_path, alert, series, minute, labels):
    firing = f'ALERTS{{alertname="{alert}",alertstate="firing"}}'
    expression = f"sum without (alertname, alertstate, severity) ({firing})"
    check(tmp_path, series, expression, minute, [{"labels": f"{{{labels}}}", "value": 1}])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alert", "series"),
    [pytest.param(alert, series, id=f"{alert}: {story}") for alert, story, series in QUIET],
)
def test_an_alert_stays_quiet(tmp_path, alert, series):
    ever = f'count_over_time(ALERTS{{alertname="{alert}",alertstate="firing"}}[4h])'
    check(tmp_path, series, ever, 200, [])


@pytest.mark.slow
def test_the_dashboards_queries_parse(tmp_path):
    queries = dashboard_queries()
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))

    assert queries
    promtool("check", "rules", tmp_path / "rules.json")


def page(name):
    return (ROOT / "docs/operators" / f"{name}.md").read_text()


def test_every_alert_is_tested_both_ways_and_listed():
    listed = dict(re.findall(r"^\| `(Gryvia\w+)` \| (\w+) \|", page("monitoring"), re.MULTILINE))

    assert {case[0] for case in FIRING} == {case[0] for case in QUIET} == set(alerts())
    assert listed == {name: rule["labels"]["severity"] for name, rule in alerts().items()}


@pytest.mark.parametrize("name", alerts())
def test_an_alert_leads_to_a_section_of_the_runbook_that_names_it(name):
    parts = (part.split("\n", 1) for part in page("runbook").split("\n## "))
    sections = {"-".join(re.findall(r"\w+", title.lower())): text for title, text in parts}

    anchor = alerts()[name]["annotations"]["runbook"].removeprefix("docs/operators/runbook.md#")

    assert f"`{name}`" in sections[anchor]


def test_the_runbook_explains_every_reason_and_outcome_that_a_metric_can_show():
    words = set(re.findall(r"\w+", page("runbook")))

    assert {*REASONS, *Outcome} - words == set()
