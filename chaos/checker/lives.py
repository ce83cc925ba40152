"""Jobs, attempts and pods over time, as the API server stored them and the nodes ran them."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from chaos.checker.records import Json

FINAL = ("Succeeded", "Failed", "Cancelled", "Rejected")


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


class Version(NamedTuple):
    """One write to an object."""

    revision: int
    """Orders all writes to all objects."""
    at: float
    raw: Json
    is_removal: bool = False

    @property
    def status(self) -> Json:
        return dict(self.raw.get("status", {}))

    @property
    def phase(self) -> str:
        return str(self.status.get("phase", "Pending"))

    @property
    def owner(self) -> tuple[str | None, int]:
        """The uid of the job and the number of the attempt that the object was made for."""
        labels = self.raw["metadata"].get("labels", {})
        return labels.get("gryvia.io/job-uid"), int(labels.get("gryvia.io/attempt", 0))


@dataclass
class PodRun:
    """By its node's own record."""

    uid: str
    node: str
    rank: int
    gpus: int
    start: float
    end: float = math.inf
    cause: str | None = None
    """`finished`, `crashed`, `stopped` on request, or `power lost`."""


@dataclass(eq=False)
class Attempt:
    job: "Job" = field(repr=False)
    raw: Json
    """As it was last stored."""
    placed: Version
    stopping: Version | None = None
    released: Version | None = None
    pods: list[PodRun] = field(default_factory=list)

    def __str__(self) -> str:
        return f"attempt {self.raw['number']} of {self.job}"

    @property
    def scheduled(self) -> float:
        return seconds(self.raw["scheduledAt"])

    @property
    def nodes(self) -> list[str]:
        return list(self.raw["nodes"])

    @property
    def gpus(self) -> int:
        return len(self.nodes) * self.job.gpus_per_pod

    def gpus_on(self, node: str) -> int:
        return self.nodes.count(node) * self.job.gpus_per_pod

    def held_by(self, time: float) -> float:
        """GPU-seconds from its start, in whole seconds, to its release, as a budget counts them."""
        start = min((pod.start for pod in self.pods), default=math.inf)
        end = min(self.released.at if self.released else math.inf, time)
        return self.gpus * (end - start + 1) if start < end else 0

    def holds_room_at(self, revision: int) -> bool:
        return self.placed.revision <= revision < _revision_of(self.released)

    def goes_on_at(self, revision: int) -> bool:
        return self.placed.revision <= revision < _revision_of(self.stopping)


@dataclass(eq=False)
class Job:
    versions: list[Version] = field(default_factory=list)
    attempts: dict[int, Attempt] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def add(self, version: Version) -> None:
        self.versions.append(version)
        for raw in version.status.get("attempts", ()):
            attempt = self.attempts.setdefault(raw["number"], Attempt(self, raw, version))
            attempt.raw = raw
            if "outcome" in raw:
                attempt.stopping = attempt.stopping or version
            if "releasedAt" in raw:
                attempt.released = attempt.released or version

    def at(self, revision: int) -> Version | None:
        return next((it for it in reversed(self.versions) if it.revision <= revision), None)

    @property
    def last(self) -> Version:
        return self.versions[-1]

    @property
    def uid(self) -> str:
        return str(self.last.raw["metadata"]["uid"])

    @property
    def name(self) -> str:
        return str(self.last.raw["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.last.raw["metadata"]["namespace"])

    @property
    def spec(self) -> Json:
        return dict(self.last.raw["spec"])

    @property
    def ranks(self) -> int:
        return int(self.spec.get("distributed", {}).get("nodes", 1))

    @property
    def gpus_per_pod(self) -> int:
        return int(self.spec["gpus"])

    @property
    def pods(self) -> list[PodRun]:
        return [pod for attempt in self.attempts.values() for pod in attempt.pods]


def _revision_of(version: Version | None) -> float:
    return version.revision if version else math.inf
