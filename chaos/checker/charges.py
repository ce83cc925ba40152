"""Invariant 6: each GPU-second is charged exactly once.

Kubernetes gives a pod's times in whole seconds, so it cannot see an error of under a second a pod.
A record that says `estimated` needs a cause, and is held to wider bounds: at least what was run
until the node's last heartbeat, or until the stop if the ai-operator was away, and at most what the
attempt held. Prices do not change in the run.
"""

from collections import defaultdict

from chaos.checker.evidence import Evidence, overlaps
from chaos.checker.lives import Attempt, PodRun, seconds
from chaos.checker.records import Json
from chaos.checker.verdicts import Verdict

_ROUNDING = 1e-5
"""Amounts are whole millionths, and are rounded in a few places."""


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(6, "Each GPU-second is charged once")
    prices = {
        it["spec"]["gpuType"]: it["spec"]["hourlyRate"] for it in evidence.left("GryviaGpuSku")
    }
    records: dict[Attempt | None, list[Json]] = defaultdict(list)
    for record in evidence.left("GryviaUsageRecord"):
        name, usage = record["metadata"]["name"], record["spec"]
        attempt = evidence.attempt(usage.get("jobUID"), usage.get("attempt"))
        records[attempt].append(usage | {"name": name})
        due = usage["gpuHours"] * prices.get(usage.get("gpuType"), 0)
        problem = f"the record {name} costs {usage.get('cost')}, and its hours make {due:.6f}"
        verdict.require("records", abs(usage.get("cost", 0) - due) < _ROUNDING, problem)
    verdict.violations += [f"the record {it['name']} is of no attempt" for it in records[None]]

    for attempt in evidence.attempts:
        names = [usage["name"] for usage in records[attempt] if usage["final"]]
        is_once = len(names) == len(records[attempt]) == 1
        verdict.require("attempts", is_once, f"{attempt} has the final records {names}")
        if is_once:
            _check_amount(evidence, attempt, records[attempt][0], verdict)
    for job in evidence.jobs.values():
        if job.attempts and not job.last.is_removal:
            total = job.last.status.get("cost", {}).get("gpuHours", 0)
            due = sum(usage["gpuHours"] for it in job.attempts.values() for usage in records[it])
            problem = f"{job} shows {total} GPU-hours, and its records have {due:.6f}"
            verdict.require("jobs' totals", abs(total - due) < _ROUNDING, problem)
    return verdict


def _check_amount(evidence: Evidence, attempt: Attempt, usage: Json, verdict: Verdict) -> None:
    charged, pods = usage["gpuHours"] * 3600, attempt.pods
    least = most = ran = sum(it.gpus * (min(it.end, evidence.ended) - it.start) for it in pods)
    since, until = attempt.scheduled, attempt.released.at if attempt.released else evidence.ended
    was_cut_off = any(evidence.was_away(node, since, until) for node in attempt.nodes)
    if usage.get("estimated"):
        was_unseen = overlaps(evidence.operator_outages, since, until)
        unreported = _removed_unreported(evidence, attempt)
        problem = f"the charge for {attempt} is an estimate, though nothing was down"
        verdict.require("estimates", was_cut_off or was_unseen or bool(unreported), problem)
        stop = seconds(attempt.raw["stoppingAt"]) if was_unseen else until
        reported = (pod for pod in pods if pod.uid not in unreported)
        least = sum(pod.gpus * _seen_running(evidence, pod, stop) for pod in reported)
        most = max(most, attempt.gpus * (until - since))
    slack = sum(pod.gpus for pod in pods) + _ROUNDING * 3600
    problem = f"{attempt} ran for {ran:.1f} GPU-seconds, and is charged for {charged:.1f}"
    verdict.require("amounts", least - slack <= charged <= most + slack, problem)
    kind = "estimates" if usage.get("estimated") else "exact records"
    verdict.examined[f"GPU-seconds run under {kind}"] += round(ran)
    verdict.examined[f"charged in {kind}"] += round(charged)


def _removed_unreported(evidence: Evidence, attempt: Attempt) -> set[str]:
    """Kubernetes gives no grace to a pod that is bound while it is deleted, yet it may start."""
    owner = attempt.job.uid, attempt.raw["number"]
    removals = (it for it in evidence.writes["Pod"] if it.is_removal and it.owner == owner)
    return {
        it.raw["metadata"]["uid"]
        for it in removals
        if it.phase == "Pending" and it.raw["spec"].get("nodeName")
    }


def _seen_running(evidence: Evidence, pod: PodRun, stop: float) -> float:
    """Up to `stop`, or the last heartbeat before its node went away."""
    ends = [pod.end, stop]
    if gone := min((at for at, back in evidence.absences[pod.node] if back > pod.start), default=0):
        leases = (it.raw for it in evidence.writes["Lease"] if it.at <= gone)
        beats = [it["spec"]["renewTime"] for it in leases if it["metadata"]["name"] == pod.node]
        ends.append(seconds(beats[-1]) if beats else gone)
    return max(0, min(ends) - pod.start)
