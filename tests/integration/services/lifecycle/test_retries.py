"""What a pod's failure costs, and what runs again."""

from gryvia.schema import kinds
from gryvia.schema.names import PLACEMENT_GATE
from tests.support.clusters import eventually
from tests.support.manifests import gang, job, sh
from tests.support.spaces import FOREVER, outcomes


def test_l5_the_rank_that_ran_out_of_memory_is_named_and_its_log_outlives_the_restart(space):
    program = """
import os, pathlib, time
rank, attempt = os.environ["RANK"], os.environ["GRYVIA_ATTEMPT"]
print(f"rank {rank} of attempt {attempt}", flush=True)
if attempt == "2":
    raise SystemExit
import fcntl
lock = open("/data/lock", "a")
if rank == "2":
    fcntl.flock(lock, fcntl.LOCK_EX)
    pathlib.Path("/data/locked").touch()
    hoard = b"x" * 2**29
    time.sleep(60)
while not os.path.exists("/data/locked"):
    time.sleep(0.05)
fcntl.flock(lock, fcntl.LOCK_EX)
raise ConnectionResetError("lost a peer")
"""
    space.create(
        job(
            distributed=gang(3),
            command=["python", "-c", program],
            resources={"limits": {"memory": "128Mi"}},
            storage="standard",
            retryLimit=1,
        )
    )

    status = space.until("train", "Succeeded")

    first = status["attempts"][0]
    node = first["nodes"][2]
    assert first["failure"] == {"rank": 2, "node": node, "reason": "OOMKilled", "exitCode": 137}
    assert f"Rank 2 on {node} failed: OOMKilled, exit code 137." in first["message"]
    assert status["retries"] == 1
    saved = space.get(kinds.CONFIG_MAP, "train-logs-1")["data"]
    assert "rank 2 of attempt 1" in saved["rank-2"]


def test_r1_one_deleted_rank_restarts_the_whole_gang_once(space):
    space.create(job(distributed=gang(3), command=FOREVER, retryLimit=3))
    space.until("train", "Running", lambda status: status["replicasReady"] == 3)

    space.delete(kinds.POD, space.pods("train")[1]["metadata"]["name"])

    status = space.until(
        "train", "Running", lambda it: len(it["attempts"]) == 2 and it["replicasReady"] == 3
    )
    assert (status["retries"], outcomes(status)) == (1, ["Failed", None])
    assert status["attempts"][0]["failure"]["rank"] == 1
    assert space.pods("train") == space.pods("train", attempt=2)
    service = space.get(kinds.SERVICE, "train-headless")
    assert service["spec"]["selector"]["gryvia.io/attempt"] == "2"


def test_the_removal_of_a_ranks_second_pod_is_no_failure(space):
    script = "[ $RANK = 1 ] || touch /data/held; until [ -e /data/freed ]; do sleep 0.1; done"
    space.create(job(distributed=gang(2), command=sh(script), storage="standard"))
    space.until("train", "Running", lambda status: status["replicasReady"] == 2)
    (held,) = eventually(lambda: list(space.cluster.layout.root.glob("volumes/*/held")))
    first = space.pods("train")[0]

    # As the Job controller makes it, when an outage has cost it the answer to its first request.
    kept = ("namespace", "labels", "annotations", "ownerReferences", "finalizers")
    metadata = {key: first["metadata"][key] for key in kept} | {"name": "double"}
    spec = first["spec"] | {"nodeName": None, "schedulingGates": [{"name": PLACEMENT_GATE}]}
    space.api.create(kinds.POD.manifest(metadata, spec=spec))
    eventually(lambda: not space.find(kinds.POD, "double"))
    held.rename(held.with_name("freed"))

    status = space.until("train", check=lambda status: status["completionTime"])
    assert (status["retries"], outcomes(status)) == (0, ["Succeeded"])


def test_an_evicted_pod_uses_no_retry(space):
    space.create(job(command=FOREVER))
    space.until("train", "Running")
    name = space.pods("train")[0]["metadata"]["name"]

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    space.api.request("POST", kinds.POD.path(space.name, name, "eviction"), eviction)

    status = space.until("train", "Running", lambda status: len(status["attempts"]) == 2)
    assert (status["retries"], outcomes(status)) == (0, ["Drained", None])


def test_a_pod_that_is_deleted_and_exits_with_0_has_not_succeeded(space):
    space.create(job(command=sh("trap 'exit 0' TERM; echo up; while true; do sleep 0.1; done")))
    space.until("train", "Running")
    (pod,) = space.pods("train")
    eventually(lambda: "up" in space.log(pod))

    space.delete(kinds.POD, pod["metadata"]["name"])

    assert "was deleted" in space.until("train", "Failed")["message"]


def test_a_gang_out_of_retries_fails_and_keeps_the_pod_that_failed(space):
    script = "if [ $RANK = 1 ]; then echo NaN loss; exit 3; fi; exec sleep infinity"
    space.create(job(distributed=gang(2), command=sh(script)))

    status = space.until("train", "Failed", lambda status: status["gpusAllocated"] == 0)

    assert "exit code 3. No retries are left (retryLimit: 0)." in status["message"]
    eventually(lambda: len(space.pods("train")) == 1)
    assert space.log(space.pods("train")[0]) == "NaN loss\n"


def test_with_restart_pod_only_the_failed_rank_runs_again(space):
    script = "if [ $RANK = 1 ] && [ ! -e /data/once ]; then touch /data/once; exit 1; fi"
    spec = {"storage": "standard", "retryLimit": 1}
    space.create(job(distributed=gang(2, restart="pod"), command=sh(script), **spec))

    status = space.until("train", "Succeeded")

    assert (status["retries"], outcomes(status)) == (1, ["Succeeded"])
    first, second = status["attempts"][0]["nodes"]
    assert [pod["spec"]["nodeName"] for pod in space.pods("train")] == [first, second, second]
