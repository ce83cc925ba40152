"""Two clusters, home and a colony, and a link between them that fails at the worst moments."""

import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from gryvia.access import colonies, roles
from gryvia.client import Client
from gryvia.schema import kinds
from gryvia.schema.names import SYSTEM_NAMESPACE
from tests.integration.cli.user import User, job
from tests.support import manifests
from tests.support.clusters import ApiError, eventually, killed, running_cluster
from tests.support.colony_link import Link
from tests.support.people import Person
from tests.support.spaces import Space

pytestmark = pytest.mark.slow
TEAM = "vision"
SERVICES = ("ai-operator", "quota-operator", "cost-meter")
FOREVER = "echo up; exec sleep 600"


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    env = {"GRYVIA_COLONIES": "true", "GRYVIA_COLONY_POLL_SECONDS": "0.3"}
    both = [
        running_cluster(tmp_path_factory.mktemp(name), services=SERVICES, **options)
        for name, options in {
            "home": {"nodes": ["1x1:T4"], "pretend": True, "env": env},
            "colony": {"nodes": ["1x4:H100"]},
        }.items()
    ]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            home, colony = pool.map(stack.enter_context, both)
        yield home, colony


@pytest.fixture(scope="module")
def world(clusters):
    """As docs/operators/colonies.md says. Ada has an ordinary user's rights, only at home."""
    home, colony = clusters
    admin = User.in_new_namespace(home, TEAM)
    User.in_new_namespace(colony, TEAM)
    ada = Person(home, "ada")
    admin.run("access grant --user ada")
    home.api.create(manifests.quota(TEAM, [TEAM], maxGPUs=1, allowedGPUTypes=["T4"]))
    with Link(colony).serving() as link:
        kubeconfigs = {"east": kubeconfig(colony, link.url), "home": kubeconfig(home)}
        metadata = {"name": "gryvia-colonies", "namespace": SYSTEM_NAMESPACE}
        home.api.create(kinds.SECRET.manifest(metadata, stringData=kubeconfigs))
        home.api.create(east())
        eventually(lambda: not ada.kubectl("get", "aijob", "-n", TEAM).returncode)
        yield SimpleNamespace(
            link=link,
            admin=admin,
            ada=User(home, TEAM, ada.env),
            here=Space(home, TEAM),
            there=Space(colony, TEAM),
        )


@pytest.fixture(autouse=True)
def in_reach(world):
    world.link.restore()
    colony_is(world, "Ready")


def kubeconfig(cluster, server=None):
    api = cluster.api
    api.create(kinds.SERVICE_ACCOUNT.manifest({"name": "sender", "namespace": SYSTEM_NAMESPACE}))
    account = roles.service_account(SYSTEM_NAMESPACE, "sender")
    api.create(roles.binding(colonies.SENDER, TEAM, [account]))
    path = kinds.SERVICE_ACCOUNT.path(SYSTEM_NAMESPACE, "sender", "token")
    token = api.request("POST", path, {"spec": {}})["status"]["token"]
    authority = base64.b64encode(cluster.layout.credential("ca.crt").read_bytes()).decode()
    server = server or f"https://{cluster.state().address('kube-apiserver')}"
    parts = {
        "cluster": {"server": server, "certificate-authority-data": authority},
        "user": {"token": token},
        "context": {"cluster": "it", "user": "it"},
    }
    return yaml.safe_dump({f"{part}s": [{"name": "it", part: it}] for part, it in parts.items()})


def east(key="east"):
    spec = {"kubeconfig": {"key": key}, "namespaces": [TEAM]}
    return kinds.COLONY.manifest({"name": "east"}, spec=spec)


def colony_is(world, phase):
    def reached():
        colony = world.here.get(kinds.COLONY, "east")
        status = colony["status"]
        assert status["observedGeneration"] == colony["metadata"]["generation"]
        assert (status["phase"], status.get("closedNamespaces")) == (phase, None), status
        return status

    return eventually(reached)


def says(world, name, words, phase=None):
    __tracebackhide__ = True
    return world.here.until(name, phase, lambda status: words in status["message"])


def settled(world, name, phase):
    __tracebackhide__ = True
    return world.here.until(name, phase, lambda status: status["colony"]["stage"] == "Settled")


