"""Services, NATS and the API server are killed in mid-job, and the job still ends correctly."""

import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gryvia.schema import kinds
from gryvia.schema.names import Service
from tests.support.clusters import eventually, killed, running_cluster
from tests.support.manifests import gang, guard, job, quota
from tests.support.spaces import FOREVER, wait_of

LEASE_SECONDS = 8
WHOLE_LIFE = {"submitted", "admitted", "scheduled", "started", "succeeded", "released", "metered"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"GRYVIA_LEASE_SECONDS": str(LEASE_SECONDS)}
    with running_cluster(tmp_path_factory.mktemp("home"), pretend=True, audit=True, env=env) as up:
        yield up


def pod_phases(space, name):
    return [pod["status"]["phase"] for pod in space.pods(name)]


def age(time):
    return (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()


def assert_ended_correctly(space, name):
    status = space.until_metered(name)
    assert (status["phase"], status["retries"], len(status["attempts"])) == ("Succeeded", 0, 1)
    assert len(space.records(name)) == 1
    space.story(name, *WHOLE_LIFE)
    numbers = {event["data"]["number"] for event in space.events(name, "job")}
    assert numbers == {entry["number"] for entry in status["history"]}


@pytest.mark.parametrize("victim", [*Service, "nats"])
def test_jobs_end_correctly_when_a_part_is_killed(space, victim):
    space.create(guard("all", {}))
    space.create(job("before", distributed=gang(2), command=["sleep", "2"]))
    space.until("before", "Running", lambda status: status["replicasReady"] == 2)
    pods = [pod["metadata"]["uid"] for pod in space.pods("before")]

    with killed(space.cluster, victim):
        space.create(job("during", command=["sleep", "1"]))
        eventually(lambda: pod_phases(space, "before") == ["Succeeded"] * 2)

    assert_ended_correctly(space, "before")
    assert_ended_correctly(space, "during")
    assert [pod["metadata"]["uid"] for pod in space.pods("before")] == pods


def test_l3_a_timeout_holds_across_a_restart_and_leaves_out_the_wait(space):
    space.create(job("hog", gpus=8, distributed=gang(2), command=["sleep", "3"]))
    space.until("hog", "Running")
    space.create(job(timeout="10s", command=FOREVER))
    scheduled = space.until("train", "Running")["attempts"][0]["scheduledAt"]
    eventually(lambda: age(scheduled) >= 5)

    with killed(space.cluster, "ai-operator"):
        pass

    status = space.until("train", "Failed")
    assert status["message"] == "It ran for its whole timeout of 10s."
    # The Job's own deadline is 30 s later, so this was the operator's clock.
    assert 10 <= status["runSeconds"] < 25
    assert status["runSeconds"] == pytest.approx(
        age(scheduled) - age(status["completionTime"]), abs=0.1
    )


def test_without_nats_cancels_and_retries_work_and_nothing_is_admitted(space):
    space.create(job("cancelled", command=FOREVER))
    space.create(job("retried", distributed=gang(2), retryLimit=1, command=FOREVER))
    space.until("cancelled", "Running")
    space.until("retried", "Running", lambda status: status["replicasReady"] == 2)

    with killed(space.cluster, "nats"):
        space.create(job("new", command=FOREVER))
        space.cancel("cancelled")
        space.delete(kinds.POD, space.pods("retried")[0]["metadata"]["name"])
        space.until("cancelled", "Cancelled", lambda status: status["gpusAllocated"] == 0)
        space.until("retried", "Running", lambda status: len(status["attempts"]) == 2)
        status = space.until("new", "Pending", lambda status: wait_of(status) == "BusDown")
        assert "NATS" in status["message"]
        shutil.rmtree(space.cluster.layout.nats_store)

    space.until("new", "Running")
    space.until_metered("cancelled")
    space.story("cancelled", "submitted", "cancelled", "released", "metered")
    space.story("retried", "admitted")


def test_without_nats_a_queued_job_keeps_no_room_from_others(space):
    space.api.create(quota(space.name, [space.name], maxGPUs=16))
    eventually(lambda: space.api.get(kinds.QUOTA, space.name)["status"])
    space.create(job("first", command=FOREVER))
    space.until("first", "Running")
    space.create(job(gpus=8, distributed=gang(2), command=FOREVER))
    space.until("train", "Queued", lambda status: status["reservation"])

    with killed(space.cluster, "nats"):
        space.until("train", "Pending", lambda status: "reservation" not in status)

    space.until("train", "Queued", lambda status: status["reservation"])


def test_a_stream_that_is_deleted_is_made_and_filled_again(space):
    space.create(job("before", command=["sleep", "0"]))
    assert_ended_correctly(space, "before")

    space.on_bus(lambda client: client.jetstream().delete_stream("GRYVIA_EVENTS"))
    space.create(job("after", command=["sleep", "0"]))

    space.until("after", "Succeeded")
    assert_ended_correctly(space, "after")
    space.story("before", *WHOLE_LIFE)


def test_a_decision_that_was_stored_and_not_published_outlives_its_job(space):
    with killed(space.cluster, "quota-operator"):
        uid = space.create(job(command=FOREVER))["metadata"]["uid"]
        eventually(lambda: space.get(kinds.AI_JOB, "train")["metadata"]["finalizers"])
        # As the service leaves it, when it dies between its write and its publish.
        entry = {"number": 1, "type": "queued", "time": datetime.now(UTC).isoformat()}
        ticket = {"decision": "queued", "team": "lab", "message": "No room.", "history": [entry]}
        status = {"quota": ticket | {"generation": 1, "preemptions": 0}}
        space.api.patch(kinds.AI_JOB, "train", {"status": status}, space.name, subresource="status")
        space.delete(kinds.AI_JOB, "train")
        space.until_gone("train")
        assert "queued" not in space.story("train", "deleted")

    space.story("train", "queued")
    *_, deleted, queued = space.events("train")
    assert [it["number"] for it in deleted["data"]["quota"]["history"]] == [1]
    assert (queued["id"], queued["data"]["quota"]["message"]) == (f"{uid}.quota.1", "No room.")


def test_m2_a_job_deleted_while_the_meter_is_down_is_charged_once(space):
    with killed(space.cluster, "cost-meter"):
        space.create(job(gpus=4, command=["sleep", "1"]))
        runs = space.until("train", "Succeeded")["attempts"][0]["runs"]
        space.delete(kinds.AI_JOB, "train")
        space.until_gone("train")

    space.story("train", "metered")
    (record,) = space.records("train")
    seconds = age(runs[0]["start"]) - age(runs[0]["end"])
    assert record["gpuHours"] == pytest.approx(4 * seconds / 3600, abs=1e-5)


def test_a_job_deleted_without_nats_is_charged_from_a_stream_that_starts_empty(space):
    space.create(job(command=FOREVER))
    for suspend, phase in ((False, "Running"), (True, "Suspended"), (False, "Running")):
        space.edit("train", suspend=suspend)
        space.until("train", phase)
    space.until_metered("train")

    with killed(space.cluster, "cost-meter"):
        with killed(space.cluster, "nats"):
            space.delete(kinds.AI_JOB, "train")
            space.until("train", check=lambda status: "until NATS is back" in status["message"])
            shutil.rmtree(space.cluster.layout.nats_store)
        space.until_gone("train")

    eventually(lambda: space.events("train", "cost")[-1]["data"]["cost"]["attempts"] == [1, 2])
    assert [record["attempt"] for record in space.records("train")] == [1, 2]


def test_a_restarted_operator_writes_nothing_for_a_job_that_is_running(space):
    space.create(job(command=FOREVER))
    space.until("train", "Running")
    log = space.cluster.layout.audit_log

    with killed(space.cluster, "ai-operator"):
        before = len(log.read_text().splitlines())
    space.create(job("later", command=FOREVER))
    space.until("later", "Running")

    entries = map(json.loads, log.read_text().splitlines()[before:])
    ours = [it["objectRef"] for it in entries if it.get("userAgent") == "ai-operator"]
    written = {it.get("name", "").partition("-")[0] for it in ours if it["resource"] != "leases"}
    assert written - {""} == {"later"}


def test_a_short_job_costs_the_meter_its_record_and_its_totals(space):
    space.create(job(command=["sleep", "1"]))
    space.until_metered("train")

    def writes():
        entries = map(json.loads, space.cluster.layout.audit_log.read_text().splitlines())
        ours = (it for it in entries if it.get("userAgent") == "cost-meter")
        done = (it["objectRef"] for it in ours if it["responseStatus"]["code"] < 300)
        return [it["resource"] for it in done if it.get("namespace") == space.name]

    eventually(lambda: writes() == [kinds.USAGE_RECORD.plural, kinds.AI_JOB.plural])


def test_s3_the_cap_holds_through_a_burst_with_services_killed(space):
    space.create(quota(space.name, [space.name], maxGPUs=4))
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"])
    names = [f"job-{number}" for number in range(12)]
    for name in names:
        space.create(job(name, command=["sleep", "1"]))
    for victim in ("quota-operator", "ai-operator"):
        with killed(space.cluster, victim):
            pass

    attempts = [attempt for name in names for attempt in space.until_metered(name)["attempts"]]

    assert {attempt["outcome"] for attempt in attempts} == {"Succeeded"}
    for moment in (attempt["scheduledAt"] for attempt in attempts):
        assert sum(a["scheduledAt"] <= moment < a["releasedAt"] for a in attempts) <= 4


def test_services_carry_on_after_the_api_server_restarts(space):
    space.create(job("before", command=FOREVER))
    space.until("before", "Running")

    with killed(space.cluster, "kube-apiserver"):
        pass

    space.create(job("after", command=["sleep", "0"]))
    space.until("after", "Succeeded", timeout=90)
    assert len(space.until("before", "Running")["attempts"]) == 1


def test_a_standby_takes_over_from_a_frozen_leader_and_hands_back_when_it_stops(space):
    cluster = space.cluster

    def leader():
        lease = space.api.get(kinds.LEASE, "ai-operator", "gryvia-system")
        return lease["spec"]["holderIdentity"]

    env = {"GRYVIA_IDENTITY": "standby", "GRYVIA_HTTP_ADDRESS": "127.0.0.1:0"}
    frozen = next(part.pid for part in cluster.status() if part.name == "ai-operator")
    command = [sys.executable, "-m", "gryvia.ai_operator"]
    with subprocess.Popen(command, env=cluster.environ() | env) as standby:
        try:
            os.kill(frozen, signal.SIGSTOP)
            try:
                space.create(job("frozen", command=["sleep", "1"]))
                space.until("frozen", "Succeeded")
            finally:
                os.kill(frozen, signal.SIGCONT)
            eventually(lambda: "no longer leading" in cluster.log_path("ai-operator").read_text())
            assert leader() == "standby"
        finally:
            standby.terminate()
    assert standby.returncode == 0

    eventually(lambda: leader() == "local")
    assert_ended_correctly(space, "frozen")
