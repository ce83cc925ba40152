"""The runbook's way to remove Gryvia, by its own commands."""

import json
import re
import textwrap

import pytest

from gryvia.schema import kinds, names
from gryvia.schema.names import Service
from tests.support import helm
from tests.support.clusters import eventually, running_cluster
from tests.support.manifests import gang, job, quota
from tests.support.promtool import ROOT
from tests.support.spaces import FOREVER, Space

pytestmark = pytest.mark.slow

KEPT = (
    kinds.BATCH_JOB,
    kinds.STATEFUL_SET,
    kinds.POD,
    kinds.SERVICE,
    kinds.VOLUME_CLAIM,
    kinds.USAGE_RECORD,
)
PLACES = (kinds.CRD, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING)
TRACES = (*PLACES, kinds.SECRET, kinds.VALIDATING_POLICY, kinds.VALIDATING_BINDING)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    env = {"GRYVIA_METER_SECONDS": "3600"}  # or running jobs would get records in mid-test
    with running_cluster(home, pretend=True, nodes=["4x8:A100-80G"], env=env) as cluster:
        yield cluster


def steps():
    section = (
        (ROOT / "docs/operators/runbook.md").read_text().partition("## How do I remove Gryvia")[2]
    )
    return [textwrap.dedent(it) for it in re.findall(r"```sh\n(.*?) *```", section, re.DOTALL)]


def identities(space):
    """Of what is there and not on its way out."""
    found = ((kind.name, it["metadata"]) for kind in KEPT for it in space.list(kind))
    return {(kind, it["name"], it["uid"]) for kind, it in found if "deletionTimestamp" not in it}


def bill(shell):
    """Of the job that has ended."""
    lines = json.loads(shell("gryvia cost --detailed -o json"))["lines"]
    return next(line for line in lines if line["job"] == "done")


def is_running(space, pod):
    return space.get(kinds.POD, pod)["status"]["phase"] == "Running"


def test_running_jobs_volumes_and_usage_outlive_gryvia(cluster, shell):
    api = cluster.api
    lab, serving = (Space(cluster, name) for name in ("lab", "serving"))
    for space in (lab, serving):
        api.create(kinds.NAMESPACE.manifest({"name": space.name}))
    lab.create(quota("lab", ["lab"], maxGPUs=8))
    lab.create(job("done", storage="standard", command=["sleep", "1"]))
    lab.until_metered("done")
    lab.create(job("gang", gpus=4, distributed=gang(2), storage="standard", command=FOREVER))
    ports = [{"containerPort": 8000}]
    serving.create(job("chat", type="inference", distributed=gang(2), ports=ports, command=FOREVER))
    apart = {"gpus": 5, "distributed": gang(2, restart="pod")}  # on one node it would need no gate
    serving.create(job("loose", retryLimit=3, command=FOREVER, **apart))
    for space, name in ((lab, "gang"), (serving, "chat"), (serving, "loose")):
        space.until(name, "Running", lambda status: status["replicasReady"] == 2)
    lab.create(job("waiting", command=FOREVER))
    lab.until("waiting", "Queued")
    shell("gryvia access grant -n lab --user ada")
    # The release takes over the roles, policies and CRDs that the local cluster installed.
    release = helm.Release(cluster.layout.kubeconfig)
    release.install({}, "--take-ownership", "--force-conflicts", "--wait")
    before = identities(lab) | identities(serving)
    volumes = {it["spec"]["volumeName"] for it in lab.list(kinds.VOLUME_CLAIM)}
    charged = bill(shell)

    uninstall, save, release_jobs, lift_gates, clean_up = steps()
    shell(uninstall)
    for service in Service:  # here the release's pods only pretend, and these do their work
        cluster.stop(service)
    shell(save)
    shell(release_jobs)
    shell(lift_gates)
    shell(clean_up)

    assert {kind for kind, *_ in before} == {kind.name for kind in KEPT}
    assert identities(lab) | identities(serving) == before
    owners = [
        owner["kind"]
        for kind in (*KEPT, kinds.CONFIG_MAP)
        for raw in api.list(kind, None)
        for owner in raw["metadata"].get("ownerReferences", [])
    ]
    assert kinds.AI_JOB.name not in owners  # so nothing is left for the collector to find later
    assert all(api.get(kinds.VOLUME, name)["status"]["phase"] == "Bound" for name in volumes)
    assert bill(shell) == charged
    assert "name: waiting" in shell("cat jobs.yaml")
    left = [raw["metadata"]["name"] for kind in TRACES for raw in api.list(kind, None)]
    assert [name for name in left if "gryvia" in name] == ["gryviausagerecords.gryvia.io"]

    # A StatefulSet's new pod needs no operator, and a Job's only the runbook's command.
    serving.delete(kinds.POD, "chat-training-1", gracePeriodSeconds=0)
    eventually(lambda: is_running(serving, "chat-training-1"))
    serving.delete(kinds.POD, serving.pods("loose")[0]["metadata"]["name"], gracePeriodSeconds=0)
    (gated,) = eventually(
        lambda: [pod for pod in serving.pods("loose") if pod["spec"].get("schedulingGates")], 60
    )
    assert gated["spec"]["schedulingGates"] == [{"name": names.PLACEMENT_GATE}]
    shell(lift_gates)
    eventually(lambda: is_running(serving, gated["metadata"]["name"]))

    shell("kubectl delete crd gryviausagerecords.gryvia.io")
    shell(f"kubectl create -f {ROOT}/crds && kubectl wait crd --all --for condition=Established")
    shell("kubectl create -f usage.yaml")
    assert bill(shell) == charged
