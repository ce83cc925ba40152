"""Budgets on a running cluster, where a GPU costs a dollar a second."""

import json

import pytest
from cloudevents.core.formats.json import JSONFormat

from gryvia.client import Client
from gryvia.client.subscriptions import Subscription
from gryvia.schema import kinds, subjects
from tests.integration.cli.user import User
from tests.support.clusters import ApiError, eventually, running_cluster
from tests.support.manifests import budget, job, quota
from tests.support.spaces import FOREVER, wait_of


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    services = ("ai-operator", "quota-operator", "cost-meter")
    with running_cluster(tmp_path_factory.mktemp("home"), pretend=True, services=services) as up:
        up.api.patch(kinds.GPU_SKU, "a100-80g", {"spec": {"hourlyRate": 3600}})
        yield up


def status_of(space, state):
    def reached():
        status = space.get(kinds.BUDGET, space.name)["status"]
        assert status["state"] == state, status
        return status

    return eventually(reached)


def last_event(space, home, event_type):
    subject = subjects.cluster_event(home, space.name, event_type)

    async def read(client):
        info = await client.jetstream().stream_info(subjects.STREAM, subjects_filter=subject)
        return info.state.subjects and await client.jetstream().get_last_msg(
            subjects.STREAM, subject
        )

    return JSONFormat().read(None, eventually(lambda: space.on_bus(read)).data)


def test_two_jobs_cannot_both_spend_the_last_money_and_a_spent_budget_refuses_the_next(space):
    """M5."""
    space.api.create(budget(space.name, space.name, "block", costUSD=1000))
    status_of(space, "active")
    rivals = ("one", "other")
    for name in rivals:
        space.create(job(name, command=FOREVER, timeout="10m"))
    winner = eventually(lambda: [it for it in rivals if space.status(it)["phase"] == "Running"])[0]
    [loser] = {*rivals} - {winner}
    waiting = space.until(loser, "Queued")
    assert wait_of(waiting) == "Held"
    assert f"Waiting for money in budget {space.name}" in waiting["message"]

    space.cluster.stop("quota-operator", kill=True)
    space.cluster.start("quota-operator")
    space.create(job("short", command=FOREVER, timeout="5m"))
    space.until("short", "Running")
    assert space.status(loser)["phase"] == "Queued"

    space.api.patch(kinds.BUDGET, space.name, {"spec": {"limits": {"costUSD": 0.5}}})
    status_of(space, "blocked")
    space.create(job("late"))
    assert "are spent" in space.until("late", "Rejected")["message"]
    assert space.status(winner)["phase"] == "Running"

    space.api.delete(kinds.BUDGET, space.name)
    space.until(loser, "Running")


def test_a_hold_stops_a_running_job_until_the_budget_is_raised(space):
    admin = User(space.cluster, space.name)
    with Client(kubeconfig=space.cluster.layout.kubeconfig) as client:
        url = client.access.grant_subscriber("pager", None)
    alerts = [{"threshold": 50, "actions": ["slack"]}]
    space.api.create(budget(space.name, space.name, "hold", alerts=alerts, costUSD=3))
    space.create(job(command=FOREVER))

    held = space.until("train", "Queued", lambda status: status["attempts"][0]["releasedAt"])
    assert (held["attempts"][0]["outcome"], held["retries"]) == ("Held", 0)
    space.story("train", "held")
    assert status_of(space, "blocked")["use"][0]["spent"] >= 2.97
    with Subscription(subjects.ALL_NAMESPACES, start="beginning", url=url) as pager:
        for delivery in pager.deliveries():
            if delivery.subject == subjects.cluster_event("budgets", space.name, "alerted"):
                break
            delivery.ack()
    assert delivery.budget_event.data.actions == ["slack"]
    shown = admin.run(f"budget {space.name}").stdout
    assert shown.splitlines()[1].split()[:3] == [space.name, f"namespace/{space.name}", "blocked"]
    assert "Jobs are held until it is raised" in shown

    space.api.patch(kinds.BUDGET, space.name, {"spec": {"limits": {"costUSD": 10000}}})
    space.until("train", "Running", lambda status: len(status["attempts"]) == 2)
    assert last_event(space, "budgets", "restored").get_data()["status"]["state"] == "active"


def test_a_quotas_budget_is_reported_beside_its_use_and_goes_when_it_is_removed(space):
    manifest = quota(space.name, [space.name], maxGPUs=4)
    manifest["spec"]["budget"] = {"monthlyBudget": 1, "alertThreshold": 10}
    space.api.create(manifest)
    space.create(job(command=FOREVER))

    def status():
        return space.get(kinds.QUOTA, space.name)["status"]

    eventually(lambda: status()["budget"]["state"] == "exceeded" and status()["usedGPUs"] == 1)
    assert last_event(space, "quotas", "alerted").get_data()["threshold"] == 10
    (shown,) = User(space.cluster, space.name).json(f"budget {space.name}")["items"]
    assert shown["scope"] == {"type": "team", "name": space.name}
    assert space.status("train")["phase"] == "Running"

    space.api.patch(kinds.QUOTA, space.name, {"spec": {"budget": None}})
    eventually(lambda: "budget" not in status() and status()["usedGPUs"] == 1)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"gpuHours": 1, "period": {"type": "custom", "startDate": "2030-02-01"}},
        {
            "gpuHours": 1,
            "period": {"type": "custom", "startDate": "2030-02-02", "endDate": "2030-02-01"},
        },
        {"gpuHours": 1, "alerts": [{"threshold": 80, "actions": ["hold"]}]},
    ],
    ids=json.dumps,
)
def test_the_api_server_refuses_a_budget_that_makes_no_sense(cluster, spec):
    with pytest.raises(ApiError, match=r"costUSD|endDate|enforcement"):
        cluster.api.create(budget("bad", "default", **spec))
