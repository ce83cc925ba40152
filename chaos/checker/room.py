"""Invariant 1: no attempt starts that overcommits a node or passes the cap then in force.

It cannot see shares of GPUs, CPU or memory, or caps for one GPU type, since the run has none. A cap
counts as lowered only once its watch has had time to tell of it.
"""

from chaos.checker.evidence import WATCH_LAG, Evidence
from chaos.checker.lives import Attempt
from chaos.checker.verdicts import Verdict


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(1, "No node is overcommitted, and no cap is passed")
    for attempt in evidence.attempts:
        _check_placement(evidence, attempt, verdict)
    for node, capacity in evidence.capacity.items():
        pods = [pod for pod in evidence.pods.values() if pod.node == node]
        for pod in pods:
            used = sum(it.gpus for it in pods if it.start <= pod.start < it.end)
            problem = f"{node} ran pods with {used} GPUs at once, and has {capacity}"
            verdict.require("pod starts", used <= capacity, problem)
    return verdict


def _check_placement(evidence: Evidence, attempt: Attempt, verdict: Verdict) -> None:
    revision, now = attempt.placed.revision, attempt.placed.at
    holders = [it for it in evidence.attempts if it.holds_room_at(revision) or it is attempt]
    released = (it for it in evidence.attempts if it.released and it.released.revision < revision)
    lingering = [pod for it in released for pod in it.pods if pod.start < now < pod.end]
    for node in sorted(set(attempt.nodes)):
        used = sum(it.gpus_on(node) for it in holders)
        used += sum(pod.gpus for pod in lingering if pod.node == node)
        capacity = evidence.capacity.get(node, 0)
        problem = f"{attempt} took {node} to {used} of its {capacity} GPUs at revision {revision}"
        verdict.require("placements on a node", used <= capacity, problem)
        verdict.examined["of them filling it"] += used == capacity

    if attempt.gpus:
        team = evidence.team_of(attempt.job)
        used = sum(it.gpus for it in holders if evidence.team_of(it.job) == team)
        cap = max(evidence.caps(team, now - WATCH_LAG, now))
        problem = f"{attempt} took team {team} to {used} GPUs, past its cap of {cap}"
        verdict.require("starts under a cap", used <= cap, problem)
        verdict.examined["of them reaching it"] += used == cap
