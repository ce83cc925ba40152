"""A Kubernetes pod, reduced to what Gryvia reads from it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from gryvia.schema import hami, names
from gryvia.schema.gpu_offer import GpuOffer
from gryvia.schema.gpus import Share, charged
from gryvia.schema.kinds import Json
from gryvia.schema.requests import Amounts, device_requests, pod_requests

# Waiting reasons that are part of every start.
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# The kubelet refused the pod, or its node went down; the program had no part in it.
_NODE_FAULTS = ("OutOf", "UnexpectedAdmissionError", "NodeAffinity", "NodeLost", "Terminated")


def is_no_log(answer: bytes) -> bool:
    """A pod that is going outlasts its log, and its node then answers with this and no error."""
    return not answer or answer.startswith(b"unable to retrieve container logs")


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    created: datetime
    node: str | None = None
    requests: Amounts = field(default_factory=Amounts)
    phase: str = "Pending"
    labels: dict[str, str] = field(default_factory=dict)
    device_requests: tuple[Amounts, ...] = ()
    card_ids: tuple[str, ...] = ()
    """The cards that HAMi gave it."""

    # These take its node to tell; see `on`.
    share: Share | None = None
    gpu_type: str | None = None

    # The rest is read only from a job's pods.
    job_uid: str | None = None
    attempt: int = 0
    pod_set: str = ""
    index: int = 0
    gated: bool = False
    ready: bool = False
    terminating: bool = False
    started: datetime | None = None
    finished: datetime | None = None
    restarts: int = 0
    crashed: bool = False
    """Whether one of its containers has failed while another runs on."""
    exit_code: int | None = None
    exit_reason: str | None = None
    disruption: str | None = None
    """Why the cluster took the pod away."""
    unschedulable: str | None = None
    """What kube-scheduler holds against it."""
    obstacle: str | None = None
    """What keeps a container from starting."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        metadata, spec = raw["metadata"], raw["spec"]
        labels = metadata.get("labels", {})
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            node=spec.get("nodeName"),
            requests=pod_requests(spec),
            phase=raw["status"].get("phase", "Pending"),
            labels=labels,
            device_requests=device_requests(spec),
            card_ids=hami.allocated(metadata.get("annotations", {})),
            **(
                _membership(raw) | _progress(raw["status"]) if names.JOB_UID_LABEL in labels else {}
            ),
        )

    def on(self, offer: GpuOffer, gpu_type: str | None) -> Self:
        """With its requests in Gryvia's terms, given what they mean on its node."""
        requests, share = offer.read(self.requests, self.device_requests)
        return replace(self, requests=requests, share=share, gpu_type=gpu_type)

    @property
    def gpus(self) -> float:
        """What it is charged."""
        return charged(self.requests, self.share, self.gpu_type)

    @property
    def is_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_placeholder(self) -> bool:
        """Whether it only stands in for a waiting job, and yields to any other pod."""
        return self.job_uid == names.PLACEHOLDER

    @property
    def owner(self) -> tuple[str, str, int]:
        """Its attempt, or else itself. With the namespace, so a label cannot claim another's."""
        return self.namespace, self.job_uid or self.uid, self.attempt


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _membership(raw: Json) -> Json:
    metadata = raw["metadata"]
    labels = metadata["labels"]
    gates = raw["spec"].get("schedulingGates", [])
    index = labels.get(names.JOB_INDEX_KEY) or labels.get(names.STATEFUL_INDEX_LABEL, "")
    return {
        "job_uid": labels[names.JOB_UID_LABEL],
        "attempt": _number(labels.get(names.ATTEMPT_LABEL, "")),
        "pod_set": labels.get(names.POD_SET_LABEL, ""),
        "index": _number(index),
        "gated": any(gate["name"] == names.PLACEMENT_GATE for gate in gates),
        "terminating": "deletionTimestamp" in metadata,
    }


def _progress(status: Json) -> Json:
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    scheduled = conditions.get("PodScheduled", {})
    # Sidecars last, since they are killed when the others have ended.
    containers = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    states = [container.get("state", {}) for container in containers]
    earlier = [container.get("lastState", {}) for container in containers]
    restarts = sum(container.get("restartCount", 0) for container in containers)
    running, ended, ended_earlier = (
        [state[kind] for state in source if kind in state]
        for kind, source in (("running", states), ("terminated", states), ("terminated", earlier))
    )
    exits = ended or ended_earlier
    worst: Json = next((run for run in exits if run["exitCode"]), exits[-1] if exits else {})
    # A container that restarts in place forgets all but its last runs.
    starts = _times(running + exits, "startedAt") + _times(
        [status] if restarts else [], "startTime"
    )
    return {
        "ready": conditions.get("Ready", {}).get("status") == "True",
        "started": min(starts, default=None),
        "finished": None if running else max(_times(ended, "finishedAt"), default=None),
        "restarts": restarts,
        "crashed": _has_outlived_a_crash(status.get("containerStatuses", [])),
        "exit_code": worst.get("exitCode"),
        "exit_reason": status.get("reason") or worst.get("reason"),
        "disruption": _disruption(status, conditions.get("DisruptionTarget", {})),
        "unschedulable": scheduled.get("message", "")
        if scheduled.get("reason") == "Unschedulable"
        else None,
        "obstacle": _obstacle(states),
    }


def _has_outlived_a_crash(containers: list[Json]) -> bool:
    states = [container.get("state", {}) for container in containers]
    has_failed = any(state.get("terminated", {}).get("exitCode") for state in states)
    return has_failed and any("running" in state for state in states)


def run_times(status: Json) -> tuple[datetime | None, datetime | None]:
    """When any pod's containers started and finished."""
    progress = _progress(status)
    return progress["started"], progress["finished"]


def _times(runs: list[Json], key: str) -> list[datetime]:
    # A container that could not be started reports the year 1970.
    return [datetime.fromisoformat(run[key]) for run in runs if (run.get(key) or "") > "1971"]


def _disruption(status: Json, condition: Json) -> str | None:
    if condition.get("status") == "True":
        return str(condition.get("reason", "DisruptionTarget"))
    reason: str = status.get("reason", "")
    return reason if reason.startswith(_NODE_FAULTS) else None


def _obstacle(states: list[Json]) -> str | None:
    for state in states:
        waiting = state.get("waiting", {})
        if (reason := waiting.get("reason")) and reason not in _ORDINARY_WAITS:
            return f"{reason}: {waiting['message']}" if waiting.get("message") else str(reason)
    return None
