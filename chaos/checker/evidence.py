"""The records of a run, indexed for the checks. It judges nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from chaos.checker.lives import Attempt, Job, PodRun, Version
from chaos.checker.records import Json, RecordsError, Source

Period = tuple[float, float]
WATCH_LAG = 5.0
"""How long a service may go by what was stored before. A broken watch is retried within 3 s."""


class Evidence:
    def __init__(
        self, history: list[Json], nodes: list[Json], subscriber: list[Json], actions: list[Json]
    ) -> None:
        self.subscriber = _by_what(subscriber)
        self.actions = _by_what(actions)
        if not (self.actions["began"] and self.actions["ended"]):
            raise RecordsError("The run did not get to its end, so there is nothing to verify.")
        self.settings: Json = self.actions["began"][0]
        self.ended: float = self.actions["ended"][0]["at"]

        self.writes: dict[str, list[Version]] = defaultdict(list)
        """By kind."""
        for line in history:
            version = Version(
                line["revision"], line["at"], line["object"], line["what"] != "stored"
            )
            self.writes[version.raw["kind"]].append(version)
        self.jobs: dict[str, Job] = {}
        for version in self.writes["GryviaAIJob"]:
            self.jobs.setdefault(version.raw["metadata"]["uid"], Job()).add(version)
        self.attempts = [it for job in self.jobs.values() for it in job.attempts.values()]

        self.capacity: dict[str, int] = {}
        self.absences: dict[str, list[Period]] = defaultdict(list)
        self.pods: dict[str, PodRun] = {}
        for line in nodes:
            self._hear_node(line["node"], line)
        for node in self.capacity:
            self.absences[node] += self._silences_of(node)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**{source.value: source.read(folder) for source in Source})

    def attempt(self, uid: str | None, number: int) -> Attempt | None:
        return self.jobs[uid].attempts.get(number) if uid in self.jobs else None

    def left(self, kind: str) -> list[Json]:
        """The objects that were there at the end."""
        last = {it.raw["metadata"]["uid"]: it for it in self.writes[kind]}
        return [version.raw for version in last.values() if not version.is_removal]

    def team_of(self, job: Job) -> str:
        specs = (version.raw["spec"] for version in self.writes["GryviaQuota"])
        return next(
            (it["team"] for it in specs if job.namespace in it["namespaces"]), job.namespace
        )

    def caps(self, team: str, since: float, until: float) -> list[float]:
        """Those in force at some time in between."""
        specs = self._in_force("GryviaQuota", team, since, until)
        return [spec["gpuQuota"]["maxGPUs"] for spec in specs] or [math.inf]

    def was_out_of_money(self, job: Job, action: str, until: float) -> bool:
        """Whether, while the job lived, such a budget allowed no more than its team had held."""
        team = self.team_of(job)
        since = job.versions[0].at - WATCH_LAG
        budgets = self._in_force("GryviaBudget", team, since, until)
        limits = [
            it["limits"]["gpuHours"] for it in budgets if it["enforcement"]["action"] == action
        ]
        held = sum(it.held_by(until) for it in self.attempts if self.team_of(it.job) == team)
        return held >= min(limits, default=math.inf) * 3600

    def was_asked(self, job: Job, to: str) -> bool:
        return any((it["name"], it["to"]) == (job.name, to) for it in self.actions["asked"])

    def was_away(self, node: str, since: float, until: float) -> bool:
        return overlaps(self.absences[node], since, until)

    @cached_property
    def operator_outages(self) -> list[Period]:
        """By a fault, or because a busy machine kept it from renewing its lease."""
        lapses = ((start, end + WATCH_LAG) for start, end in self._lapses_of("ai-operator"))
        return [*self._faults_of("ai-operator"), *self._faults_of("kube-apiserver"), *lapses]

    def _silences_of(self, node: str) -> list[Period]:
        """A busy machine can make a node look dead. A restart of the API server is no excuse."""
        restarts = self._faults_of("kube-apiserver")
        return [lapse for lapse in self._lapses_of(node) if not overlaps(restarts, *lapse)]

    def _faults_of(self, target: str) -> list[Period]:
        return [(it["since"], it["at"]) for it in self.actions["fault"] if it["target"] == target]

    def _lapses_of(self, lease: str) -> list[Period]:
        """When it went unrenewed for over half of its duration."""
        renewals = (it for it in self.writes["Lease"] if it.raw["metadata"]["name"] == lease)
        return [
            (before.at, after.at)
            for before, after in pairwise(renewals)
            if after.at - before.at > before.raw["spec"]["leaseDurationSeconds"] / 2
        ]

    def _in_force(self, kind: str, name: str, since: float, until: float) -> Iterator[Json]:
        versions = [it for it in self.writes[kind] if it.raw["metadata"]["name"] == name]
        ends = [*(it.at for it in versions[1:]), math.inf]
        for version, end in zip(versions, ends, strict=False):
            if version.at <= until and since < end:
                yield version.raw["spec"]

    def _hear_node(self, node: str, line: Json) -> None:
        match line["what"]:
            case "joined":
                self.capacity[node] = line["gpus"]
            case "away":
                self.absences[node].append((line["at"], math.inf))
            case "back":
                self.absences[node].append((self.absences[node].pop()[0], line["at"]))
            case "started":
                pod = PodRun(line["pod"], node, line["rank"], line["gpus"], line["at"])
                self.pods[pod.uid] = pod
                if attempt := self.attempt(line["job"], line["attempt"]):
                    attempt.pods.append(pod)
            case "ended":
                self.pods[line["pod"]].end = line["at"]
                self.pods[line["pod"]].cause = line["cause"]


def overlaps(periods: Iterable[Period], since: float, until: float) -> bool:
    return any(start <= until and since <= end for start, end in periods)


def _by_what(lines: Iterable[Json]) -> dict[str, list[Json]]:
    found = defaultdict(list)
    for line in lines:
        found[line["what"]].append(line)
    return found
