"""The metrics of running services, and that alerts, dashboard and docs name only those."""

import json
import math
import re
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gryvia.schema import kinds, subjects
from gryvia.schema.names import Service
from tests.integration.operations.faults import edited
from tests.support import promtool
from tests.support.clusters import eventually, running_cluster, stopped
from tests.support.manifests import job, quota
from tests.support.spaces import FOREVER, fresh_space, wait_of

pytestmark = pytest.mark.slow
METRIC = re.compile(r"\bgryvia_[a-z_]+")
MONITORING_PAGE = promtool.ROOT / "docs/operators/monitoring.md"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("home"), pretend=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def busy(cluster):
    """A team at its cap of 4, in which `urgent` has preempted `modest`, and `done` has run."""
    with fresh_space(cluster) as space:
        space.create(quota("vision", [space.name], maxGPUs=4))
        eventually(lambda: operator(cluster, "gryvia_team_gpu_cap", team="vision"))
        space.create(job("done", gpus=2, command=["sleep", "1"]))
        space.until_metered("done")
        space.create(job("modest", gpus=3, command=FOREVER))
        space.until("modest", "Running")
        space.create(job("urgent", gpus=4, priority=9, command=FOREVER))
        space.until("urgent", "Running")
        space.until_metered("modest")
        yield space


def fetch(url):
    with suppress(URLError, ConnectionError), build_opener(ProxyHandler({})).open(url) as answer:
        return answer.read().decode()
    return ""


def families(address):
    return list(text_string_to_metric_families(fetch(f"{address}/metrics")))


def total(address, name, **labels):
    """None if there is no such series."""
    found = [
        sample.value
        for family in families(address)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None


def operator(cluster, name, **labels):
    return total(cluster.address("ai-operator"), name, **labels)


def exported(cluster):
    """Each series' name, with the names of its labels."""
    found = defaultdict(set)
    for family in (each for service in Service for each in families(cluster.address(service))):
        for sample in family.samples:
            if sample.name.startswith("gryvia_"):
                found[sample.name].update(sample.labels)
    return found


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


def test_a_teams_use_queue_and_preemptions_are_told(busy):
    def team(name, **labels):
        return operator(busy.cluster, name, team="vision", **labels)

    eventually(lambda: team("gryvia_jobs_waiting", reason="Queued") == 1)
    assert team("gryvia_jobs_waiting") == 1
    assert team("gryvia_team_gpus_wanted") == 3
    assert team("gryvia_oldest_wait_seconds") > 0
    assert (team("gryvia_jobs_running"), team("gryvia_team_gpus")) == (1, 4)
    assert team("gryvia_team_gpu_cap") == 4
    assert team("gryvia_preemptions_total") == 1
    assert team("gryvia_job_wait_seconds_count") == 3
    assert team("gryvia_jobs_finished_total", phase="Succeeded") == 1
    assert operator(busy.cluster, "gryvia_attempts_ended_total", outcome="Preempted") == 1
    assert operator(busy.cluster, "gryvia_gpus", gpu_type="A100-80G", state="free") == 12


def test_metered_time_is_that_of_the_usage_records(busy):
    hours = sum(record["spec"]["gpuHours"] for record in busy.list(kinds.USAGE_RECORD))
    meter = busy.cluster.address("cost-meter")

    assert hours > 0
    priced = total(meter, "gryvia_metered_gpu_seconds_total", priced="true")
    assert priced == pytest.approx(hours * 3600, abs=0.01)


def test_time_without_a_price_is_counted_apart(busy, space):
    with edited(busy.cluster, kinds.GPU_SKU, "a100-80g", "/spec/enabled", False):
        space.create(job(gpus=8, command=["sleep", "1"]))
        hours = space.until_metered("train")["cost"]["unpricedGpuHours"]

    meter = busy.cluster.address("cost-meter")
    unpriced = total(meter, "gryvia_metered_gpu_seconds_total", priced="false")
    assert 0 < unpriced == pytest.approx(hours * 3600, abs=0.01)


def test_alerts_dashboard_and_docs_name_only_metrics_that_are_exported(busy):
    eventually(lambda: operator(busy.cluster, "gryvia_consumer_lag_events") is not None)
    real = exported(busy.cluster)
    histograms = {name.removesuffix("_bucket") for name in real}

    for path in (promtool.ALERTS, promtool.DASHBOARD):
        assert set(METRIC.findall(path.read_text())) <= set(real), path
    for path in (MONITORING_PAGE, promtool.ROOT / "docs/operators/runbook.md"):
        assert set(METRIC.findall(path.read_text())) <= {*real, *histograms}, path


def test_the_docs_list_every_metric_with_its_labels(busy):
    eventually(lambda: operator(busy.cluster, "gryvia_consumer_lag_events") is not None)
    rows = re.findall(r"^\| `(gryvia_\w+)` \|([^|]*)\|", MONITORING_PAGE.read_text(), re.MULTILINE)
    real = {
        re.sub("_(bucket|count|sum)$", "", name): labels - {"le"}
        for name, labels in exported(busy.cluster).items()
    }

    assert {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows} == real


def test_prometheus_has_an_answer_to_every_query_of_the_dashboard(busy, tmp_path):
    cluster, address = busy.cluster, free_address()
    jobs = [
        {
            "job_name": f"gryvia-{service}",
            "static_configs": [{"targets": [cluster.address(service).removeprefix("http://")]}],
        }
        for service in Service
    ]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    command = [
        promtool.program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]

    def answer(query):
        reply = fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}") or "{}"
        values = [float(series["value"][1]) for series in json.loads(reply)["data"]["result"]]
        assert not all(map(math.isnan, values)), query
        return values

    with process(command, cwd=tmp_path):
        eventually(lambda: answer("sum(up)") == [len(Service)], 60)
        busy.create(job("watched", gpus=0, command=["sleep", "0"]))  # for rates and quantiles
        busy.until_metered("watched")
        for query in promtool.dashboard_queries():
            eventually(lambda query=query: answer(query))
    for service in Service:
        promtool.promtool("check", "metrics", stdin=fetch(f"{cluster.address(service)}/metrics"))


