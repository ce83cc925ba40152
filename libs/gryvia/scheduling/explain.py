"""Says why a job cannot be placed, in its owner's terms.

This runs for every shape that is blocked, in every pass. So it works on arrays, and what holds
however empty the cluster is gets worked out once for a shape.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fit import Suitability
from gryvia.scheduling.grid import Mask
from gryvia.scheduling.growth import growths, hope_in_pools
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.limits import never_allowed, waiting_for_cap
from gryvia.scheduling.placement import place, within_cap
from gryvia.scheduling.vacancy import WITH_ROOM, Vacancy
from gryvia.schema import gpu_types
from gryvia.schema.gpus import Share, slices_in
from gryvia.schema.job_status import Wait
from gryvia.schema.pod_sets import Demand, SetDemand
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team
from gryvia.schema.words import count

HOPELESS = (Wait.NO_MATCHING_NODE, Wait.VOLUME_MISSING)
"""The waits that no amount of free room would end."""

MOST_FINDINGS = 8

_misfits: WeakKeyDictionary[Suitability, dict[Team, str | None]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Blocked:
    reason: Wait
    message: str


def explain(
    job: JobSummary,
    cluster: Cluster,
    usage: Usage,
    now: datetime | None = None,
    avoid: frozenset[str] = frozenset(),
    *,
    first: bool = True,
) -> Blocked:
    """Why `place` found nothing. The nodes to `avoid` are said to be reserved.

    Only the `first` job of its shape is told what is free, since a figure that changes costs a
    write for each job that shows it.
    """
    if lasting := impossibility(job, cluster, now):
        return lasting
    least = _as_one_set(job.asking(job.least))
    if not within_cap(least, cluster, usage):
        return _at_cap(least, cluster, usage)
    lack = _lack_of_room(least, cluster, usage, now, avoid, first)
    return Blocked(Wait.NO_ROOM, " ".join(filter(None, [lack, hope_in_pools(job, cluster)])))


def _lack_of_room(
    job: JobSummary,
    cluster: Cluster,
    usage: Usage,
    now: datetime | None,
    avoid: frozenset[str],
    first: bool,
) -> str:
    vacancy = Vacancy(job, cluster, usage)
    usable = vacancy.uncapped(cluster.usable(job, now, avoid))
    pod_set, free = vacancy.shortage(usable)
    if free >= pod_set.count:
        return _not_together(job, cluster, usage, now, avoid)
    waiting = f"Waiting for {_needs(job.demand, pod_set, 'free ')}"
    if not first:
        return f"{waiting}, behind earlier jobs of the same size."
    state = {0: "none is", 1: "1 is"}.get(free, f"{free} are")
    sentences = [f"{waiting}; {state} free.", _out_of_reach(job, cluster, vacancy, now, avoid)]
    if job.priority and not job.may_preempt:
        sentences.append("It keeps crashing, so it preempts nobody.")
    return " ".join(filter(None, sentences))


def impossibility(job: JobSummary, cluster: Cluster, now: datetime | None = None) -> Blocked | None:
    """What would keep the job from starting even if nothing else ran."""
    if missing := cluster.missing_storage(job):
        return Blocked(Wait.VOLUME_MISSING, f"Waiting for {missing}, which does not exist.")
    if stranded := cluster.stranded_claim(job):
        return Blocked(Wait.VOLUME_MISSING, _still_attached(*stranded))
    if growths(job, cluster):
        return None
    job, empty = _as_one_set(_without_pod_affinity(job.asking(job.least))), Usage()
    misfits = _misfits.setdefault(cluster.suitability(job), {})
    if (team := cluster.teams.of(job.namespace)) not in misfits:
        fits = place(job, cluster, empty) or not within_cap(job, cluster, empty)
        misfits[team] = None if fits else _no_matching_node(job, cluster) + _nor_pools(job, cluster)
    if misfit := misfits[team]:
        return Blocked(Wait.NO_MATCHING_NODE, misfit)
    if not within_cap(job, cluster, empty):
        return _at_cap(job, cluster, empty)
    if now and cluster.grid.maintenance is not None and not place(job, cluster, empty, now):
        return Blocked(Wait.NO_MATCHING_NODE, _until_maintenance(job, cluster, now))
    return None


def _at_cap(job: JobSummary, cluster: Cluster, usage: Usage) -> Blocked:
    demand, team = job.demand, cluster.teams.of(job.namespace)
    # Only the types that nodes have: a cap on one of them binds even a job that names none.
    if offered := [each for each in cluster.suitability(job).gpu_types if each]:
        demand = demand.model_copy(update={"gpu_types": offered})
    held = usage.holding(team, cluster.teams)
    message = never_allowed(job.demand, team) or never_allowed(demand, team)
    return Blocked(Wait.TEAM_AT_CAP, message or waiting_for_cap(demand, team, held))


def _not_together(
    job: JobSummary, cluster: Cluster, usage: Usage, now: datetime | None, avoid: frozenset[str]
) -> str:
    """Each set would fit by itself."""
    indifferent = _without_pod_affinity(job)
    if indifferent is not job and place(indifferent, cluster, usage, now, avoid):
        return "Waiting for nodes that its affinity to other pods allows."
    return f"Waiting for room for all {len(job.demand.ranks)} of its pods at once."


def _out_of_reach(
    job: JobSummary, cluster: Cluster, vacancy: Vacancy, now: datetime | None, avoid: frozenset[str]
) -> str | None:
    """Why the job does not take room that its owner can see is free."""

    def would_do(usable: Mask | None) -> bool:
        pod_set, free = vacancy.shortage(usable)
        return free >= pod_set.count

    in_time = cluster.usable(job, now, frozenset())
    if avoid and would_do(vacancy.uncapped(in_time)):
        return "Other free nodes are reserved for a job that is ahead."
    if in_time is not None and would_do(vacancy.uncapped(None)):
        return "Other free nodes are due for maintenance before it must end."
    if vacancy.capped_types and would_do(None):
        capped = " and ".join(map(str, vacancy.capped_types))
        return f"Its team may have no more {capped} (perType)."
    return None


def _still_attached(claim: str, node: str) -> str:
    return (
        f'Waiting for PersistentVolumeClaim "{claim}", which is ReadWriteOnce and attached to the'
        f" lost node {node}. Once that machine is known to be off, an administrator frees it with:"
        f" kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    )


def _until_maintenance(job: JobSummary, cluster: Cluster, now: datetime) -> str:
    eligible = cluster.eligible(job)
    times = (node.maintenance_at for node in cluster.nodes if node.name in eligible)
    if not (next_due := min((time for time in times if time and time > now), default=None)):
        return "Waiting for the nodes that it needs to come back from maintenance."
    lack = "a shorter timeout" if job.demand.time_limit_seconds else "a timeout"
    return (
        f"The nodes that it needs are due for maintenance from {next_due.astimezone(UTC):%F %H:%M}"
        f" UTC, and take only jobs that end before. It waits until that is over, or has {lack}."
    )


def _as_one_set(job: JobSummary) -> JobSummary:
    """Roles that need the same, as a Master and its Workers mostly do, are told of together."""
    sets = job.demand.pod_sets
    if len(sets) == 1 or job.demand.minds_neighbours:
        return job
    if len({each.model_dump_json(exclude={"name", "count", "labels"}) for each in sets}) > 1:
        return job
    whole = sets[0].model_copy(update={"count": len(job.demand.ranks)})
    return job.asking(job.demand.model_copy(update={"pod_sets": [whole]}))


def _without_pod_affinity(job: JobSummary) -> JobSummary:
    if not job.demand.minds_neighbours:
        return job
    indifferent = {"pod_affinity": None, "pod_anti_affinity": None}
    pod_sets = [pod_set.model_copy(update=indifferent) for pod_set in job.demand.pod_sets]
    return job.asking(job.demand.model_copy(update={"pod_sets": pod_sets}))


def _no_matching_node(job: JobSummary, cluster: Cluster) -> str:
    demand = job.demand
    offered = sorted({*filter(None, cluster.grid.gpu_types), *cluster.pool_types})
    if (cluster.nodes or offered) and demand.gpu_types and not any(map(demand.accepts, offered)):
        return _no_such_type(demand.gpu_types, offered)
    if not cluster.nodes:
        return "The cluster has no nodes."

    vacancy = Vacancy(job, cluster, Usage())
    pod_set, room = vacancy.shortage()
    findings = vacancy.census()
    findings["suitable"] = findings.pop(WITH_ROOM, 0)
    commonest = sorted((+findings).most_common(MOST_FINDINGS))
    tally = ", ".join(f"{number} {finding}" for finding, number in commonest)
    needs = _needs(demand, pod_set)
    if room >= pod_set.count:
        needs = f"room for all {len(demand.ranks)} of its pods at once"
    return (
        f"Even when empty, the cluster cannot give {needs}."
        f" It has {count(len(cluster.nodes), 'node')}: {tally}.{_hint(job, pod_set, room, cluster)}"
    )


def _nor_pools(job: JobSummary, cluster: Cluster) -> str:
    """What the first pool of the right type has against the job."""
    pools = (it for it in cluster.pools if job.demand.gpus and it.sample.gpus)
    if not (pool := next((it for it in pools if job.demand.accepts(it.sample.gpu_type)), None)):
        return " No pool has such nodes either." if cluster.pools else ""
    findings = Vacancy(job, cluster.only(pool), Usage()).census()
    finding, nodes = findings.most_common(1)[0]
    return f" The pool {pool.name} cannot hold it: at most {count(nodes, 'node')} {finding}."


def _no_such_type(wanted: list[str], offered: list[str]) -> str:
    names = " or ".join(f'"{name}"' for name in wanted)
    lack = f"spec.gpuType{'s' if wanted[1:] else ''}: no node has {names}."
    meant = next(filter(None, (gpu_types.likely_meant(name, offered) for name in wanted)), None)
    have = f"Nodes have: {', '.join(offered) or 'none'}."
    return f'{lack} Did you mean "{meant}"?' if meant else f"{lack} {have}"


def _hint(job: JobSummary, pod_set: SetDemand, room: int, cluster: Cluster) -> str:
    topology = job.demand.topology
    if topology and topology.required and 0 < room < pod_set.count:
        return f" No {topology.required} holds more than {count(room, 'such pod')}."
    largest = max(node.cards for node in cluster.nodes)
    if 0 < largest < pod_set.cards:
        return f" The largest has {largest} GPUs; spread the job with distributed.nodes."
    if 0 < room < pod_set.count and len(cluster.suitability(job).gpu_types) > 1:
        return " All of a job's GPUs are of one type."
    return ""


def _needs(demand: Demand, pod_set: SetDemand, adjective: str = "") -> str:
    """Such as `2 nodes with 8 free H100 GPUs and 64 CPUs`."""
    kind = f"{' or '.join(demand.gpu_types)} " if demand.gpu_types else ""
    parts = [
        count(number, f"{adjective}{kind}{profile} MIG slice")
        for profile, number in slices_in(pod_set.requests).items()
    ]
    if pod_set.share:
        shares = count(pod_set.cards, f"{adjective}{kind}GPU share")
        parts.append(f"{shares} ({_part(pod_set.share)})")
    elif pod_set.cards:
        parts.append(count(pod_set.cards, f"{adjective}{kind}GPU"))
    if cpu := pod_set.requests.get("cpu"):
        parts.append(count(cpu / 1000, "CPU"))
    if memory := pod_set.requests.get("memory"):
        parts.append(f"{round(memory / 2**30, 2):g}Gi of memory")
    *others, last = parts or ["room for a pod"]
    listed = f"{', '.join(others)} and {last}" if others else last
    within = demand.topology.required if demand.topology and pod_set.count > 1 else None
    return f"{count(pod_set.count, 'node')} with {listed}{f' in one {within}' if within else ''}"


def _part(share: Share) -> str:
    cores = [f"{share.cores}%"] if share.cores else []
    memory = [f"{share.memory} MiB"] if share.memory else []
    return ", ".join(cores + memory) or f"{share.memory_percent}% of its memory"
