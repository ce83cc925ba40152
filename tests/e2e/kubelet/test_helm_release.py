"""The life of a Helm release on a real node, from install to uninstall. Tests run in this order."""

import json
import re
from pathlib import Path

import pytest

from gryvia.schema import kinds, names
from gryvia.schema.names import Service
from tests.support.clusters import eventually
from tests.support.docker.stand_ins import PYTHON
from tests.support.kubelet.cluster import GPUS, STORAGE_CLASS
from tests.support.kubelet.components import GPU_TYPE
from tests.support.kubelet.images import BUSYBOX
from tests.support.manifests import gang, guard, job, sh
from tests.support.reaching import ReachingIntoJobs
from tests.support.spaces import types_of
from tests.support.tutorial import follow_tutorial

# The first test also waits for the images to be built.
pytestmark = [pytest.mark.kubelet, pytest.mark.timeout(1200)]

TRAINER = ["python", "-c", Path(__file__).with_name("trainer.py").read_text()]
GUARDED = ["python", "-c", (Path(__file__).parents[2] / "support/trainer.py").read_text()]
PATIENCE = 120


def brief(name, script="true", **spec):
    return job(name, image=BUSYBOX, command=sh(script), **spec)


def trainer(name, gpus_per_pod):
    return job(
        name,
        image=PYTHON.name,
        command=TRAINER,
        gpus=gpus_per_pod,
        distributed=gang(2),
        storage=STORAGE_CLASS,
    )


def steps(log):
    return [int(step) for step in re.findall(r"(?m)^step (\d+)$", log)]


def start_training(space, name, gpus_per_pod=1):
    """Its pods, once both have taken steps."""
    space.create(trainer(name, gpus_per_pod))
    space.until(name, "Running", lambda status: status["replicasReady"] == 2, PATIENCE)
    pods = space.pods(name)
    for pod in pods:
        eventually(lambda pod=pod: len(steps(space.log(pod))) >= 2, PATIENCE)
    return pods


def assert_undisturbed(space, name, pods):
    """The same containers still run, and still step together."""

    def containers(pod):
        return [(it["containerID"], it["state"]) for it in pod["status"]["containerStatuses"]]

    for before, now in zip(pods, space.pods(name), strict=True):
        assert now["metadata"]["uid"] == before["metadata"]["uid"]
        assert "deletionTimestamp" not in now["metadata"]
        assert containers(now) == containers(before)
    reached = steps(space.log(pods[0]))[-1]
    eventually(lambda: steps(space.log(pods[0]))[-1] > reached)


def until_the_bus_answers(gryvia, space):
    """Helm does not wait for this: a pod is ready as a standby, before it has taken the lease."""
    eventually(lambda: not gryvia.as_ada(f"events -n {space.name} -o json").stderr, PATIENCE)


def assert_runs_over_the_bus(gryvia, space, name):
    """Ada has only her kubeconfig. Without the bus, she and not the ai-operator would write."""
    until_the_bus_answers(gryvia, space)
    manifest = brief(name, "echo from $GRYVIA_JOB")
    result = gryvia.as_ada(f"submit -n {space.name} -f - --wait --logs", stdin=manifest)
    assert f"from {name}\n" in result.stdout
    created = [
        request["user"]["username"]
        for request in gryvia.requests()
        if request["verb"] == "create"
        and request["objectRef"].get("resource") == kinds.AI_JOB.plural
        and request["objectRef"].get("name") == name
    ]
    operator = f"system:serviceaccount:{gryvia.system.name}:gryvia-ai-operator"
    assert created == [operator], result.stderr


def assert_nothing_was_refused(gryvia):
    requests = gryvia.requests()
    assert len({request["user"]["username"] for request in requests}) == len(Service) + 1
    assert not {
        (request["user"]["username"], request["verb"], request["requestURI"])
        for request in requests
        if request["responseStatus"]["code"] in (401, 403)
    }
    assert_logs_are_clean(gryvia)


def assert_logs_are_clean(gryvia):
    for container, log in gryvia.logs().items():
        assert not re.findall(r"(?im)^.*(?:forbidden|violation|traceback).*$", log), container