def test_a_job_runs_there_once_through_a_cut_link_and_a_restart(world, tmp_path):
    ada, here, there, link = world.ada, world.here, world.there, world.link
    (tmp_path / "train.sh").write_text(
        'echo "rank $RANK began"\nsleep 1\n'  # run times are whole seconds
        f'until [ -e {tmp_path}/go ]; do sleep 0.2; done\necho "rank $RANK is done"\n'
    )
    # Home's quota would never allow it.
    text = job("train", "sh train.sh", colony="east", gpuType="H100", distributed=manifests.gang(2))
    ada.run(f"submit -f - --workdir {tmp_path}", text)
    with Client(TEAM, kubeconfig=ada.env["KUBECONFIG"]) as client:
        followed = client.logs("train", follow=True)
        assert next(followed) == "rank 0 began"
        here.until("train", "Running", lambda status: status["replicasReady"] == 2)
        twin = there.get(kinds.AI_JOB, "train")["metadata"]["uid"]
        for command in ("exec train -- true", "cp train:/data .", "port-forward train 80"):
            assert "runs in the colony east" in ada.run(command, exits=2).stderr

        link.cut()
        says(world, "train", "The colony east cannot be reached", "Running")
        colony_is(world, "Unreachable")
        for command in ("why train", "status train", "doctor"):
            assert (
                "The colony east cannot be reached"
                in ada.run(command, exits=command == "doctor").stdout
            )
        assert "That is since" in world.admin.run("doctor", exits=1).stdout
        assert ada.run("logs train").stdout == "rank 0 began\n"
        with killed(here.cluster, "ai-operator"):
            (tmp_path / "go").touch()
            there.until_metered("train")
        assert here.status("train")["phase"] == "Running"

        link.restore()
        assert list(followed) == ["rank 0 is done"]
    status = settled(world, "train", "Succeeded")
    assert ada.run("logs train --replica 1").stdout == "rank 1 began\nrank 1 is done\n"
    assert status["colony"]["uid"] == twin == there.get(kinds.AI_JOB, "train")["metadata"]["uid"]
    assert len(there.status("train")["attempts"]) == len(there.records("train")) == 1
    assert status["colony"]["cost"]["total"] == there.status("train")["cost"]["total"] > 0
    assert status.keys().isdisjoint({"quota", "cost"})
    assert status["attempts"] == here.records("train") == here.pods("train") == []
    reasons = [entry.get("reason") for entry in status["history"]]
    assert reasons.index("ColonyUnreachable") < reasons.index("ColonyReached")
    assert here.story("train", "succeeded").count("started") == 1

    ada.run("delete job train --yes")
    assert not there.find(kinds.AI_JOB, "train")


def test_a_lost_reply_starts_nothing_twice(world):
    here, there, link = world.here, world.there, world.link
    for name, is_removed in (("kept", False), ("removed", True)):
        link.cut_after("POST", kinds.AI_JOB.plural)
        world.ada.submit(job(name, colony="east"))
        eventually(lambda: link.is_cut)
        says(world, name, "cannot be reached. The job has not started")
        first = there.get(kinds.AI_JOB, name)["metadata"]["uid"]
        assert not there.until(name, "Suspended")["attempts"]
        if is_removed:
            there.delete(kinds.AI_JOB, name)
            there.until_gone(name)
        link.restore()
        assert (settled(world, name, "Succeeded")["colony"]["uid"] != first) == is_removed
        assert len(there.records(name)) == 1
        assert not here.records(name)


