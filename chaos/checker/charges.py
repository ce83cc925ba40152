"""Invariant 6: each GPU-second is charged exactly once.

Kubernetes gives a pod's times in whole seconds, so it cannot see an error of under a second a pod.
A record that says `estimated` needs a cause, and is held to wider bounds: at least what was run
until the node's last heartbeat, and at most what the attempt held. Prices do not change in the run.
"""

from collections import defaultdict

from chaos.checker.evidence import Evidence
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
    charged = usage["gpuHours"] * 3600
    least = most = ran = sum(
        it.gpus * (min(it.end, evidence.ended) - it.start) for it in attempt.pods
    )
    held = attempt.scheduled, attempt.released.at if attempt.released else evidence.ended
    was_cut_off = any(evidence.was_away(node, *held) for node in attempt.nodes)
    if was_cut_off and (usage.get("estimated") or "lostNodes" in attempt.raw):
        least = sum(pod.gpus * _seen_running(evidence, pod) for pod in attempt.pods)
    if usage.get("estimated"):
        outages = evidence.faults_of("ai-operator", "kube-apiserver")
        was_unseen = any(start <= held[1] and held[0] <= end for start, end in outages)
        problem = f"the charge for {attempt} is an estimate, though nothing was down"
        verdict.require("estimates", was_cut_off or was_unseen, problem)
        most = max(most, attempt.gpus * (held[1] - held[0]))
    slack = sum(pod.gpus for pod in attempt.pods) + _ROUNDING * 3600
    problem = f"{attempt} ran for {ran:.1f} GPU-seconds, and is charged for {charged:.1f}"
    verdict.require("amounts", least - slack <= charged <= most + slack, problem)
    verdict.examined["GPU-seconds run"] += round(ran)
    verdict.examined["GPU-seconds charged"] += round(charged)


def _seen_running(evidence: Evidence, pod: PodRun) -> float:
    """Up to the last heartbeat before its node went away."""
    absences = (start for start, end in evidence.absences[pod.node] if end > pod.start)
    gone = min(absences, default=evidence.ended)
    leases = (it.raw for it in evidence.writes["Lease"] if it.at <= gone)
    beats = [it["spec"]["renewTime"] for it in leases if it["metadata"]["name"] == pod.node]
    until = seconds(beats[-1]) if beats and gone < evidence.ended else gone
    return max(0, min(pod.end, until) - pod.start)
