"""The cheap mode: many nodes in one process, and no more writes than a kubelet's."""

import json

import pytest

from gryvia.local.addresses import AddressPool
from gryvia.local.errors import LocalClusterError
from gryvia.local.node.pretend import PretendPod
from gryvia.local.options import UpOptions
from gryvia.runtime.kube import Kube
from tests.support.clusters import Api, Cluster, eventually
from tests.support.pods import condition, container, in_phase, manifest, pod

OPTIONS = {"nodes": ["30x8:A100-80G", "2x4:H100"], "pretend": True, "audit": True}


def mark_unready(api, name):
    doubt = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    return api.patch("Pod", name, doubt, subresource="status", patch_type="strategic")


def test_nodes_advertise_their_gpus_and_have_a_price(api: Api):
    assert len(api.list("Node")) == len(api.list("Lease", "kube-node-lease")) == 32
    node = api.get("Node", "node-31")
    assert node["metadata"]["labels"]["gryvia.io/gpu"] == "H100"
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == "4"
    assert "taints" not in node["spec"]
    assert {sku["spec"]["gpuType"] for sku in api.list("GryviaGpuSku")} == {"A100-80G", "H100"}


def test_a_job_costs_its_node_two_writes(cluster: Cluster, api: Api):
    template = {"spec": pod("", container("sleep 0.1"))["spec"]}
    api.create(manifest("Job", "cheap", apiVersion="batch/v1", spec={"template": template}))
    eventually(lambda: api.get("Job", "cheap")["status"]["completionTime"])
    writes = [json.loads(line) for line in cluster.layout.audit_log.read_text().splitlines()]
    by_node = [w for w in writes if w["user"]["username"] == "node" and "cheap" in w["requestURI"]]
    assert [write["objectRef"]["subresource"] for write in by_node] == ["status", "status"]


def test_a_pod_without_an_end_runs_until_deleted_even_through_a_restart(cluster: Cluster, api: Api):
    api.create(pod("endless", container("sleep infinity")))
    before = in_phase(api, "endless", "Running")
    cluster.stop("nodes")
    cluster.start("nodes")
    assert "only pretends" in api.logs("endless")
    assert api.get("Pod", "endless")["status"] == before
    api.delete("Pod", "endless")
    eventually(lambda: api.find("Pod", "endless") is None)


def test_a_pod_that_the_control_plane_marked_unready_is_ready_again(api: Api):
    api.create(pod("doubted", container("serve")))
    in_phase(api, "doubted", "Running")
    mark_unready(api, "doubted")
    eventually(lambda: condition(api.get("Pod", "doubted"), "Ready")["status"] == "True")


async def test_also_if_the_node_hears_of_that_before_its_own_write_is_answered(cluster, api):
    async def answered_late(*args, **options):
        del kube.patch
        answer = await kube.patch(*args, **options)
        worker.update(mark_unready(api, "overtaken"), gone=False)
        return answer

    stored = api.create(pod("overtaken", container("serve"), nodeName="elsewhere"))
    async with Kube.connect("node", cluster.layout.kubeconfig) as kube:
        kube.patch = answered_late
        worker = PretendPod(kube, stored, AddressPool(99))
        worker.status.containers[0].start()
        worker.status.containers[0].ready = True
        await worker.report_now()

    assert condition(api.get("Pod", "overtaken"), "Ready")["status"] == "True"


def test_a_node_that_the_control_plane_doubts_says_that_it_is_ready(api: Api):
    doubt = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    api.patch("Node", "node-31", doubt, subresource="status", patch_type="strategic")
    eventually(lambda: condition(api.get("Node", "node-31"), "Ready")["status"] == "True", 60)


def test_up_again_changes_nothing_and_refuses_other_nodes(cluster: Cluster):
    before = cluster.status()
    cluster.up(UpOptions(pretend=True, audit=True, services=[]))
    with pytest.raises(LocalClusterError, match=r"--pretend --audit`.*gryvia local down"):
        cluster.up(UpOptions(nodes=["none"], services=[]))
    assert cluster.status() == before