def test_what_is_asked_in_an_outage_arrives_later_and_holds_up_nobody(world):
    ada, here, there, link = world.ada, world.here, world.there, world.link
    names = ("cancelled", "deleted", "vanished")
    ada.submit(*(job(name, FOREVER, colony="east") for name in names))
    for name in names:
        here.until(name, "Running")

    link.cut(silently=True)
    before = link.unanswered
    assert "Cancelled" not in ada.run("cancel cancelled --yes").stdout
    here.delete(kinds.AI_JOB, "deleted")
    eventually(lambda: link.unanswered > before)
    ada.submit(job("local", FOREVER), job("unsent", colony="east"))
    here.until("local", "Running")
    here.cancel("unsent")
    here.until("unsent", "Cancelled")
    link.cut()
    says(world, "cancelled", "it is cancelled when that has passed", "Running")
    says(world, "deleted", "The deletion waits", "Running")
    assert there.status("cancelled")["phase"] == there.status("deleted")["phase"] == "Running"
    there.delete(kinds.AI_JOB, "vanished")
    there.until_gone("vanished")

    link.restore()
    here.until("cancelled", "Cancelled")
    assert there.status("cancelled")["phase"] == "Cancelled"
    here.until_gone("deleted")
    assert here.story("deleted", "deleted").count("deleted") == 1
    says(world, "vanished", "It was deleted in the colony east", "Failed")
    settled(world, "cancelled", "Cancelled")
    assert ada.run("logs cancelled").stdout == "up\n"
    assert not any(there.find(kinds.AI_JOB, name) for name in ("deleted", "vanished", "unsent"))


def test_a_pod_that_has_outlasted_its_log_does_not_blank_the_copy_at_home(world):
    ada, here, there, link = world.ada, world.here, world.there, world.link
    ada.submit(job("lingers", FOREVER, colony="east"))
    here.until("lingers", "Running")
    eventually(lambda: there.log(there.pods("lingers")[0]))

    link.cut()
    with there.lingering("lingers") as pod:
        there.cancel("lingers")
        eventually(lambda: not there.log(pod))
        link.restore()
        settled(world, "lingers", "Cancelled")

    assert ada.run("logs lingers").stdout == "up\n"


def test_a_colony_that_is_edited_or_deleted_keeps_its_jobs(world):
    ada, here, there = world.ada, world.here, world.there
    ada.submit(job("steady", FOREVER, colony="east", storage="standard", storageRequest="1Gi"))
    twin = here.until("steady", "Running")["colony"]["uid"]
    with pytest.raises(ApiError, match="only priority and suspend can change"):
        here.edit("steady", image="other")

    here.api.apply(east("home"))  # a real cluster with Gryvia, the namespace and the rights
    says(world, "steady", "no longer leads to where this job was sent", "Running")
    here.api.apply(east("absent"))
    assert 'the key "absent"' in colony_is(world, "Misconfigured")["message"]
    here.delete(kinds.COLONY, "east")
    says(world, "steady", 'There is no GryviaColony "east"', "Running")
    ada.run("suspend steady")

    here.api.create(east())
    assert here.until("steady", "Suspended")["colony"]["uid"] == twin
    assert there.status("steady")["phase"] == "Suspended"
    ada.run("delete job steady --keep-volume --yes")
    assert not there.find(kinds.AI_JOB, "steady")
    assert not there.get(kinds.VOLUME_CLAIM, "steady-data")["metadata"].get("ownerReferences")


def test_what_cannot_be_sent_is_told_why(world):
    ada, here, there = world.ada, world.here, world.there
    there.create(manifests.job("taken", suspend=True))
    ada.submit(job("taken", colony="east"), job("typo", colony="eats"))
    says(world, "taken", 'has another job named "taken"', "Rejected")
    says(world, "typo", 'no GryviaColony "eats"; this namespace may use east', "Pending")
    ada.run("delete job taken typo --yes")
    assert there.status("taken")["phase"] == "Suspended"

    other = Space(here.cluster, "default")
    other.create(manifests.job("stranger", colony="east"))
    assert "may not use the colony east" in other.until("stranger", "Rejected")["message"]
    there.create(manifests.job("onward", colony="west"))
    assert "Colonies are switched off" in there.until("onward", "Rejected")["message"]
    secret = ("get", "secret", "gryvia-colonies", "-n", SYSTEM_NAMESPACE)
    assert "Forbidden" in Person(here.cluster, "ada").kubectl(*secret).stderr

    crd = f"{kinds.COLONY.plural}.{kinds.GROUP}"
    with killed(here.cluster, "ai-operator"):
        here.delete(kinds.CRD, crd)
        eventually(lambda: not here.find(kinds.CRD, crd))
    here.create(manifests.job("early", colony="east"))
    says(world, "early", f"lacks the CRD {crd}", "Pending")
