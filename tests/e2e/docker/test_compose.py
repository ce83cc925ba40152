"""docker-compose.yml, started as docs/reference/compose.md says. The tests share one project."""

import asyncio
import json
import re
from urllib.request import urlopen

import nats
import pytest

from gryvia.local.options import BUS_KEEPER, SERVICES
from tests.support.clusters import eventually
from tests.support.docker import engine, stand_ins
from tests.support.docker.compose import running_project
from tests.support.manifests import job, sh
from tests.support.promtool import alerts

pytestmark = [pytest.mark.docker, pytest.mark.timeout(900)]

DEMO = "examples/demo/job.yaml"
LEARNED = "weights [2.0, -3.0, 0.5, 4.0]"
HANDOUTS = "/var/lib/gryvia/local/handouts"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if reason := stand_ins.obstacle() or engine.obstacle():
        pytest.skip(reason)
    with running_project(tmp_path_factory.mktemp("compose")) as up:
        up.compose("cp", f"cluster:{HANDOUTS}/host.kubeconfig", up.folder / "kubeconfig")
        yield up


def submit(project, name, script, **spec):
    """From the host, until the job has succeeded."""
    file = project.folder / f"{name}.json"
    file.write_text(json.dumps(job(name, command=sh(script), **spec)))
    return project.gryvia("submit", "-f", file, "--wait", "--logs")


def costs(project):
    report = json.loads(project.gryvia("cost", "--detailed", "-o", "json").stdout)
    # A job that ran for less than a second may have no hours, and so no cost.
    return {each["job"]: each["cost"]["USD"] for each in report["lines"] if each["gpuHours"]}


def events(project, name):
    return project.gryvia("events", name, "-o", "json").stdout


def prometheus(project, path):
    port = project.ports["GRYVIA_PROMETHEUS_PORT"]
    with urlopen(f"http://127.0.0.1:{port}/api/v1/{path}", timeout=30) as response:
        return json.load(response)["data"]


def test_a_two_node_job_is_run_logged_and_priced_through_exec(project):
    log = project.exec("cluster", "gryvia", "submit", "-f", DEMO, "--wait", "--logs")

    assert LEARNED in log
    status = json.loads(project.exec("cluster", "gryvia", "status", "demo", "-o", "json"))["status"]
    assert status["phase"] == "Succeeded"
    assert costs(project)["demo"] > 0


def test_the_hosts_cli_submits_over_the_bus_and_follows_the_log(project):
    submitted = submit(project, "hello", "echo hello from $HOSTNAME")

    assert "hello from hello-0" in submitted.stdout
    assert "Kubernetes API" not in submitted.stderr, "it was not submitted over NATS"
    assert "succeeded" in events(project, "hello")


def test_pods_have_addresses_of_their_own_and_no_credentials(project):
    log = submit(project, "look", f"cat /etc/hosts; test -e {HANDOUTS} || echo hidden").stdout

    assert "10.244." in log
    assert "hidden" in log


def test_prometheus_scrapes_every_service_and_evaluates_the_alerts(project):
    def targets():
        found = prometheus(project, "targets")["activeTargets"]
        return {target["labels"]["job"]: target["health"] for target in found}

    def rules():
        groups = prometheus(project, "rules")["groups"]
        return [(rule["name"], rule["health"]) for group in groups for rule in group["rules"]]

    eventually(lambda: targets() == {f"gryvia-{name}": "up" for name in SERVICES}, 60, 1)
    eventually(lambda: sorted(rules()) == sorted((name, "ok") for name in alerts()), 90, 1)


def test_only_three_ports_are_published_and_only_on_loopback(project):
    published = {
        (name, binding["HostIp"], int(binding["HostPort"]))
        for name, container in project.containers().items()
        for bindings in container["NetworkSettings"]["Ports"].values()
        for binding in bindings or []
    }

    assert published == {
        ("cluster", "127.0.0.1", project.ports["GRYVIA_API_PORT"]),
        ("nats", "127.0.0.1", project.ports["GRYVIA_BUS_PORT"]),
        ("prometheus", "127.0.0.1", project.ports["GRYVIA_PROMETHEUS_PORT"]),
    }


def test_no_container_has_root_or_a_capability(project):
    containers = project.containers()

    assert containers.keys() == {*SERVICES, BUS_KEEPER, "cluster", "nats", "prometheus"}
    for name, container in containers.items():
        lines = project.exec(name, "cat", "/proc/self/status").splitlines()
        status = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
        assert "0" not in status["Uid"], name
        assert int(status["CapBnd"][0], 16) == 0, name
        assert status["NoNewPrivs"] == ["1"], name
        assert container["HostConfig"]["ReadonlyRootfs"], name


def test_each_service_holds_its_own_credentials_and_no_others(project):
    state = json.loads(project.exec("cluster", "cat", "/var/lib/gryvia/local/state.json"))
    passwords = [state["nats_password"], *state["service_passwords"].values()]
    containers = project.containers()

    for name in SERVICES:
        held = project.exec(name, "sh", "-c", "cat /etc/gryvia/*")
        found = {secret for secret in (*state["tokens"].values(), *passwords) if secret in held}
        assert found == {state["tokens"][name], state["service_passwords"][name]}
        assert [mount["Name"] for mount in containers[name]["Mounts"]] == [f"{project.name}_{name}"]


def test_the_bus_keeper_lets_a_subscriber_in_and_out(project):
    async def is_let_in():
        try:
            await (await nats.connect(url, allow_reconnect=False, max_reconnect_attempts=1)).close()
        except nats.errors.Error:
            return False
        return True

    granted = project.gryvia("access", "grant", "--subscriber", "tool", "-A").stdout
    url = re.search(r"nats://\S+@127\.0\.0\.1:\d+", granted)[0]
    eventually(lambda: asyncio.run(is_let_in()), 60, 0.5)

    project.gryvia("access", "revoke", "--subscriber", "tool", "--yes")
    eventually(lambda: not asyncio.run(is_let_in()), 60, 0.5)


def test_the_doctor_finds_nothing_wrong(project):
    assert project.gryvia("doctor").returncode == 0


def test_jobs_costs_events_and_volumes_outlive_down(project):
    submit(project, "before", "sleep 1; echo kept > /data/note", storage="standard")
    eventually(lambda: "job.metered" in events(project, "before"), interval=1)
    cost, told = costs(project)["before"], events(project, "before")

    project.compose("down")
    project.up(GRYVIA_NODES="1x8:A100-80G 1x4:H100")

    assert costs(project)["before"] == cost > 0
    assert events(project, "before") == told
    volumes = "/var/lib/gryvia/local/volumes"
    assert project.exec("cluster", "sh", "-c", f"cat {volumes}/*/note") == "kept\n"
    assert "again" in submit(project, "after", "echo again", gpuType="H100").stdout
