from datetime import timedelta

import pytest

from gryvia.local.autoscaler.decide import Request, Scaling, View, status_after
from gryvia.local.errors import LocalClusterError
from gryvia.local.pools import parse_pools
from tests.support.world import at

[POOL] = parse_pools(["2x8:H100"])
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}


def spec(gpus=8, **more):
    return {"containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}], **more}


def pod(gpus=8, **more):
    return {"metadata": {}, "spec": spec(gpus, **more), "status": UNSCHEDULABLE}


def request(*gpus, **parameters):
    raw = {
        "metadata": {"name": "r", "creationTimestamp": "2030-01-01T00:00:00Z"},
        "spec": {"podSets": [{"count": len(gpus)}], "parameters": parameters},
    }
    return Request(raw, [spec(each) for each in gpus])


def look(asked, now=None, **seen):
    """The steps, with the request's status brought up to date."""
    steps = Scaling(POOL, View(now or at(0), requests=[asked], **seen)).steps()
    for reply in steps.replies:
        asked.raw["status"] = status_after(reply, now or at(0))
    return steps


def test_a_request_lives_from_exhaustion_to_revocation():
    asked, both = request(4, 4, 8, maxRunDurationSeconds="3600"), {"node-0", "node-1"}
    assert (look(asked, is_exhausted=True).start, asked.record.reason) == (
        [],
        "ResourcePoolExhausted",
    )
    look(asked)
    assert set(look(asked).start) == both
    look(asked, running=both, ready={"node-0"})
    assert asked.record.state == "Waiting"
    for minutes, state in [
        (0, "Provisioned"),
        (10, "Provisioned"),
        (11, "Expired"),
        (61, "Revoked"),
    ]:
        steps = look(asked, at(0) + timedelta(minutes=minutes), running=both, ready=both)
        assert (asked.record.state, bool(steps.unneeded)) == (state, state == "Revoked")
    assert look(asked, running=both, ready=both).revoked == both


@pytest.mark.parametrize(
    ("gpus", "seen", "reason"),
    [
        ((8, 8, 8), {}, "PoolTooSmall"),
        ((8, 8), {"running": ["node-0"], "pods": [pod(1, nodeName="node-0")]}, "PoolFull"),
    ],
)
def test_a_request_gets_all_its_nodes_or_none(gpus, seen, reason):
    asked = request(*gpus)
    assert (look(asked, **seen).start, asked.record.reason, asked.nodes) == ([], reason, [])


@pytest.mark.parametrize(
    ("pods", "seen", "started"),
    [
        ([pod(4), pod(4)], {}, ["node-0"]),
        ([pod(), pod(), pod()], {}, ["node-0", "node-1"]),
        ([pod()], {"running": ["node-0"]}, []),
        ([pod()], {"is_exhausted": True}, []),
        ([pod(16), pod(nodeSelector={"gryvia.io/gpu": "L4"})], {}, []),
    ],
)
def test_nodes_are_added_for_unschedulable_pods(pods, seen, started):
    steps = Scaling(POOL, View(at(0), pods=pods, **seen)).steps()
    assert (steps.start, steps.unneeded) == (started, set())


def test_pools_of_one_type_get_names_and_nodes_of_their_own():
    first, second = parse_pools(["1x8:H100", "2x4:H100,placeholders,rack=a"], first_index=2)
    assert (first.name, second.name, second.spec.placeholders) == ("h100", "h100-2", True)
    assert [node.name for node in second.nodes] == ["node-3", "node-4"]


@pytest.mark.parametrize(
    ("group", "complaint"),
    [
        ("H100", '--pool "H100" is not'),
        ("0x8:H100", "has no nodes"),
        ("65x8:H100", "Ask for fewer"),
    ],
)
def test_a_wrong_pool_is_refused(group, complaint):
    with pytest.raises(LocalClusterError, match=complaint):
        parse_pools([group])
