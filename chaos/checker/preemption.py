"""Invariant 5: victims make their preemptor fit, none could be spared, and the jobs settle.

It judges a plan on the nodes that the plan names, and so cannot see that other nodes would have
cost fewer victims. The ai-operator decided at some moment between the nomination and the stored
hold, so a victim counts as needless only if it was so throughout.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from chaos.checker.evidence import WATCH_LAG, Evidence
from chaos.checker.lives import FINAL, Attempt, Job, Version
from chaos.checker.verdicts import Verdict


@dataclass(frozen=True)
class Plan:
    job: Job
    nominated: Version
    held: Version
    until: int
    """The last revision at which its room was held."""
    victims: list[Attempt]

    @property
    def nodes(self) -> list[str]:
        return list(self.held.status["hold"]["nodes"])


Claim = tuple[Job, list[str]]
"""A job, and the node of each of its pods."""


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(5, "Preemption makes room, stops nobody needlessly, and comes to an end")
    plans = [plan for job in evidence.jobs.values() for plan in _plans(evidence, job)]
    for plan in plans:
        _check_plan(evidence, plan, plans, verdict)
        is_over = plan.job.last.phase in FINAL or plan.job.last.is_removal
        verdict.require("preemptors", is_over, f"{plan.job} preempted others, and never ended")
    for attempt in evidence.attempts:
        if attempt.stopping and attempt.raw["outcome"] == "Preempted":
            before = (it for it in plans if it.held.revision < attempt.stopping.revision)
            is_named = any(attempt in plan.victims for plan in before)
            verdict.require("preempted attempts", is_named, f"{attempt} was preempted for nobody")
    return verdict


def _plans(evidence: Evidence, job: Job) -> Iterator[Plan]:
    def hold(version: Version) -> object:
        return version.status.get("hold")

    for index, held in enumerate(job.versions):
        if not hold(held) or (index and hold(held) == hold(job.versions[index - 1])):
            continue
        number = held.status.get("answeredNomination")
        nominated = next((it for it in job.versions if _nomination(it) == number), held)
        end = next((it for it in job.versions[index:] if hold(it) != hold(held)), job.last)
        named = (
            evidence.attempt(it["uid"], it["attempt"]) for it in held.status["hold"]["victims"]
        )
        yield Plan(job, nominated, held, end.revision, list(filter(None, named)))


def _nomination(version: Version) -> int:
    history = version.status.get("preemption", {}).get("history")
    return int(history[-1]["number"]) if history else 0


def _check_plan(evidence: Evidence, plan: Plan, plans: list[Plan], verdict: Verdict) -> None:
    team, since, until = evidence.team_of(plan.job), plan.nominated, plan.held
    caps = evidence.caps(team, since.at - WATCH_LAG, until.at)
    others = [it for it in evidence.attempts if it not in plan.victims]

    doomed = {victim for it in plans if it.held.at <= until.at + WATCH_LAG for victim in it.victims}
    staying = [it for it in others if it.goes_on_at(until.revision) and it not in doomed]
    fits = _fits(evidence, plan, [(it.job, it.nodes) for it in staying], max(caps))
    verdict.require("plans", fits, f"{plan.job} would not fit with its victims stopped")

    crowd = _fullest(plan, others, plans)
    for victim in plan.victims:
        is_needed = not _fits(evidence, plan, [*crowd, (victim.job, victim.nodes)], min(caps))
        verdict.require("victims", is_needed, f"{victim} could have been spared by {plan.job}")


def _fullest(plan: Plan, attempts: list[Attempt], plans: list[Plan]) -> list[Claim]:
    """All that the ai-operator may have counted as taken. It stores a start after it counts it."""
    since, until = plan.nominated, plan.held
    # A job may start elsewhere than on the nodes held for it, and either may have been counted.
    claims: dict[Job, Counter[str]] = defaultdict(Counter)
    for other in plans:
        if other.held.at <= until.at + 1 and since.revision <= other.until:
            claims[other.job] |= Counter(other.nodes)
    for attempt in attempts:
        is_new = attempt.placed.revision > since.revision and attempt.scheduled <= until.at + 1
        if is_new or attempt.goes_on_at(since.revision):
            claims[attempt.job] |= Counter(attempt.nodes)
    claims.pop(plan.job, None)
    lost = [it for it in attempts if "lostNodes" in it.raw and it.placed.at < until.at]
    lingering = [(it.job, [pod.node]) for it in lost for pod in it.pods if pod.end > since.at]
    return [(job, list(nodes.elements())) for job, nodes in claims.items()] + lingering


def _fits(evidence: Evidence, plan: Plan, others: list[Claim], cap: float) -> bool:
    claims, team = [*others, (plan.job, plan.nodes)], evidence.team_of(plan.job)
    own = sum(len(on) * job.gpus_per_pod for job, on in claims if evidence.team_of(job) == team)
    return (
        len(plan.nodes) == plan.job.ranks
        and own <= cap
        and all(
            sum(on.count(node) * job.gpus_per_pod for job, on in claims) <= evidence.capacity[node]
            for node in plan.nodes
        )
    )
