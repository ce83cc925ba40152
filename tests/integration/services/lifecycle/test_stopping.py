"""Jobs that are cancelled, deleted, suspended or preempted."""

import json

from gryvia.schema import kinds
from tests.support.clusters import eventually
from tests.support.manifests import gang, job, sh
from tests.support.spaces import FOREVER, outcomes, types_of, wait_of


def test_l6_a_final_phase_stands(space):
    space.create(job("done", command=["true"]))
    space.create(job("cancelled", command=FOREVER, storage="standard"))
    space.until("done", "Succeeded")
    space.until("cancelled", "Running")
    space.story("cancelled", "started")
    started = space.events("cancelled")[-1]

    assert space.command("cancel", {"name": "done"})["phase"] == "Succeeded"
    assert space.command("cancel", {"name": "cancelled"})["ok"]
    space.until_metered("cancelled")
    subject = f"gryvia.events.{space.name}.cancelled.started"
    space.on_bus(lambda client: client.jetstream().publish(subject, json.dumps(started).encode()))

    # Whoever handled the stale event has done so by the time that a later job is through.
    space.create(job("later", command=["true"]))
    space.until_metered("later")
    assert space.status("done")["phase"] == "Succeeded"
    assert space.status("cancelled")["phase"] == "Cancelled"
    assert not space.find(kinds.BATCH_JOB, "cancelled")
    assert space.find(kinds.VOLUME_CLAIM, "cancelled-data")


def test_l7_nothing_crosses_over_to_a_new_job_of_the_same_name(space):
    old = space.create(job(storage="standard", command=sh("touch /data/old; exec sleep infinity")))
    space.until("train", "Running")

    space.delete(kinds.AI_JOB, "train")
    command = {"key": "again", "job": job(storage="standard", command=sh("[ ! -e /data/old ]"))}
    new = eventually(lambda: space.command("submit", command).get("uid"), interval=0.01)

    status = space.until_metered("train")
    assert (status["phase"], outcomes(status)) == ("Succeeded", ["Succeeded"])
    assert {pod["metadata"]["labels"]["gryvia.io/job-uid"] for pod in space.pods("train")} == {new}
    eventually(lambda: len(space.records("train")) == 2)
    assert {record["jobUID"] for record in space.records("train")} == {old["metadata"]["uid"], new}
    space.story("train", "succeeded")
    olds = types_of(e for e in space.events("train") if e["data"]["uid"] != new)
    assert olds[-4:] in (
        ["stopping", "released", "deleted", "metered"],
        ["stopping", "released", "metered", "deleted"],
    )


def test_a_suspended_job_holds_nothing_and_resumes_on_its_volume(space):
    script = "echo $GRYVIA_ATTEMPT >> /data/runs; cat /data/runs; exec sleep infinity"
    space.create(job(command=sh(script), storage="standard"))
    space.until("train", "Running")
    eventually(lambda: space.log(space.pods("train")[0]))

    space.edit("train", suspend=True)
    space.until("train", "Suspended", lambda status: status["gpusAllocated"] == 0)
    eventually(lambda: not space.pods("train"))

    space.edit("train", suspend=False)
    status = space.until("train", "Running")
    assert (status["retries"], outcomes(status)) == (0, ["Suspended", None])
    eventually(lambda: space.log(space.pods("train")[0]) == "1\n2\n")
    story = space.story("train", "resumed")
    assert story.index("suspended") < story.index("resumed")


def test_s4_a_slow_victims_gpus_are_held_for_the_preemptor_until_it_has_stopped(space):
    flag = space.cluster.home / space.name / "let-go"
    flag.parent.mkdir()
    linger = f"trap 'until [ -e {flag} ]; do sleep 0.1; done; exit 1' TERM"
    slow = sh(f"{linger}; echo up; while true; do sleep 0.1; done")
    space.create(job("slow", gpus=8, distributed=gang(2), command=slow))
    space.create(job("quick", gpus=8, command=FOREVER))
    space.until("slow", "Running", lambda status: status["replicasReady"] == 2)
    space.until("quick", "Running")
    eventually(lambda: all(space.log(pod) for pod in space.pods("slow")))

    space.create(job("urgent", gpus=8, distributed=gang(3), priority=9, command=["true"]))

    # The quick victim has been through admission again, and finds its old node held.
    space.until("quick", "Preempted", lambda status: wait_of(status) == "NoRoom")
    assert space.status("slow")["gpusAllocated"] == 16
    assert wait_of(space.status("urgent")) == "Preempting"
    assert not space.pods("urgent")
    flag.touch()
    space.until("urgent", "Succeeded")
    for victim in ("slow", "quick"):
        assert outcomes(space.until(victim, "Running")) == ["Preempted", None]
