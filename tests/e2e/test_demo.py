"""What a newcomer runs first."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.clusters import running_cluster
from tests.support.spaces import Space

ROOT = Path(__file__).parents[2]
# Each rank sees half the features, so these can be learned only by exchanging gradients.
LEARNED = "weights [2.0, -3.0, 0.5, 4.0]"


def test_the_demo_trains_on_two_nodes_and_is_priced():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    demo = subprocess.run(
        [ROOT / "examples/demo/run.sh"],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )

    assert demo.returncode == 0, demo.stdout
    assert demo.stdout.count(LEARNED) == 2
    for words in ("admitted", "placed on node-0, node-1", "metered", "USD"):
        assert words in demo.stdout
    assert "Kubernetes API" not in demo.stdout, "it was not submitted over NATS"
    assert "gryvia console" in demo.stdout.rpartition("$ gryvia local down")[2]


@pytest.mark.slow
@pytest.mark.thorough
def test_the_demo_job_also_works_without_user_namespaces(tmp_path):
    with running_cluster(tmp_path, isolate=False, workdir=ROOT) as cluster:
        cluster.kubectl("apply", "-f", str(ROOT / "examples/demo/job.yaml"))
        space = Space(cluster, "default")

        space.until("demo", "Succeeded")

        assert [space.log(pod).splitlines()[-1] for pod in space.pods("demo")] == [LEARNED] * 2
