"""The word for a pod's state."""

import pytest

from gryvia.console.pods.states import pod_state

RUNNING = {"running": {"startedAt": "2026-03-01T09:00:00Z"}}


def ended(reason, code):
    return {"terminated": {"reason": reason, "exitCode": code}}


@pytest.mark.parametrize(
    ("status", "main", "init", "state"),
    [
        ({}, {}, {}, ("Pending", "quiet")),
        (
            {"phase": "Pending"},
            {},
            {"waiting": {"reason": "ErrImagePull"}},
            ("ErrImagePull", "warn"),
        ),
        ({"phase": "Running"}, RUNNING, ended("Completed", 0), ("Running", "busy")),
        ({"phase": "Failed"}, ended("OOMKilled", 137), ended("Completed", 0), ("OOMKilled", "bad")),
        ({"phase": "Failed", "reason": "Evicted"}, ended("Error", 1), {}, ("Evicted", "bad")),
        ({"phase": "Succeeded"}, ended("Completed", 0), ended("Error", 143), ("Completed", "good")),
    ],
)
def test_the_most_telling_word_is_chosen(status, main, init, state):
    spec = {"containers": [{"name": "main"}], "initContainers": [{"name": "init"}]}
    reported = {
        "containerStatuses": [{"name": "main", "state": main}],
        "initContainerStatuses": [{"name": "init", "state": init}],
    }

    assert pod_state({"metadata": {}, "spec": spec, "status": status | reported}) == state
