"""Invariant 8: no fault of a service or of NATS touches a pod, and work goes on without NATS.

Every attempt that did not run to its end needs a cause that is no such fault. That the cluster
converges afterwards is invariants 4, 6 and 7. It cannot see an upgrade, since the run has none.
"""

from chaos.checker.evidence import WATCH_LAG, Evidence
from chaos.checker.lives import Attempt, Job, Version, seconds
from chaos.checker.records import Json
from chaos.checker.submits import has_timed_out
from chaos.checker.verdicts import Verdict

_REQUESTS = {"Cancelled": "cancel", "Deleted": "delete", "Suspended": "suspend"}


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(8, "Faults touch no running pod, and the cluster copes without NATS")
    faults = [it["since"] for it in evidence.actions["fault"] if it["target"] != "node"]
    for attempt in evidence.attempts:
        stopped = [pod for pod in attempt.pods if pod.cause == "stopped"]
        outcome = attempt.raw.get("outcome")
        if stopped or outcome not in (None, "Succeeded"):
            problem = f"{attempt} ended as {outcome} without cause: {attempt.raw.get('message')}"
            verdict.require(f"attempts {outcome}", _has_cause(evidence, attempt), problem)
        for pod in attempt.pods:
            verdict.examined["pods running at a fault"] += any(
                pod.start < it < pod.end for it in faults
            )
    for outage in evidence.actions["outage"]:
        _check_outage(evidence, outage, verdict)
    return verdict


def _has_cause(evidence: Evidence, attempt: Attempt) -> bool:
    job, outcome = attempt.job, attempt.raw.get("outcome")
    if not attempt.stopping:
        return False
    # A node's silence counts from its last heartbeat, and its return is told over a watch.
    since, until = attempt.scheduled - WATCH_LAG, attempt.stopping.at
    was_away = any(evidence.was_away(node, since, until) for node in attempt.nodes)
    match outcome:
        case "Cancelled" | "Deleted" | "Suspended":
            return evidence.was_asked(job, _REQUESTS[outcome])
        case "Preempted":
            return True  # invariant 5 asks for whom
        case "Held":
            return evidence.was_out_of_money(job, "hold", until)
        case "TimedOut":
            return has_timed_out(attempt)
        case "Failed":
            return any(pod.cause == "crashed" for pod in attempt.pods)
        case "Lost" | "Disrupted":
            return was_away
        case "Withdrawn":
            stopped = seconds(attempt.raw["stoppingAt"])
            return was_away or not _was_whole(evidence, attempt, by=stopped - WATCH_LAG)
    return False


def _was_whole(evidence: Evidence, attempt: Attempt, by: float) -> bool:
    """Whether every rank had started, and no pod that retries one was still waiting to."""
    owner = attempt.job.last.raw["metadata"]["uid"], attempt.raw["number"]
    writes = (it for it in evidence.writes["Pod"] if it.at <= by and it.owner == owner)
    latest = {version.raw["metadata"]["uid"]: version for version in writes}
    if any(it.phase == "Pending" and not it.is_removal for it in latest.values()):
        return False
    return len({pod.rank for pod in attempt.pods if pod.uid in latest}) == attempt.job.ranks


def _check_outage(evidence: Evidence, outage: Json, verdict: Verdict) -> None:
    since, until = outage["since"], outage["at"]
    by_name = {job.name: job for job in evidence.jobs.values()}
    cancelled, retried, new = (by_name[outage[role]] for role in ("cancelled", "retried", "new"))

    def meanwhile(job: Job) -> list[Version]:
        return [version for version in job.versions if since <= version.at <= until]

    has_ended = any(version.phase == "Cancelled" for version in meanwhile(cancelled))
    verdict.require(
        "cancels without NATS", has_ended, f"{cancelled} was not cancelled without NATS"
    )
    is_retried = any(since <= it.placed.at <= until for it in retried.attempts.values())
    verdict.require("retries without NATS", is_retried, f"{retried} was not retried without NATS")
    says_so = any("NATS" in version.status.get("message", "") for version in meanwhile(new))
    verdict.require("statuses without NATS", says_so, f"{new} did not say that NATS was down")
    for job in evidence.jobs.values():
        if since < seconds(job.last.raw["metadata"]["creationTimestamp"]) <= until or job is new:
            tickets = [it for it in meanwhile(job) if "quota" in it.status]
            verdict.require("submits without NATS", not tickets, f"{job} got a ticket without NATS")
