"""Invariant 2: a gang is placed whole, a partial start is withdrawn, and waiting jobs get nothing.

It cannot see elastic gangs, roles or volumes, since the run has none. The time for a partial start
begins anew after each outage of the ai-operator, as it does there.
"""

from chaos.checker.evidence import WATCH_LAG, Evidence, Period
from chaos.checker.lives import Attempt, Version
from chaos.checker.verdicts import Verdict

_MAY_NOT_RUN = ("Queued", "Rejected")


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(2, "Gangs start whole, and nothing is made for a job that may not run")
    for attempt in evidence.attempts:
        _check_plan(attempt, verdict)
        if attempt.job.ranks > 1 and attempt.pods:
            _check_start(evidence, attempt, verdict)
    for kind in ("Job", "Service", "Pod"):
        created = {it.raw["metadata"]["uid"]: it for it in reversed(evidence.writes[kind])}
        for version in created.values():
            if version.owner[0]:
                _check_creation(evidence, version, verdict)
    return verdict


def _check_plan(attempt: Attempt, verdict: Verdict) -> None:
    nodes, ranks = attempt.nodes, attempt.job.ranks
    problem = f"{attempt} has nodes for {len(nodes)} of its {ranks} pods"
    verdict.require("attempts", len(nodes) == ranks, problem)
    ticket = attempt.placed.status.get("quota", {}).get("decision")
    # A preemptor starts in the room that was held for it, whether or not its ticket has caught up.
    before = attempt.job.at(attempt.placed.revision - 1)
    may_run = ticket == "admitted" or (ticket == "queued" and before and "hold" in before.status)
    verdict.require("tickets", may_run, f"{attempt} was placed with the ticket {ticket}")
    for pod in attempt.pods:
        problem = f"rank {pod.rank} of {attempt} ran on {pod.node}, against the plan {nodes}"
        verdict.require("pods", nodes[pod.rank : pod.rank + 1] == [pod.node], problem)


def _check_start(evidence: Evidence, attempt: Attempt, verdict: Verdict) -> None:
    starts = {pod.rank: pod.start for pod in reversed(attempt.pods)}
    ends = [attempt.stopping.at if attempt.stopping else evidence.ended]
    is_whole = len(starts) == attempt.job.ranks
    partial = min(starts.values()), min([*ends, max(starts.values())] if is_whole else ends)
    lasted = _longest_calm(partial, evidence.operator_outages)
    limit = evidence.settings["start_seconds"] + WATCH_LAG
    problem = f"{attempt} stayed partly started for {lasted:.0f} s, and the limit is {limit:.0f} s"
    verdict.require("gang starts", lasted <= limit, problem)
    verdict.examined["of them never whole"] += not is_whole


def _longest_calm(period: Period, faults: list[Period]) -> float:
    (since, until), longest = period, 0.0
    for start, end in sorted(faults):
        longest = max(longest, min(start, until) - since)
        since = max(since, end)
    return max(longest, until - since)


def _check_creation(evidence: Evidence, made: Version, verdict: Verdict) -> None:
    (uid, number), kind = made.owner, made.raw["kind"]
    job = evidence.jobs.get(uid or "")
    attempts = job.attempts.values() if job else ()
    meant = [it for it in attempts if number in (0, it.raw["number"])]
    if kind == "Pod":  # Kubernetes makes those, and may be late
        is_due = any(it.placed.revision < made.revision for it in meant)
    else:
        then = job.at(made.revision) if job else None
        is_due = any(it.holds_room_at(made.revision) for it in meant)
        is_due = is_due and then is not None and then.phase not in _MAY_NOT_RUN
    problem = f"the {kind} {made.raw['metadata']['name']} was made for a job that had no room"
    verdict.require("objects made", is_due, problem)
