"""Jobs that run to their end: their events, nodes, variables and charges."""

import asyncio
import json
from pathlib import Path

import jsonschema
import pytest

from gryvia.schema import kinds
from tests.support.manifests import apart, gang, guard, job, sh
from tests.support.spaces import seconds_between, types_of

SCHEMAS = Path(__file__).parents[4] / "docs/schemas"


def test_a_plain_subscriber_sees_the_whole_life_of_a_job_submitted_over_nats(space):
    manifest = job(command=sh("sleep 1"), env=[{"name": "TOKEN", "value": "hunter2"}])

    async def listen(client):
        subscription = await client.subscribe(f"gryvia.events.{space.name}.>")
        command = json.dumps({"key": "k1", "job": manifest}).encode()
        await client.request(f"gryvia.commands.{space.name}.submit", command, timeout=10)
        heard = []
        while "deleted" not in types_of(heard):
            heard.append(json.loads((await subscription.next_msg(30)).data))
            if types_of(heard)[-1] == "metered":
                await asyncio.to_thread(space.delete, kinds.AI_JOB, "train")
        return heard

    events = space.on_bus(listen)

    assert types_of(events) == [
        *("submitted", "admitted", "scheduled", "started"),
        *("succeeded", "released", "metered", "deleted"),
    ]
    own = [event["data"]["number"] for event in events if event["data"]["slice"] == "job"]
    assert own == [1, 2, 3, 4, 5, 6]
    for event in events:
        schema = SCHEMAS / f"{event['data']['slice']}-event.json"
        jsonschema.validate(event, json.loads(schema.read_text()))
    assert "hunter2" not in json.dumps(events)
    assert "sleep" not in json.dumps(events)


def test_a_gang_runs_on_its_planned_nodes_and_shares_its_volume(space):
    script = "touch /data/$RANK; until [ $(ls /data | wc -l) = 3 ]; do sleep 0.1; done; sleep 1"
    spec = {"storage": "standard", "affinity": apart(), "command": sh(script)}
    space.create(job(gpus=2, distributed=gang(3), **spec))

    status = space.until_metered("train")

    assert status["phase"] == "Succeeded"
    planned = status["attempts"][0]["nodes"]
    assert [pod["spec"]["nodeName"] for pod in space.pods("train")] == planned
    assert sorted(planned) == ["node-0", "node-1", "node-2"]
    ran = [pod["status"]["containerStatuses"][0]["state"] for pod in space.pods("train")]
    seconds = sum(
        seconds_between(run["terminated"]["startedAt"], run["terminated"]["finishedAt"])
        for run in ran
    )
    (record,) = space.records("train")
    assert seconds >= 3
    assert record["gpuHours"] == pytest.approx(2 * seconds / 3600, abs=1e-6)
    assert record["cost"] == pytest.approx(record["gpuHours"] * record["rate"], abs=1e-5)
    assert status["cost"]["total"] == record["cost"]
    described = space.cluster.kubectl("describe", "gryviaaijob", "train", "-n", space.name).stdout
    assert "Scheduled" in described.partition("Events:")[2]


def test_the_guard_gives_its_variables_only_to_the_jobs_that_it_selects(space):
    space.create(guard("hourly", {"guard": "yes"}, intervalMinutes=60, everySteps=500))
    show = sh("env | grep -E 'CHECKPOINT_(DIR|EVERY|INTERVAL)|RESUME' | sort")
    space.create(job("guarded", labels={"guard": "yes"}, command=show))
    space.create(job("plain", command=show))

    assert space.until("guarded", "Succeeded")["checkpoint"]["guard"] == "hourly"
    assert "checkpoint" not in space.until("plain", "Succeeded")
    assert space.log(space.pods("guarded")[0]).split() == [
        "GRYVIA_CHECKPOINT_DIR=/data/checkpoints",
        "GRYVIA_CHECKPOINT_EVERY=500",
        "GRYVIA_CHECKPOINT_INTERVAL_SECONDS=3600",
        "GRYVIA_RESUME_IF_PRESENT=true",
    ]
    assert space.log(space.pods("plain")[0]) == ""
