"""What has become of a job: the status of a GryviaAIJob."""

from enum import StrEnum
from itertools import takewhile
from typing import Literal

from pydantic import Field

from gryvia.schema.attempt import Attempt
from gryvia.schema.base import Record, Timestamp
from gryvia.schema.checkpoint import CheckpointSlice
from gryvia.schema.flow import Predecessor
from gryvia.schema.gpus import Gpus
from gryvia.schema.history import Slice
from gryvia.schema.kueue import HandOver
from gryvia.schema.posting import Posting, Stage
from gryvia.schema.provisioning import Provisioning
from gryvia.schema.slices import CostSlice, PreemptionSlice, QuotaSlice, Victim

SCHEDULED = "Scheduled"
FINISHED = "Finished"
HANDED_OVER = "HandedOver"
CRASH_LOOP = 2
"""After this many crashes, a job preempts nobody until it has had a healthy run."""


class Phase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    SCHEDULING = "Scheduling"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    PREEMPTED = "Preempted"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    REJECTED = "Rejected"

    @property
    def is_final(self) -> bool:
        return self in FINAL_PHASES


FINAL_PHASES = (Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED, Phase.REJECTED)


class Wait(StrEnum):
    """Why a job has no nodes: the reason of a false `Scheduled` condition."""

    AWAITING_JOBS = "AwaitingJobs"
    UNKNOWN_JOB = "UnknownJob"
    AWAITING_TURN = "AwaitingTurn"
    AWAITING_ADMISSION = "AwaitingAdmission"
    BUS_DOWN = "BusDown"
    QUEUED = "Queued"
    HELD = "Held"
    SUSPENDED = "Suspended"
    BACKING_OFF = "BackingOff"
    AWAITING_GUARD = "AwaitingGuard"
    VOLUME_MISSING = "VolumeMissing"
    NO_MATCHING_NODE = "NoMatchingNode"
    NO_ROOM = "NoRoom"
    TEAM_AT_CAP = "TeamAtCap"
    PREEMPTING = "Preempting"
    PROVISIONING = "Provisioning"
    AWAITING_KUEUE = "AwaitingKueue"
    AWAITING_COLONY = "AwaitingColony"  # it cannot be sent there now
    IN_COLONY = "InColony"

    @property
    def is_blocked(self) -> bool:
        """Whether something that the job needs is lacking. Its ticket then reserves no quota."""
        return self in _BLOCKED


_WAITS = {wait.value: wait for wait in Wait}
_BLOCKED = frozenset(
    {
        Wait.AWAITING_GUARD,
        Wait.VOLUME_MISSING,
        Wait.NO_MATCHING_NODE,
        Wait.NO_ROOM,
        Wait.TEAM_AT_CAP,
        Wait.PROVISIONING,
    }
)


class Condition(Record):
    type: str
    """`Scheduled`, `Finished`, or `HandedOver` where a Kueue queue was named in vain."""
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    last_transition_time: Timestamp


class Hold(Record):
    """Room that is kept for this job while its victims stop."""

    nodes: list[str]
    """The node of each rank."""
    victims: list[Victim]
    expires: Timestamp


class Reservation(Record):
    """Room that is set aside for this job as others end, and lent to backfill meanwhile."""

    since: Timestamp
    nodes: list[str]
    """Empty while its team's cap is what it waits for."""
    due: Timestamp | None = None
    """When the jobs that it waits for have ended, by their time limits, if they all have one."""


class JobStatus(Slice):
    """The four slices belong to their services, and everything else to the ai-operator."""

    phase: Phase = Phase.PENDING
    message: str = ""
    """The phase explained."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    observed_generation: int = 1
    """The version of the spec that this status reflects."""
    start_time: Timestamp | None = None
    """When a pod first ran."""
    completion_time: Timestamp | None = None
    """When the phase became final."""
    nodes_allocated: list[str] = Field(default_factory=list)
    """The nodes that the job holds or, once it has finished, last ran on."""
    gpus_allocated: Gpus = 0
    """The GPUs that it holds now."""
    replicas_ready: int = 0
    retries: int = 0
    """How much of `retryLimit` is used."""
    preemptions: int = 0
    run_seconds: float = 0
    """The run time of the attempts that have ended."""
    setbacks: int | None = None
    """How often it has restarted after a fault since its last healthy run."""
    not_before: Timestamp | None = None
    """The end of the back-off after a failed attempt."""
    endpoint: str | None = None
    """`host:port` inside the cluster, for a job with ports."""
    attempts: list[Attempt] = Field(default_factory=list)
    """The latest attempts, oldest first."""
    predecessors: list[Predecessor] | None = None
    """The jobs of `spec.after` that have been found."""
    has_turn: bool | None = None
    """Whether it counts against its sweep's `maxParallel`, and so may ask for quota."""
    kueue: HandOver | None = None
    """Present if the job is Kueue's to admit."""
    colony: Posting | None = None
    hold: Hold | None = None
    reservation: Reservation | None = None
    provisioning: Provisioning | None = None
    """The nodes that were asked of an autoscaler for its next or active attempt."""
    answered_nomination: int | None = None
    """The number of the last nomination that was accepted or declined."""

    quota: QuotaSlice | None = None
    preemption: PreemptionSlice | None = None
    checkpoint: CheckpointSlice | None = None
    cost: CostSlice | None = None

    @property
    def active_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].is_active else None

    @property
    def holds_on(self) -> bool:
        """Whether a deletion must wait: for an attempt's pods, or for a twin in a colony."""
        return bool(self.active_attempt or (self.colony and self.colony.stage is not Stage.GONE))

    @property
    def charges(self) -> CostSlice | None:
        """To show: this cluster's, or those of the colony that it ran in."""
        return self.colony.cost if self.colony else self.cost

    @property
    def keeps_crashing(self) -> bool:
        recent = takewhile(lambda attempt: not attempt.was_healthy, reversed(self.attempts))
        return sum(attempt.has_crashed for attempt in recent) >= CRASH_LOOP

    @property
    def wait(self) -> Wait | None:
        scheduled = self.condition(SCHEDULED)
        return _WAITS.get(scheduled.reason) if scheduled else None

    @property
    def notice(self) -> str | None:
        """What the job asks for in vain."""
        unheeded = self.condition(HANDED_OVER)
        return unheeded.message if unheeded else None

    def predecessor(self, name: str) -> Predecessor | None:
        return next((it for it in self.predecessors or () if it.name == name), None)

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == name), None)
