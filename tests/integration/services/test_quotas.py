"""Quotas on a real control plane: the policy, caps through crashes and edits, and fair share."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from gryvia.scheduling.limits import never_allowed
from gryvia.schema import kinds
from gryvia.schema.job import AIJob
from gryvia.schema.pod_sets import Demand
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.roles import Role
from tests.integration.cli.user import User
from tests.integration.cli.user import job as job_file
from tests.support.clusters import ApiError, eventually, running_cluster
from tests.support.manifests import gang, gpu_pod, job, quota
from tests.support.quotas import NONSENSE, denial, enforced
from tests.support.spaces import FOREVER, wait_of

pytestmark = pytest.mark.slow

SPELLINGS = [
    *("A100", "a100-80gb", "NVIDIA-A100-SXM4-80GB", "A100_40G", "nvidia a100 40GiB", "A100-800G"),
    *("H100", "NVIDIA-H100-80GB-HBM3", "h100-nvl", "H100-80G-SHARED", "A100-40GB-MIG-1g.5gb"),
    *("Tesla-T4", "t4", "A10", "A10G", "80G", "NVIDIA-80G-16G", "H200"),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = ["1x8:A100-80G", "1x4:H100"]
    with running_cluster(tmp_path_factory.mktemp("home"), nodes=nodes, pretend=True) as up:
        yield up


@pytest.fixture(autouse=True)
def no_quota_is_left(cluster):
    yield
    cluster.api.delete(kinds.QUOTA)


def limit(space, **limits):
    space.create(quota(space.name, [space.name], **limits))
    eventually(lambda: standing(space))


def standing(space):
    return space.get(kinds.QUOTA, space.name)["status"]


def run(space, name, **spec):
    space.create(job(name, command=FOREVER, **spec))
    return space.until(name, "Running")


def test_the_api_server_refuses_nonsense(space):
    for limits, said in NONSENSE:
        with pytest.raises(ApiError, match=said):
            space.create(quota("nonsense", [], **limits))


def some_limits(chance):
    typed = chance.sample(SPELLINGS, chance.choice([0, 1, 3, 6]))
    limits = {
        "maxGPUs": chance.choice([0, 2, 8, 16]),
        "maxGPUsPerJob": chance.choice([1, 4, 8]),
        "allowedGPUTypes": chance.sample([*SPELLINGS, "any"], chance.choice([0, 1, 4, 9])),
        "maxRunningJobs": 0,
    }
    kept = {key: value for key, value in limits.items() if chance.random() < 0.5}
    return kept | {"perType": [{"gpuType": it, "maxGPUs": chance.randrange(4)} for it in typed]}


def some_roles(chance, replicas, each):
    share = chance.choice([{}, {"nvidia.com/gpucores": 10, "nvidia.com/gpumem": 50000}])
    limits = {"nvidia.com/gpu": each, **share} if each else {}
    pod = {"containers": [{"name": "main", "image": "i", "resources": {"limits": limits}}]}
    role = {"name": "worker", "replicas": replicas, "template": {"spec": pod}}
    return {"roles": [role], "gpus": math.ceil(replicas * Role.model_validate(role).gpus)}


def some_spec(chance):
    """And whether the policy can tell exactly what the job is charged, and for which types."""
    nodes, each = chance.choice([1, 2, 5]), chance.choice([0, 1, 1, 2, 4])
    size = chance.choice(
        [
            {"gpus": each},
            {"gpus": each, "distributed": gang(nodes)},
            {"gpus": each * nodes, "distributed": gang(nodes, gpusPerNode=each)},
            {"gpus": each, "distributed": {"enabled": False, "nodes": nodes}},
        ]
    )
    odd = chance.choice(
        ["NVIDIA", "\N{LATIN SMALL LETTER LONG S}xm4-A100", "A100\N{NO-BREAK SPACE}80G"]
    )
    types = chance.choice(
        [
            {},
            {"gpuType": chance.choice([*SPELLINGS, "ANY", ""])},
            {"gpuType": chance.choice(SPELLINGS)},
            {"gpuTypes": chance.sample([*SPELLINGS, "any"], 2)},
            {"gpuType": chance.choice([odd, "A30"])},
        ]
    )
    shares = [{"cores": 25}, {"cores": 100}, {"cores": 10, "memory": 30000}, {"memory": 100}]
    parts = [*({"gpuShare": it} for it in shares), {"migProfile": "3g.20gb"}, *[{}] * 5]
    part = chance.choice(parts) if each else {}
    if chance.random() < 0.15:
        return types | some_roles(chance, nodes, each), False
    is_vague = types.get("gpuType") in (odd, "A30") or "memory" in part.get("gpuShare", {})
    return size | types | part, not is_vague


def test_the_policy_and_the_quota_operator_agree(cluster):
    chance, quotas = random.Random(7), []
    for number in range(24):
        # Every fourth namespace is in two quotas.
        namespaces = [f"n{number}", *([f"n{number + 1}"] if number % 4 == 0 else [])]
        cluster.api.create(kinds.NAMESPACE.manifest({"name": f"n{number}"}))
        quotas.append(cluster.api.create(quota(f"q{number}", namespaces, **some_limits(chance))))
    for raw in (quota("empty", []), kinds.QUOTA.manifest({"name": "bare"}, spec={"team": "t"})):
        quotas.append(cluster.api.create(raw))
    cluster.api.create(quota("last", ["default"], maxGPUs=0))
    enforced(cluster.api, "default", gpus=1)
    teams = Teams(map(Quota.model_validate, quotas))
    cases = [(f"n{chance.randrange(24)}", *some_spec(chance)) for _ in range(600)]

    with ThreadPoolExecutor(4) as pool:
        denials = list(pool.map(lambda case: denial(cluster.api, case[0], **case[1]), cases))

    for (namespace, spec, is_exact), said in zip(cases, denials, strict=True):
        team = teams.of(namespace)
        refusal = never_allowed(Demand.of(AIJob.model_validate(job(**spec))), team)
        assert refusal or not said, (spec, team, said)
        if is_exact and refusal and not team.also:
            assert said, (spec, team, refusal)
            assert f"quota {team.quota} allows" in said
    for field in ("maxGPUs", "maxGPUsPerJob", "allowedGPUTypes", "perType"):
        assert sum(f"({field})" in (said or "") for said in denials) >= 5, field
    assert sum("roles" in case[1] for case, said in zip(cases, denials, strict=True) if said) >= 5
    assert denials.count(None) >= 150


def test_kubectl_and_submit_are_denied_alike_and_nothing_else_is(space, other_space):
    run(space, "early", gpus=4)
    limit(space, maxGPUsPerJob=2)
    enforced(space.api, space.name, gpus=3)
    text, ada = job_file("large", gpus=3), User(space.cluster, space.name)
    said = f"The job asks for 3 GPUs, and quota {space.name} allows 2 per job (maxGPUsPerJob)."

    applied = space.cluster.kubectl("apply", "-n", space.name, "-f-", stdin=text, check=False)
    assert said in applied.stderr
    assert f"Error: {said}" in ada.run("submit -f -", text, exits=2).stderr
    assert space.command("submit", {"key": "k", "job": job(gpus=3)})["message"].startswith(said)

    assert ada.stored() == ["early"]
    run(other_space, "large", gpus=3)
    space.edit("early", priority=5)
    space.cancel("early")
    space.until("early", "Cancelled")


def test_s3_the_cap_holds_while_the_quota_operator_is_killed_in_a_burst(space):
    limit(space, maxGPUs=4)
    names = [f"job-{number}" for number in range(9)]
    for number, name in enumerate(names):
        space.create(job(name, gpus=number % 2 + 1, command=["sleep", "1"]))
        if number == 4:
            space.until("job-0", check=lambda status: status["quota"])
            space.cluster.stop("quota-operator", kill=True)
    space.cluster.start("quota-operator")

    attempts = [
        it for name in names for it in space.until(name, "Succeeded", timeout=90)["attempts"]
    ]

    changes = sorted(
        (datetime.fromisoformat(attempt[moment]), sign * attempt["gpus"])
        for attempt in attempts
        for moment, sign in (("scheduledAt", 1), ("releasedAt", -1))
    )
    held = [sum(gpus for _, gpus in changes[: index + 1]) for index in range(len(changes))]
    assert max(held) <= 4
    assert len(attempts) == len(names)


def test_s10_lowered_limits_stop_nothing_and_rule_what_comes_next(space):
    limit(space, maxGPUs=8)
    for name in ("first", "second"):
        run(space, name, gpus=2, gpuType="H100")
    lowered = {"maxRunningJobs": 3, "perType": [{"gpuType": "H100", "maxGPUs": 2}]}
    lowered |= {"maxQueuedJobs": 2, "guaranteedGPUs": 1}  # the status shows when that is heard of
    space.api.patch(kinds.QUOTA, space.name, {"spec": {"gpuQuota": lowered}})
    eventually(lambda: space.get(kinds.QUOTA, space.name)["status"]["borrowedGPUs"] == 3)

    space.create(job("typed", gpuType="H100", command=FOREVER))
    space.until("typed", "Queued", lambda status: "cap of 2 H100 GPUs" in status["message"])
    assert run(space, "any")["attempts"][0]["gpuType"] == "A100-80G"
    space.create(job("fourth", gpus=0, command=FOREVER))
    space.until("fourth", "Queued", lambda status: "limit of 3 running jobs" in status["message"])
    space.create(job("overflow", command=FOREVER))
    assert "(maxQueuedJobs)" in space.until("overflow", "Rejected")["message"]

    space.delete(kinds.QUOTA, space.name)
    space.until("fourth", "Running")
    space.until("typed", check=lambda status: wait_of(status) == "NoRoom")
    assert [len(space.until(it, "Running")["attempts"]) for it in ("first", "second")] == [1, 1]


def test_other_pods_count_and_the_status_says_where_the_team_stands(space):
    limit(space, maxGPUs=13, guaranteedGPUs=13, perType=[{"gpuType": "H100", "guaranteedGPUs": 1}])
    for name, node, gpus in (("notebook", "node-1", 3), ("server", "node-0", 8)):
        space.create(gpu_pod(name, node, gpus))
    eventually(lambda: standing(space)["unmanagedGPUs"] == 11)
    space.create(job(gpus=3, command=FOREVER))

    assert "not Gryvia's hold 11 GPUs" in space.until("train", "Queued")["message"]
    shown = User(space.cluster, space.name).run(f"quota {space.name}")
    rows = [line.split()[1:] for line in shown.stdout.splitlines() if line.startswith(space.name)]
    assert [rows[0][:4], rows[1]] == [["11", "13", "13", "2"], ["H100", "3", "-", "1", "2"]]
    assert "add up to 13 GPUs, and the cluster has 12" in shown.stderr

    space.delete(kinds.POD, "server")
    space.until("train", "Running")


def test_fair_share_outlives_the_job_and_the_service(space):
    space.create(job(gpus=8, command=["sleep", "3"]))
    space.until_metered("train")
    space.delete(kinds.AI_JOB, "train")
    space.until_gone("train")
    space.cluster.stop("quota-operator", kill=True)
    space.cluster.start("quota-operator")

    limit(space)  # only now does the namespace have a quota

    (record,) = space.records("train")
    assert record["cost"] > 0
    eventually(lambda: standing(space)["fairShare"]["usage"] == pytest.approx(record["cost"], 0.01))