def events(gryvia, space, name, until):
    """From the bus, once it has all of these types."""

    def replayed():
        told = gryvia.as_ada(f"events -n {space.name} {name} -o json")
        assert not told.stderr  # as there would be, had they come from the job's status instead
        story = json.loads(told.stdout)
        assert until <= set(types_of(story))
        return story

    return eventually(replayed, PATIENCE)


@pytest.fixture(scope="module")
def team(gryvia, vision):
    """The namespace, with Ada let in through her group."""
    gryvia.as_admin(f"access grant -n {vision.name} --group researchers")
    price = {"gpuType": GPU_TYPE, "hourlyRate": 3600}
    vision.api.create(kinds.GPU_SKU.manifest({"name": "a100"}, spec=price))
    return vision


def test_each_service_is_a_ready_pod_with_an_account_of_its_own(gryvia):
    found = {
        pod["spec"]["serviceAccountName"]: {
            (container["ready"], container["restartCount"])
            for container in pod["status"]["containerStatuses"]
        }
        for pod in gryvia.pods()
    }
    assert found == {f"gryvia-{name}": {(True, 0)} for name in [*Service, "nats"]}
    assert "TLS required for client connections" in gryvia.logs()["gryvia-nats-0/nats"]


def test_a_team_member_submits_over_tls_and_only_in_her_namespace(gryvia, team):
    assert_runs_over_the_bus(gryvia, team, "hello")

    annotations = team.get(kinds.AI_JOB, "hello")["metadata"]["annotations"]
    assert annotations[names.SUBMITTER_ANNOTATION] == "ada"
    assert gryvia.as_ada(f"logs -n {team.name} hello").stdout == "from hello\n"
    gryvia.as_ada("submit -n default -f -", stdin=brief("elsewhere"), exits=1)
    assert not team.api.list(kinds.AI_JOB, "default")


def test_the_doctor_finds_nothing_wrong(gryvia, team):
    report = json.loads(gryvia.as_admin(f"doctor -n {team.name} -o json").stdout)
    assert {finding["verdict"] for finding in report["findings"]} == {"ok"}, report
    assert not gryvia.as_ada(f"doctor -n {team.name}").stderr


def test_a_gang_meets_by_dns_is_preempted_and_resumes_from_its_volume(gryvia, team):
    master, worker = start_training(team, "yielding", GPUS // 2)
    assert team.log(worker).startswith(f"met {master['status']['podIP']} at step 0\n")

    team.create(brief("urgent", gpus=GPUS, priority=9))

    team.until("urgent", "Succeeded", timeout=PATIENCE)
    status = team.until("yielding", "Succeeded", timeout=PATIENCE)
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Preempted", "Succeeded"]
    assert status["retries"] == 0
    first, second = (
        steps(gryvia.as_ada(f"logs -n {team.name} yielding --attempt {attempt}").stdout)
        for attempt in (1, 2)
    )
    assert second[0] > first[-1] >= 2
    assert second == list(range(second[0], second[0] + 3))
    team.until_metered("yielding", attempts=2)
    assert [record["gpuHours"] > 0 for record in team.records("yielding")] == [True, True]


def test_a_guarded_gang_has_the_library_and_saves_when_it_is_suspended(team):
    team.create(guard("guarded", {"guarded": "true"}))
    manifest = trainer("guarded", 1)
    manifest["metadata"]["labels"] = {"guarded": "true"}
    manifest["spec"]["command"] = [*GUARDED, "--later-steps=3", "--pause=0.2"]
    team.create(manifest)
    team.until("guarded", check=lambda s: s["checkpoint"]["progress"][0]["step"], timeout=PATIENCE)

    team.edit("guarded", suspend=True)
    saved = team.until("guarded", check=lambda s: s["attempts"][0]["releasedAt"], timeout=PATIENCE)
    assert saved["checkpoint"]["verdict"]["finding"] == "checkpointed"

    team.edit("guarded", suspend=False)
    done = team.until("guarded", "Succeeded", lambda s: s["checkpoint"]["progress"][1], PATIENCE)
    resumed_from = done["checkpoint"]["progress"][1]["resumedFrom"]
    assert resumed_from == saved["checkpoint"]["lastCommittedStep"]


def test_a_failed_rank_restarts_the_gang_and_is_named(team):
    fail_once = '[ $GRYVIA_ATTEMPT = 2 ] && exit; [ $RANK = 1 ] && exit 7; trap "exit 1" TERM'
    team.create(brief("flaky", f"{fail_once}; sleep 600 & wait", distributed=gang(2), retryLimit=1))

    status = team.until("flaky", "Succeeded", timeout=PATIENCE)

    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Failed", "Succeeded"]
    assert re.search(r"Rank 1 .*\b7\b", status["attempts"][0]["message"])


def test_an_inference_job_answers_at_its_endpoint(team):
    serve = "echo served > index.html; trap exit TERM; httpd -f -p 8000 & wait"
    ports = [{"name": "http", "containerPort": 8000}]
    probe = {"httpGet": {"port": "http"}, "periodSeconds": 1}
    team.create(brief("model", serve, type="inference", ports=ports, readinessProbe=probe))
    endpoint = team.until("model", "Running", timeout=PATIENCE)["endpoint"]

    team.create(brief("caller", f"until wget -qO- {endpoint} 2>&-; do sleep 1; done", gpus=0))

    team.until("caller", "Succeeded", timeout=PATIENCE)
    assert [team.log(pod) for pod in team.pods("caller")] == ["served\n"]
    team.delete(kinds.AI_JOB, "model")
    team.until_gone("model")


class TestOnARealNode(ReachingIntoJobs):
    pass


@pytest.mark.thorough
def test_the_tutorial_works_with_rights_in_one_namespace(gryvia, team, tmp_path):
    config = json.loads(gryvia.cluster.layout.kubeconfig_of("ada").read_text())
    config["contexts"][0]["context"]["namespace"] = team.name
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))

    follow_tutorial(tmp_path, {"KUBECONFIG": str(kubeconfig)}, image=gryvia.image.name)


