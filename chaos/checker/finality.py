"""Invariant 3: Succeeded, Failed, Cancelled and Rejected are final.

It cannot see a write that the API server refused, so a service that tries to undo a final phase and
is stopped by the resource's own rule passes.
"""

from collections import defaultdict

from chaos.checker.evidence import Evidence
from chaos.checker.lives import FINAL
from chaos.checker.verdicts import Verdict


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(3, "Final phases are final")
    told = defaultdict(set)
    for event in evidence.subscriber["event"]:
        if event["slice"] == "job":
            told[event["uid"]].add(event["type"].rpartition(".")[2].capitalize())

    for job in evidence.jobs.values():
        if not (end := next((it for it in job.versions if it.phase in FINAL), None)):
            continue
        for later in (it for it in job.versions if it.revision > end.revision):
            problem = f"{job} was {end.phase}, and {later.phase} at revision {later.revision}"
            verdict.require("writes to a finished job", later.phase == end.phase, problem)
        started = [it for it in job.attempts.values() if it.placed.revision >= end.revision]
        verdict.require("finished jobs", not started, f"{job} was placed after it was {end.phase}")
        for phase in told[job.uid].intersection(FINAL):
            problem = f"{job} was {end.phase}, and the subscriber was told {phase}"
            verdict.require("final events", phase == end.phase, problem)
    return verdict
