"""Who asks for nodes, whose nodes are whose, and how a record lives and ends."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from gryvia.ai_operator.lifecycle.draft import Plan
from gryvia.ai_operator.lifecycle.facts import Decisions, Facts
from gryvia.ai_operator.pools import asks, keeping, manifests
from gryvia.ai_operator.pools.keeping import Claim, Member
from gryvia.ai_operator.pools.orders import Ask, Ordering, Pace
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.client.doctor.pools import misdescribed
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.settings import SettingsError
from gryvia.scheduling.backfill import Start
from gryvia.scheduling.explain import impossibility
from gryvia.scheduling.growth import growths
from gryvia.scheduling.pools import Kept, NodePool, as_jobs_see
from gryvia.schema.job_status import JobStatus, Wait
from gryvia.schema.pools import GKE_QUEUED, Pool
from gryvia.schema.provisioning import CONSUME_ANNOTATION, Supply
from gryvia.schema.slices import Admission, QuotaSlice
from gryvia.schema.summary import JobSummary
from tests.support.manifests import apart, gang
from tests.support.planning import moment, planner, schedule
from tests.support.world import at, cluster, ledger, node, placed, stored_job, teams, waiting

PACE = Pace(timedelta(seconds=10), Backoff(60, 1800))
QUEUED_TAINT = {"key": "queued", "value": "true", "effect": "NoSchedule"}
SETTINGS = OperatorSettings(nats_url="nats://bus")


def spec(name="h100", most=4, gpu_type="H100", **more):
    allocatable = {"nvidia.com/gpu": 8, "cpu": 64, "memory": "512Gi"}
    return {
        "name": name,
        "maxNodes": most,
        "nodeSelector": {"pool": name},
        "node": {
            "labels": {"gryvia.io/gpu": gpu_type},
            "taints": [QUEUED_TAINT],
            "allocatable": allocatable,
        },
        "tolerations": [QUEUED_TAINT],
        "provisioningClassName": GKE_QUEUED,
    } | more


def pool(*args, **more):
    return NodePool(Pool.model_validate(spec(*args, **more)))


def nodes(name, count=1, **more):
    return waiting(name, gpus=8, distributed=gang(count), **more)


def record_of(job, of=None, asked=0, **fields):
    [growth] = growths(job, cluster(pools=(of or pool(),)))
    return asks.new_record(job, growth, None, at(asked)).model_copy(update=fields)


def orders(jobs, open_asks=(), members=(), pools=None, second=100, **facts):
    world = cluster(pools=pools or (pool(),), **facts)
    by_pool = {each.name: [] for each in world.pools} | {"h100": list(members)}
    by_uid = {job.uid: Ask(job, record) for job, record in open_asks}
    return Ordering(planner(world, *jobs), moment(world, second), by_pool, by_uid, PACE).orders()


def askers(found):
    return {uid[4:]: it.nodes for uid, it in found.records.items() if it and not it.retry_at}


@pytest.mark.parametrize(
    ("job", "reason", "words"),
    [
        (nodes("a", 4, gpuType="H100"), Wait.NO_ROOM, "The pool h100, of up to 4 nodes, can"),
        (nodes("a", 5, gpuType="H100"), Wait.NO_MATCHING_NODE, "at most 4 nodes with room for a"),
        (waiting(gpus=16), Wait.NO_MATCHING_NODE, "at most 4 nodes without enough GPUs"),
        (waiting(gpuType="B200"), Wait.NO_MATCHING_NODE, "No pool has such nodes either."),
        (waiting(gpus=0, nodeSelector={"pool": "h100"}), Wait.NO_MATCHING_NODE, "No pool has"),
        (waiting(gpuType="H100", storage="nfs"), Wait.VOLUME_MISSING, "StorageClass"),
    ],
)
@pytest.mark.parametrize("others", [(), (node("n"),)], ids=["no nodes", "other nodes"])
def test_a_pool_at_zero_is_hope_only_for_what_it_could_hold(job, reason, words, others):
    world = cluster(*others, pools=(pool(),))
    blocked = schedule([job], world, ledger())[job.uid]
    assert (blocked.reason, words in blocked.message) == (reason, True), blocked
    assert (impossibility(job, world) is None) == (reason is Wait.NO_ROOM)


def test_small_pods_share_the_nodes_that_are_asked_for_unless_they_keep_apart():
    together = waiting(gpus=2, distributed=gang(4))
    rule = apart()["podAntiAffinity"].popitem()[1][0]["podAffinityTerm"]
    required = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}
    spread = waiting(gpus=2, distributed=gang(4), affinity=required)
    assert [record_of(job).nodes for job in (together, spread)] == [1, 4]
    [(_, template), _] = manifests.asking(spread, record_of(spread), pool().spec, SETTINGS)
    assert "podAntiAffinity" in template["template"]["spec"]["affinity"]


def test_jobs_ask_in_turn_and_none_passes_one_for_which_the_pool_is_too_full():
    jobs = [nodes("a", 2), nodes("b", 3, created=1), nodes("c", created=2)]
    found = orders(jobs)
    assert askers(found) == {"a": 2}
    assert found.next_up == {"h100": Claim("uid-b", 3, None)}


def test_a_job_that_the_pool_will_never_drain_for_holds_nobody_up():
    serving = [Member("n", is_busy=True, stays_busy=True)]
    assert askers(orders([nodes("a", 4), nodes("b", created=1)], members=serving)) == {"b": 1}


def test_a_job_asks_only_once_it_has_waited():
    found = orders([nodes("a", created=95)])
    assert (found.records, found.again_at) == ({}, at(105))


def test_after_a_failure_the_next_pool_is_asked_when_the_pause_is_over():
    job, pools = nodes("a"), (pool(), pool("other"))
    failed = asks.given_up(record_of(job, state=Supply.FAILED, failures=1), job, at(0), PACE.retry)
    assert orders([job], [(job, failed)], pools=pools).again_at == at(120)
    again = orders([job], [(job, failed)], pools=pools, second=120).records[job.uid]
    assert (again.pool, again.failures, again.state) == ("other", 2, Supply.REQUESTED)


@pytest.mark.parametrize(
    ("fields", "second", "gives_up"),
    [
        ({"state": Supply.WAITING}, 10**6, False),
        ({"state": Supply.PROVISIONED, "since": at(50)}, 949, False),
        ({"state": Supply.PROVISIONED, "since": at(50)}, 950, True),
        ({"state": Supply.EXPIRED, "since": at(50)}, 100, True),
    ],
)
def test_nodes_that_came_and_do_not_fit_are_given_up(fields, second, gives_up):
    job = nodes("a")
    found = orders([job], [(job, record_of(job, **fields))], second=second).records
    assert [it.retry_at for it in found.values()] == [at(second + 60)] * gives_up


@pytest.mark.parametrize("seed", range(25))
def test_no_more_is_asked_than_the_pool_and_the_cap_could_hold(seed):
    dice = random.Random(seed)
    most, cap, busy = dice.randint(2, 8), 8 * dice.randint(2, 8), dice.randint(0, 1)
    jobs = [nodes(f"j{n}", dice.randint(1, 2), created=n) for n in range(12)]
    old = jobs.pop(dice.randrange(12))
    found = orders(
        [old, *jobs],
        [(old, record := record_of(old))],
        [Member("n", is_busy=True)] * busy,
        (pool(most=most + busy),),
        teams=teams(maxGPUs=cap),
    )
    total = record.nodes + sum(askers(found).values())
    assert min(most, cap // 8) - 2 < total <= min(most, cap // 8)


NEW, OLD = at(20), at(-20)
WAITS, CAME = Claim("waits", 2, at(10)), Claim("came", 1, at(15), is_provided=True)
SHARES = {
    "a new node is kept, and open to nobody": (
        [Member("n", NEW), Member("old", OLD)],
        [WAITS],
        Kept(frozenset("n"), {}),
    ),
    "one that has served a job is not": ([Member("n", NEW, was_used=True)], [WAITS], Kept()),
    "a fulfilled request chooses before an older one": (
        [Member("m", NEW), Member("n", NEW)],
        [WAITS, CAME],
        Kept(frozenset("mn"), {"came": frozenset("m")}),
    ),
    "it may have been counted an idle node": (
        [Member("n", OLD)],
        [CAME],
        Kept(frozenset("n"), {"came": frozenset("n")}),
    ),
    "nodes that the cloud names are its only ones": (
        [Member("m", NEW), Member("n", NEW, request="r")],
        [CAME._replace(named=frozenset("n"))],
        Kept(frozenset("n"), {"came": frozenset("n")}),
    ),
    "a revoked node is nobody's": (
        [Member("n", NEW, is_leaving=True)],
        [CAME],
        Kept(frozenset("n"), {"came": frozenset()}),
    ),
    "a full pool drains for the next gang": (
        [Member(name, OLD, is_busy=name != "o") for name in "mno"],
        [Claim("next", 3, None)],
        Kept(frozenset("om"), {"next": frozenset("mno")}),
    ),
}


@pytest.mark.parametrize(("members", "claims", "expected"), SHARES.values(), ids=SHARES)
def test_whose_nodes_are_whose(members, claims, expected):
    assert keeping.kept(members, claims, keeping.share_out(4, members, claims)) == expected


def test_kept_nodes_go_to_their_job_before_any_turn_or_reservation():
    world = cluster(node("m"), node("n"))
    owner, rival = nodes("owner", created=5), nodes("rival", 2, priority=100)
    kept = Kept(frozenset("m"), {})
    made = planner(world, owner, rival, nodes("small"))
    assert set(made.decide(moment(world)._replace(kept=kept)).starts) == {"uid-small"}
    kept = replace(kept, open_to={owner.uid: frozenset("m")})
    starts = made.decide(moment(world)._replace(kept=kept)).starts
    assert starts == {owner.uid: Start(("m",), "A100-80G", is_provided=True)}


def test_a_running_job_minds_only_a_revocation_and_then_asks_again_at_once():
    job = placed(nodes("a"), ["n"], since=50)
    record = record_of(job, state=Supply.PROVISIONED)

    def after(record, state, job):
        word = record.model_copy(update={"state": state})
        return asks.followed(record, word, job, at(60), PACE.retry)

    assert after(record, Supply.EXPIRED, job) == record
    revoked = after(record, Supply.REVOKED, job)
    assert (revoked.state, revoked.retry_at) == (Supply.REVOKED, None)
    released = placed(job, ["n"], since=50, released_at=at(55))
    assert after(revoked, Supply.REVOKED, released).retry_at == at(60)


def ended(outcome):
    return placed(nodes("a"), ["n"], since=50, released_at=at(55), outcome=outcome).attempts


@pytest.mark.parametrize(
    ("status", "decision", "known", "stays"),
    [
        ({}, "admitted", True, True),
        ({"attempts": ended("Failed")}, "admitted", True, True),
        ({"attempts": ended("Preempted")}, "admitted", True, False),
        ({}, "held", True, False),
        ({}, "admitted", False, False),
    ],
    ids=["waits", "is retried", "was preempted", "has no money", "its pool is gone"],
)
def test_how_long_a_record_stays(status, decision, known, stays):
    job = stored_job(gpus=8)
    record = record_of(JobSummary.of(job))
    job.status = JobStatus(provisioning=record, **status)
    ticket = QuotaSlice.model_construct(decision=Admission(decision))
    facts, pools = (
        Facts(at(60), decisions=Decisions(ticket)),
        {"h100": pool().spec} if known else {},
    )
    plan = asks.amended(Plan(job.status), job, facts, record, pools)
    assert plan.status.provisioning == (record if stays else None)


@pytest.mark.parametrize(
    ("more", "timeout", "expected"),
    [
        ({}, "3200s", "4400"),
        ({}, None, "604800"),
        ({"parameters": {"maxRunDurationSeconds": "4000"}}, "3200s", "4000"),
        ({"provisioningClassName": "other"}, "3200s", None),
    ],
)
def test_nodes_are_asked_for_as_long_as_the_job_may_run(more, timeout, expected):
    job, of = nodes("a", timeout=timeout), pool(**more)
    *_, (_, request) = manifests.asking(job, record_of(job, of), of.spec, SETTINGS)
    assert request["spec"]["parameters"].get("maxRunDurationSeconds") == expected


def test_like_roles_are_one_set_and_a_template_holds_no_secret():
    job = nodes("a", env=[{"name": "KEY", "value": "hush"}])
    [master] = job.demand.pod_sets
    sets = [master, master.model_copy(update={"name": "worker", "count": 2})]
    job = job.asking(job.demand.model_copy(update={"pod_sets": sets}))
    (_, template), (_, request) = manifests.asking(job, record_of(job), pool().spec, SETTINGS)
    assert [pod_set["count"] for pod_set in request["spec"]["podSets"]] == [3]
    pod = template["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    assert (pod["nodeSelector"], QUEUED_TAINT in pod["tolerations"]) == ({"pool": "h100"}, True)
    assert "hush" not in str(template)


def test_any_job_on_a_pool_tolerates_it_and_only_its_asker_consumes():
    there = node("n", labels={"pool": "h100"}, taints=[("queued", "true", "NoSchedule")])
    assert as_jobs_see(there, [pool().spec]).taints == ()
    template = {"metadata": {"annotations": {}}, "spec": {}}
    manifests.equip(template, stored_job(), [there], [pool().spec])
    assert template["spec"]["tolerations"] == [QUEUED_TAINT]
    assert CONSUME_ANNOTATION not in template["metadata"]["annotations"]


def test_the_doctor_sees_a_node_that_is_not_as_described():
    labels, taint = {"pool": "h100", "gryvia.io/gpu": "H100"}, ("queued", "true", "NoSchedule")
    assert not list(misdescribed(pool().spec, [node("n", labels=labels, taints=[taint])]))
    odd = node("n", cpu=60, labels=labels, taints=[("spot", "", "NoSchedule")])
    [finding] = misdescribed(pool().spec, [odd])
    assert finding.message.endswith("it has less cpu, the taint spot.")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[{", "GRYVIA_POOLS: "),
        ([spec(maxNodes=0)], "GRYVIA_POOLS.0.maxNodes: "),
        ([spec(maxnodes=1)], "GRYVIA_POOLS.0.maxnodes: Extra"),
        ([spec(placeholders=True)], "0.placeholders: set either this or provisioningClassName"),
        ([spec(parameters={"maxRunDurationSeconds": "1h"})], "in seconds"),
        ([spec(node={"allocatable": {"nvidia.com/gpu": 8}})], "no label tells the GPUs' type"),
        ([spec(), spec()], "two pools are named h100"),
        ([spec(), spec("b", nodeSelector={"gryvia.io/gpu": "H100"})], "in both h100 and b"),
    ],
)
def test_a_wrong_pool_is_refused_with_its_cause(text, complaint):
    text = text if isinstance(text, str) else json.dumps(text)
    with pytest.raises(SettingsError) as refusal:
        OperatorSettings.from_environment({"GRYVIA_NATS_URL": "nats://b", "GRYVIA_POOLS": text})
    assert complaint in str(refusal.value)
