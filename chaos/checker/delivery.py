"""Invariant 7: a subscriber gets every transition, with a stable id and number, or sees the gap.

It knows one subscriber, a durable one to all namespaces, and only the events of jobs. An event may
be missing only where Kubernetes no longer has it and the stream was wiped since.
"""

from collections.abc import Container, Iterator

from chaos.checker.evidence import Evidence
from chaos.checker.lives import Attempt, Job, Version, seconds
from chaos.checker.records import Json
from chaos.checker.verdicts import Verdict

_SLICES = ("quota", "preemption", "checkpoint", "cost")


def check(evidence: Evidence) -> Verdict:
    verdict = Verdict(7, "The subscriber gets every transition, or sees the gap")
    heard: dict[str, Json] = {}
    for event in evidence.subscriber["event"]:
        if event["slice"] is None:  # of a budget
            continue
        first = heard.setdefault(event["id"], event)
        is_stable = event["id"] == f"{event['uid']}.{event['slice']}.{event['number']}"
        is_stable &= (_kind(first), first["attempt"]) == (_kind(event), event["attempt"])
        verdict.require("deliveries", is_stable, f"the id {event['id']} is not one transition's")
        verdict.examined["of them repeats"] += first is not event

    stored: set[str] = set()
    records = (it["spec"] for it in evidence.left("GryviaUsageRecord") if it["spec"]["final"])
    charged = {evidence.attempt(it.get("jobUID"), it.get("attempt")) for it in records}
    for job in evidence.jobs.values():
        entries = dict(_meterings(job, charged)) if job.last.is_removal else {}
        entries.update(pair for version in job.versions for pair in _transitions(job, version))
        stored.update(entries)
        for key, entry in entries.items():
            if event := heard.get(key, {}):
                problem = f"{key} of {job} is {entry['type']}, and came as {_kind(event)}"
                verdict.require("transitions", _kind(event) == entry["type"], problem)
            else:
                problem = f"{entry['type']} of {job} ({key}) never came, and no gap excuses it"
                verdict.require("lost in a gap", _is_in_gap(evidence, job, key, entry), problem)
    for key in sorted(heard.keys() - stored):
        owner = evidence.jobs.get(heard[key]["uid"])
        is_last_word = owner and _is_deleted(owner) and _kind(heard[key]) == "deleted"
        verdict.require(
            "events ahead of a removal", is_last_word, f"{key} came, and was never stored"
        )

    for fault in evidence.actions["fault"]:
        if held := (fault["proof"] or {}).get("event"):
            problem = f"{held} was being published at a kill, and had not been stored"
            verdict.require("events held at a kill", held in stored or held in heard, problem)
    return verdict


def _transitions(job: Job, version: Version) -> Iterator[tuple[str, Json]]:
    metadata, status = version.raw["metadata"], version.status
    created = {"number": 1, "type": "submitted", "time": metadata["creationTimestamp"]}
    own = status.get("history") or [created]
    if version.is_removal:
        time = metadata.get("deletionTimestamp", own[-1]["time"])
        own = [*own, {"number": own[-1]["number"] + 1, "type": "deleted", "time": time}]
    slices = {"job": own} | {name: status.get(name, {}).get("history", ()) for name in _SLICES}
    for name, history in slices.items():
        yield from ((f"{job.uid}.{name}.{entry['number']}", entry) for entry in history)


def _meterings(job: Job, charged: Container[Attempt | None]) -> Iterator[tuple[str, Json]]:
    """Without a status, the usage record is what is stored, and `released` is what asks for it."""
    for number, attempt in job.attempts.items():
        if attempt in charged and attempt.released:
            yield f"{job.uid}.cost.{number}", {"type": "metered", "time": attempt.raw["releasedAt"]}


def _is_in_gap(evidence: Evidence, job: Job, key: str, entry: Json) -> bool:
    time = seconds(entry["time"])
    is_kept = not job.last.is_removal and key in dict(_transitions(job, job.last))
    was_wiped = any(it["kind"] == "wiped" and it["at"] > time for it in evidence.actions["fault"])
    was_told = any(notice["at"] > time for notice in evidence.subscriber["gap"])
    return not is_kept and was_wiped and was_told


def _is_deleted(job: Job) -> bool:
    return "deletionTimestamp" in job.last.raw["metadata"]


def _kind(event: Json) -> str:
    return str(event["type"].rpartition(".")[2])
