"""Inference jobs: readiness, endpoints and crashes."""

from datetime import datetime

from gryvia.schema import kinds
from tests.support.clusters import eventually
from tests.support.manifests import job, sh
from tests.support.spaces import seconds_between


def test_inference_runs_only_once_it_is_ready_and_has_an_endpoint(space):
    script = "until [ -e /config/go ]; do sleep 0.1; done; exec python -m http.server 8123"
    volume = {"name": "config", "hostPath": {"path": str(space.cluster.home / space.name)}}
    (space.cluster.home / space.name).mkdir()
    space.create(
        job(
            "serve",
            type="inference",
            command=sh(script),
            ports=[{"containerPort": 8123}],
            volumes=[volume],
            volumeMounts=[{"name": "config", "mountPath": "/config"}],
        )
    )
    eventually(lambda: space.get(kinds.POD, "serve-training-0")["status"]["phase"] == "Running")
    assert space.status("serve")["phase"] == "Scheduling"

    (space.cluster.home / space.name / "go").touch()

    status = space.until("serve", "Running")
    assert status["endpoint"] == f"serve.{space.name}.svc.cluster.local:8123"
    assert space.get(kinds.SERVICE, "serve")["spec"]["ports"][0]["port"] == 8123
    space.cancel("serve")
    assert "endpoint" not in space.until_metered("serve")
    assert not space.find(kinds.STATEFUL_SET, "serve-training")


def test_a_server_that_keeps_crashing_says_so_and_is_charged_throughout(space):
    space.create(
        job("serve", type="inference", command=sh("exit 7"), ports=[{"containerPort": 80}])
    )
    status = space.until("serve", check=lambda status: "keeps restarting" in status["message"])
    assert "exit code 7" in status["message"]
    began = space.get(kinds.POD, "serve-training-0")["status"]["startTime"]
    eventually(lambda: seconds_between(began, datetime.now().astimezone().isoformat()) > 3)

    space.cancel("serve")

    assert space.until_metered("serve")["cost"]["gpuHours"] >= 3 / 3600
