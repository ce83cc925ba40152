"""What the local node agent does and a kubelet does not. The rest is in ../pods, for both."""

import re
import sys

import pytest

from tests.support.clusters import Api, Cluster, eventually
from tests.support.pods import (
    claim,
    container,
    gang_logs,
    in_phase,
    on_claim,
    output,
    pod,
    start_gang,
)

ALL_REDUCE = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(int(os.environ["VALUE"]))
dist.all_reduce(total)
print("world", dist.get_world_size(), "sum", int(total))
dist.destroy_process_group()
"""


def test_runs_a_script_from_the_users_folder_with_their_python(cluster: Cluster, api: Api):
    (cluster.state().workdir / "train.py").write_text("import sys; print(sys.prefix)")
    main = container("", command=["python", "train.py"])
    assert output(api, pod("script", main)) == f"{sys.prefix}\n"


def test_inherits_no_credentials(cluster: Cluster, api: Api):
    env = output(api, pod("env", container("env")))
    assert not re.search("KUBECONFIG|GRYVIA_|PYTEST_", env)
    assert cluster.state().nats_password not in env


@pytest.mark.parametrize(
    ("name", "command", "message"),
    [("no-command", None, "set `command`"), ("no-program", ["no-such-program"], "no-such-program")],
)
def test_the_log_says_why_a_command_cannot_start(
    api: Api, name: str, command: list[str] | None, message: str
):
    api.create(pod(name, container("", command=command)))
    in_phase(api, name, "Failed")
    assert message in api.logs(name)


@pytest.mark.usefixtures("isolation")
def test_the_clusters_state_is_hidden(cluster: Cluster, api: Api):
    assert output(api, pod("curious", container(f"ls -A {cluster.layout.root}"))) == ""


@pytest.mark.usefixtures("isolation")
def test_a_claim_is_shared_between_nodes_and_removed_with_its_data(cluster: Cluster, api: Api):
    api.create(claim("shared"))
    eventually(lambda: api.get("PersistentVolumeClaim", "shared")["status"]["phase"] == "Bound")
    write = "mkdir /data/d; echo kept > /data/d/f; chmod 500 /data/d"
    output(api, on_claim("writer", "shared", write, nodeName="node-0"))
    assert output(api, on_claim("reader", "shared", "cat /data/d/f", nodeName="node-1")) == "kept\n"
    for kind, name in [("Pod", "writer"), ("Pod", "reader"), ("PersistentVolumeClaim", "shared")]:
        api.delete(kind, name)
    eventually(lambda: not api.list("PersistentVolume"))
    assert list(cluster.layout.volumes.iterdir()) == []


@pytest.mark.usefixtures("isolation")
def test_a_volume_may_cover_the_folder_that_pods_start_in(cluster: Cluster, api: Api):
    workdir = cluster.state().workdir
    (workdir / "note").write_text("still here")
    main = container("cat note", volumeMounts=[{"name": "v", "mountPath": str(workdir.parent)}])
    assert output(api, pod("covered", main, volumes=[{"name": "v"}])) == "still here"


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.usefixtures("isolation")
def test_two_torchrun_jobs_each_form_one_world(cluster: Cluster, api: Api):
    pytest.importorskip("torch")
    (cluster.state().workdir / "reduce.py").write_text(ALL_REDUCE)
    main = container("", command=["torchrun", "--nnodes=2", "--nproc_per_node=1", "reduce.py"])
    values = {"small": 1, "large": 100}
    for name, value in values.items():
        start_gang(api, name, main, VALUE=str(value))
    for name, value in values.items():
        for log in gang_logs(api, name, timeout=180):
            assert f"world 2 sum {2 * value}\n" in log
