"""What a pod, its containers and its events say, in the words of a page."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gryvia.schema.kinds import Json

_STARTING = ("ContainerCreating", "PodInitializing", "Waiting")


class State(NamedTuple):
    text: str
    tone: str


@dataclass(frozen=True)
class Run:
    """A container's present state, or the one before its last restart."""

    state: State
    message: str | None = None
    started: datetime | None = None
    finished: datetime | None = None
    exit_code: int | None = None

    @classmethod
    def of(cls, raw: Json) -> "Run":
        kind = next(iter(raw), "waiting")
        about: Json = raw.get(kind, {})
        text, code = about.get("reason") or kind.capitalize(), about.get("exitCode")
        tones = {
            "running": "busy",
            "waiting": "quiet" if text in _STARTING else "warn",
            "terminated": "bad" if code else "good",
        }
        times = _time(about.get("startedAt")), _time(about.get("finishedAt"))
        return cls(State(text, tones.get(kind, "quiet")), about.get("message"), *times, code)


@dataclass(frozen=True)
class Container:
    name: str
    role: str | None
    """`init` or `sidecar`."""
    image: str
    command: str
    resources: dict[str, str]
    """Its limits, or else its requests."""
    is_ready: bool
    restarts: int
    run: Run
    earlier: Run | None


class Event(NamedTuple):
    time: datetime
    is_warning: bool
    reason: str
    message: str
    times: int

    @classmethod
    def of(cls, raw: Json) -> "Event":
        """Kubernetes has two styles of event, which keep their time and count in other fields."""
        series = raw.get("series") or {}
        time = series.get("lastObservedTime") or raw.get("lastTimestamp") or raw.get("eventTime")
        return cls(
            time=datetime.fromisoformat(time or raw["metadata"]["creationTimestamp"]),
            is_warning=raw.get("type") == "Warning",
            reason=raw.get("reason", ""),
            message=raw.get("message", ""),
            times=series.get("count") or raw.get("count") or 1,
        )


def containers_of(pod: Json) -> list[Container]:
    """The trainer's comes first."""
    spec, status = pod["spec"], pod.get("status", {})
    reported = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    statuses = {each["name"]: each for each in reported}
    roles = [(each, None) for each in spec["containers"]] + [
        (each, "sidecar" if each.get("restartPolicy") == "Always" else "init")
        for each in spec.get("initContainers", [])
    ]
    return [_container(each, role, statuses.get(each["name"], {})) for each, role in roles]


def pod_state(pod: Json) -> State:
    """The one word that says most, much as `kubectl get pods` chooses it."""
    status = pod.get("status", {})
    phase = status.get("phase", "Pending")
    if "deletionTimestamp" in pod["metadata"] and phase not in ("Succeeded", "Failed"):
        return State("Terminating", "warn")
    if phase == "Succeeded":
        return State("Completed", "good")
    if reason := status.get("reason"):
        return State(reason, "bad" if phase == "Failed" else "warn")
    states = [container.run.state for container in containers_of(pod)]
    if trouble := next((state for state in states if state.tone in ("bad", "warn")), None):
        return trouble
    return State(phase, {"Running": "busy", "Pending": "quiet"}.get(phase, "bad"))


def _container(spec: Json, role: str | None, status: Json) -> Container:
    resources = spec.get("resources", {})
    return Container(
        name=spec["name"],
        role=role,
        image=spec.get("image", ""),
        command=shlex.join(spec.get("command", []) + spec.get("args", [])),
        resources=resources.get("requests", {}) | resources.get("limits", {}),
        is_ready=status.get("ready", False),
        restarts=status.get("restartCount", 0),
        run=Run.of(status.get("state", {})),
        earlier=Run.of(earlier) if (earlier := status.get("lastState")) else None,
    )


def _time(text: str | None) -> datetime | None:
    # A container that could not be started is said to have begun in 1970.
    return datetime.fromisoformat(text) if text and not text.startswith("1970") else None
