"""Invariant 4: an acknowledged submit is stored once, and every job that can run eventually does.

"Eventually" is the run's end, after a calm with all limits restored. So it cannot see a job that
would starve only in an endless stream of others.
"""

from collections import defaultdict

from chaos.checker.evidence import Evidence
from chaos.checker.lives import Attempt, Job
from chaos.checker.verdicts import Verdict

_UNIT_SECONDS = {"s": 1, "m": 60}


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(4, "Each submit is stored once, and each job gets the end that it earned")
    stored = defaultdict(list)
    for job in evidence.jobs.values():
        stored[job.namespace, job.name].append(job.uid)
    promised = {(it["namespace"], it["name"]) for it in evidence.actions["submitted"]}
    for ack in evidence.actions["submitted"]:
        uids = stored[ack["namespace"], ack["name"]]
        problem = f"{ack['name']} was acknowledged as {ack['uid']}, and stored as {uids}"
        verdict.require("acknowledgements", uids == [ack["uid"]], problem)
    for name in evidence.actions["ended"][0]["unanswered"]:
        verdict.require("unanswered requests", False, f"a request for {name} was never answered")
    for job in evidence.jobs.values():
        end = "deleted" if job.last.is_removal else job.last.phase
        problem = f"{job} ended as {end} without cause: {job.last.status.get('message')}"
        verdict.require(f"jobs {end}", _has_earned(evidence, job, end), problem)
        if (job.namespace, job.name) not in promised:
            verdict.violations.append(f"{job} is stored, and no submit of it was acknowledged")
    return verdict


def has_timed_out(attempt: Attempt) -> bool:
    """Run time counts from each attempt's placement."""
    if not (limit := attempt.job.spec.get("timeout")):
        return False
    so_far = (it for it in attempt.job.attempts.values() if it.placed.at <= attempt.placed.at)
    ran = sum(it.stopping.at - it.scheduled for it in so_far if it.stopping)
    return bool(ran >= int(limit[:-1]) * _UNIT_SECONDS[limit[-1]])


def _has_earned(evidence: Evidence, job: Job, end: str) -> bool:
    last = job.attempts[max(job.attempts)] if job.attempts else None
    match end:
        case "deleted":
            return evidence.was_asked(job, "delete")
        case _ if evidence.was_asked(job, "delete"):
            return False
        case "Cancelled":
            return evidence.was_asked(job, "cancel")
        case "Rejected":
            return evidence.was_out_of_money(job, "block", until=job.last.at)
        case "Succeeded" if last:
            return len({pod.rank for pod in last.pods if pod.cause == "finished"}) == job.ranks
        case "Failed" if last:
            crashes = sum(pod.cause == "crashed" for pod in job.pods)
            return crashes > job.spec.get("retryLimit", 0) or has_timed_out(last)
    return False
