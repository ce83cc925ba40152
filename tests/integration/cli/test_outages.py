import json
import os
import signal
from collections.abc import Iterator

import pytest

from gryvia.client import bus, health
from tests.integration.cli.user import job
from tests.support.clusters import Cluster, running_cluster, stopped


@pytest.fixture(scope="module")
def cluster(tmp_path_factory) -> Iterator[Cluster]:
    home = tmp_path_factory.mktemp("home")
    with running_cluster(home, nodes=["none"], services=["ai-operator"]) as cluster:
        yield cluster


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(health, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(bus, "REPLY_SECONDS", 0.5)


@pytest.mark.usefixtures("impatient")
def test_a_submit_that_times_out_on_the_bus_is_stored_once(user):
    pid = next(c.pid for c in user.cluster.status() if c.name == "ai-operator")
    os.kill(pid, signal.SIGSTOP)
    try:
        result = user.submit(job({"generateName": "once-"}, suspend=True))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert "the ai-operator is down or busy" in result.stderr
    (name,) = user.stored()
    user.sees(name, "Suspended")  # by which time the operator has seen the command too
    assert user.stored() == [name]


def test_wrong_bus_credentials_are_named_but_not_shown(user):
    user.env = {"GRYVIA_NATS_URL": f"nats://gryvia:hunter2@{user.cluster.state().address('nats')}"}
    result = user.submit(job("a", suspend=True))
    assert "does not accept the credentials" in result.stderr
    assert "hunter2" not in result.output
    assert user.stored() == ["a"]


@pytest.mark.usefixtures("impatient")
def test_without_the_operator_a_job_is_stored_and_nothing_hangs(user):
    with stopped(user.cluster, "ai-operator"):
        result = user.run("submit -f - --wait", job("a", suspend=True), exits=1)
        assert "the ai-operator is down: nothing answers on the bus" in result.stderr
        assert "the ai-operator is down. Stopped waiting" in result.stderr
        assert "the ai-operator is down" in user.run("status a").stderr
        assert [row[2] for row in user.rows("events a")] == ["submitted"]
        user.run("cancel a --yes")
    user.run("wait a --timeout 1m", exits=3)


def test_without_the_priority_controller_the_status_says_why(user):
    user.submit(job("a", suspend=True))
    user.sees("a", "Suspended")

    why, preview = user.run("why a"), user.run("submit -f - --dry-run", job("b"))

    assert why.stdout.startswith("a is Suspended.")
    for result in (why, preview):
        assert "No estimate." in result.stdout
        assert "the priority-controller is down" in result.stderr
    assert user.stored() == ["a"]


def test_events_are_followed_through_a_loss_of_the_bus(user):
    user.submit(job("a", suspend=True))
    user.sees("a", "Suspended")
    with user.start("events a -f -o json") as follower:
        first = follower.stdout.readline()
        with stopped(user.cluster, "nats", kill=True):
            result = user.run("cancel a --yes")
            assert "the bus at 127.0.0.1" in result.stderr
            assert user.cluster.state().nats_password not in result.output
            rest = follower.stdout.read()
    events = [json.loads(line) for line in (first + rest).splitlines()]
    assert [event["data"]["number"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["type"], follower.returncode) == ("io.gryvia.job.cancelled", 0)


def test_waiting_goes_on_through_a_restart_of_the_api_server(user):
    user.submit(job("a", suspend=True))
    user.sees("a", "Suspended")
    with user.start("wait a --timeout 2m") as waiter:
        assert "Suspended" in waiter.stderr.readline()
        with stopped(user.cluster, "kube-apiserver", kill=True):
            assert "gryvia local up" in user.run("list jobs", exits=1).stderr
            assert "Waiting" in waiter.stderr.readline()
        user.run("cancel a --yes")
        outcome, _ = waiter.communicate(timeout=120)
    assert (outcome, waiter.returncode) == ("a Cancelled.\n", 3)