def test_lag_grows_while_a_service_or_a_subscriber_does_not_read(busy, space):
    def lag(**labels):
        return operator(busy.cluster, "gryvia_consumer_lag_events", **labels)

    opening = subjects.subscription(space.name, "chat")
    assert space.request(opening, {"action": "open"})["ok"]
    with stopped(busy.cluster, "cost-meter"):
        space.create(job(command=FOREVER))
        eventually(lambda: lag(kind="service", consumer="cost-meter"))

    eventually(lambda: lag(kind="service") == 0)
    unread = lag(kind="subscriber", consumer=f"{space.name}_chat")
    assert 0 < unread <= len(space.events("train"))


def test_events_are_unpublished_while_nats_is_down(busy, space):
    def stored():
        return sum(len(it["status"]["history"]) for it in busy.api.list(kinds.AI_JOB, None))

    cluster, older = busy.cluster, stored()
    eventually(lambda: operator(cluster, "gryvia_events_unpublished") == 0)

    with stopped(cluster, "nats"):
        eventually(lambda: operator(cluster, "gryvia_bus_up") == 0)
        space.create(job(command=FOREVER))
        # `modest` waits too, and its new reason is an event.
        eventually(lambda: operator(cluster, "gryvia_jobs_waiting", reason="BusDown") == 2)
        space.until("train", check=lambda status: wait_of(status) == "BusDown")
        eventually(lambda: 0 < operator(cluster, "gryvia_events_unpublished") <= stored() - older)
        assert operator(cluster, "gryvia_consumer_lag_events") is None

    eventually(lambda: operator(cluster, "gryvia_events_unpublished") == 0)


def test_a_refusal_by_kubernetes_is_counted(busy, space):
    limit = kinds.Kind("v1", "ResourceQuota", "resourcequotas")
    space.create(limit.manifest({"name": "no-jobs"}, spec={"hard": {"count/jobs.batch": "0"}}))
    eventually(lambda: space.get(limit, "no-jobs")["status"]["hard"])
    assert operator(busy.cluster, "gryvia_api_errors_total", cause="denied") == 0

    space.create(job())

    eventually(lambda: operator(busy.cluster, "gryvia_api_errors_total", cause="denied"))
    eventually(lambda: operator(busy.cluster, "gryvia_work_failures_total", queue="jobs"))


def test_only_the_leader_tells_of_the_cluster(busy):
    cluster, address = busy.cluster, free_address()
    env = cluster.environ() | {"GRYVIA_IDENTITY": "standby", "GRYVIA_HTTP_ADDRESS": address}
    env["GRYVIA_CHECKPOINT_GUARD"] = "false"
    standby = f"http://{address}"

    with process([sys.executable, "-m", "gryvia.ai_operator"], env=env):
        eventually(lambda: fetch(f"{standby}/readyz") == "standing by\n")
        own = [it for it in families(standby) if it.name.startswith("gryvia_")]
        assert total(standby, "gryvia_leader") == 0
        assert not any(s.value for it in own if it.type == "gauge" for s in it.samples)

        cluster.stop("ai-operator")
        eventually(lambda: total(standby, "gryvia_team_gpus", team="vision") == 4)
        assert total(standby, "gryvia_preemptions_total") == 0  # the last leader counted it
        eventually(lambda: total(standby, "gryvia_consumer_lag_events") is not None)
        assert total(standby, "gryvia_consumer_lag_events", consumer="checkpoint-guard") is None
    cluster.start("ai-operator")
