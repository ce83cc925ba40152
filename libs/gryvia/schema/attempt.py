"""One numbered start of a job, from its placement to the release of its GPUs."""

from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import Field

from gryvia.schema.base import Record, Timestamp
from gryvia.schema.gpus import Gpus

DEFAULT_GRACE_SECONDS = 30
HEALTHY_RUN = timedelta(minutes=10)
UNBOUND = ""
"""In place of the node of a rank that has none yet."""


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMED_OUT = "TimedOut"
    CANCELLED = "Cancelled"
    DELETED = "Deleted"
    SUSPENDED = "Suspended"
    PREEMPTED = "Preempted"
    HELD = "Held"  # a budget is spent
    DRAINED = "Drained"  # a pod was evicted, as by `kubectl drain` or an autoscaler
    DISRUPTED = "Disrupted"  # a node or the cluster took a pod away
    LOST = "Lost"  # a node fell silent
    STALLED = "Stalled"  # the pods lived, and the step did not move
    WITHDRAWN = "Withdrawn"  # a planned node had no room after all
    START_FAILED = "StartFailed"  # an image, Secret or volume never came
    REFUSED = "Refused"  # Kubernetes will not accept the workload


class Failure(Record):
    """The rank that went wrong first."""

    rank: int
    node: str | None = None
    reason: str
    """As Kubernetes gives it, such as `OOMKilled` or `Error`."""
    exit_code: int | None = None


class LostNode(Record):
    """A node that fell silent under an attempt. Its pods may still be running."""

    name: str
    last_seen: Timestamp
    """Its last heartbeat. Its pods are charged up to here."""


class Run(Record):
    """Pods that ran over the same span of time."""

    start: Timestamp
    end: Timestamp
    pods: int
    gpus: Gpus
    """The GPUs of these pods together."""


class PodTimes(Record):
    """When the pods of some ranks started and ended, as far as they have."""

    ranks: list[int]
    start: Timestamp | None = None
    end: Timestamp | None = None


class Attempt(Record):
    number: int
    """Counts from 1."""
    team: str
    nodes: list[str]
    """The node of each rank. An elastic job may have fewer than its spec asks for. Under Kueue,
    an entry is empty until that rank's pod is bound."""
    gpus: Gpus
    """As they are charged: a share or a MIG slice is a fraction."""
    gpu_type: str | None = None
    scheduled_at: Timestamp
    """When the nodes were taken. Run time counts from here."""
    backfill: bool | None = None
    """True if it runs in room that is reserved for another job, and so yields when that is due."""
    started_at: Timestamp | None = None
    """When the first pod was ready."""
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    """How long its pods have between SIGTERM and SIGKILL."""
    renamed: bool | None = None
    """True if its StatefulSet is `<job>-run<number>`, because a lost pod holds the usual name."""
    retries: int = 0
    """The retries that this attempt has used."""
    outcome: Outcome | None = None
    """Why it ended. It is set when stopping begins."""
    message: str | None = None
    failure: Failure | None = None
    unconfirmed: bool | None = None
    """True while `Failed` may yet become `Lost`, since a rank's node has not been heard from."""
    lost_nodes: list[LostNode] | None = None
    stopping_at: Timestamp | None = None
    saving: bool | None = None
    """True while its pods run on for a last checkpoint, and false once that wait is over."""
    committed_step: int | None = None
    """The step of the job's last checkpoint when this attempt was stopped."""
    deadline: Timestamp | None = None
    """When the wait for that checkpoint ends; after it, when pods that still run get killed."""
    pod_times: list[PodTimes] | None = None
    """Set while it stops, since its pods may be gone before it is released."""
    released_at: Timestamp | None = None
    """When the last pod was gone, finished or lost, and the job held no more GPUs."""
    runs: list[Run] = Field(default_factory=list)
    """When its pods ran. Set at release, and the basis of its cost."""
    estimated: bool | None = None
    """True if a pod ended unseen, so that its times are estimates."""

    @property
    def is_active(self) -> bool:
        """Whether it still holds its GPUs."""
        return self.released_at is None

    @property
    def last_seen(self) -> dict[str, datetime]:
        """By the name of each lost node."""
        return {node.name: node.last_seen for node in self.lost_nodes or ()}

    @property
    def is_stuck(self) -> bool:
        """Whether its pods can do no more work, and so need no time for saving."""
        return self.outcome in (Outcome.LOST, Outcome.STALLED)

    @property
    def was_healthy(self) -> bool:
        """Whether it ran long enough for earlier trouble to be forgotten."""
        start, end = self.started_at, self.stopping_at
        return bool(start and end and end - start >= HEALTHY_RUN)

    @property
    def has_crashed(self) -> bool:
        """Whether it ended through what is most likely the job's own fault."""
        return self.outcome in (Outcome.FAILED, Outcome.START_FAILED, Outcome.STALLED)

    @property
    def gpu_seconds(self) -> float:
        return sum(run.gpus * (run.end - run.start).total_seconds() for run in self.runs)