@pytest.fixture(scope="module")
def bystander(team):
    """The pods of a job that trains through all that follows."""
    return start_training(team, "bystander")


def test_an_upgrade_replaces_every_pod_and_disturbs_nothing(gryvia, team, bystander):
    def credentials():
        secrets = gryvia.system.list(kinds.SECRET, fields="type!=helm.sh/release.v1")
        return {secret["metadata"]["name"]: secret["data"] for secret in secrets}

    def uids():
        return {pod["metadata"]["uid"] for pod in gryvia.pods()}

    assert_nothing_was_refused(gryvia)
    team.create(brief("past"))
    team.until_metered("past")
    team.delete(kinds.AI_JOB, "past")
    team.until_gone("past")  # so that only NATS's volume remembers it
    story = events(gryvia, team, "past", until={"submitted", "metered", "deleted"})
    kept, replaced, status = credentials(), uids(), team.status("bystander")

    gryvia.upgrade("podAnnotations.rolled=once")

    assert uids().isdisjoint(replaced)
    assert len(kept) > len(Service)
    assert credentials() == kept
    assert_runs_over_the_bus(gryvia, team, "after-upgrade")
    assert events(gryvia, team, "past", until={"deleted"}) == story
    assert team.status("bystander")["attempts"] == status["attempts"]
    assert_undisturbed(team, "bystander", bystander)
    assert_nothing_was_refused(gryvia)


def test_limited_to_one_namespace_and_on_three_servers_it_bears_a_restart(gryvia, team, bystander):
    gryvia.upgrade(f"namespaces[0]={team.name}", "nats.replicas=3")
    events(gryvia, team, "bystander", until={"started"})

    gryvia.system.delete(kinds.POD, "gryvia-nats-cluster-0")

    team.create(brief("meanwhile"))
    team.until("meanwhile", "Succeeded", timeout=PATIENCE)
    team.until_metered("meanwhile")
    gryvia.until_steady()
    assert_logs_are_clean(gryvia)
    assert_undisturbed(team, "bystander", bystander)


def test_an_uninstall_leaves_jobs_running_and_usage_on_record(gryvia, team, bystander):
    team.create(brief("billed"))
    team.until_metered("billed")
    [record] = team.records("billed")

    gryvia.release.uninstall("--wait")

    eventually(lambda: not gryvia.pods(), PATIENCE)
    assert team.records("billed") == [record]
    assert team.status("bystander")["phase"] == "Running"
    assert_undisturbed(team, "bystander", bystander)
