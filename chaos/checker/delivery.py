"""Invariant 7: a subscriber gets every transition, with a stable id and number, or sees the gap.

It knows one subscriber, a durable one to all namespaces, and only the events of jobs. An event may
be missing only where Kubernetes no longer has it and the stream was wiped since.
"""

from collections.abc import Iterator

from chaos.checker.evidence import Evidence
from chaos.checker.lives import Job, Version, seconds
from chaos.checker.records import Json
from chaos.checker.verdicts import Verdict

_SLICES = ("quota", "preemption", "checkpoint", "cost")
_NEVER_STORED = ("deleted", "metered")
"""What is said of a job that has no status left."""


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
    for job in evidence.jobs.values():
        entries = dict(pair for version in job.versions for pair in _transitions(job, version))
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
        is_last_word = owner and _is_deleted(owner) and _kind(heard[key]) in _NEVER_STORED
        verdict.require(
            "events after a deletion", is_last_word, f"{key} came, and was never stored"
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
