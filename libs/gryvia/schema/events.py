"""Job events: structured CloudEvents 1.0, each made from one entry of a slice's history."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from gryvia.schema import subjects
from gryvia.schema.base import Record, Timestamp
from gryvia.schema.checkpoint import CheckpointSlice
from gryvia.schema.history import Entry, EventType, Slice
from gryvia.schema.job import AIJob
from gryvia.schema.names import Service
from gryvia.schema.slices import CostSlice, PreemptionSlice, QuotaSlice
from gryvia.schema.summary import JobSummary

TYPE_PREFIX = "io.gryvia.job."
CONTENT_TYPE = "application/cloudevents+json"


class SliceName(StrEnum):
    """`job` is the top of the status; the others are fields of it."""

    JOB = "job"
    QUOTA = "quota"
    PREEMPTION = "preemption"
    CHECKPOINT = "checkpoint"
    COST = "cost"


@dataclass(frozen=True)
class Publisher:
    service: Service
    events: dict[EventType, str]


CATALOGUE = {
    SliceName.JOB: Publisher(
        Service.AI_OPERATOR,
        {
            EventType.SUBMITTED: "The job is stored.",
            EventType.UPDATED: "Its spec was edited, or what it waits for has changed.",
            EventType.BLOCKED: "It is admitted but cannot be placed; `reason` says why.",
            EventType.SCHEDULED: "An attempt has its nodes.",
            EventType.STARTED: "The attempt's first pod is ready.",
            EventType.STOPPING: "The attempt's pods are being stopped, by its `deadline`.",
            EventType.DECLINED: "A nomination for this job was not carried out.",
            EventType.RELEASED: "The attempt's last pod has ended, and its GPUs are free.",
            EventType.PREEMPTED: "The job is yielding to a higher priority, a guarantee or a"
            " reservation, or Kueue has evicted it.",
            EventType.REQUEUED: "It waits for another attempt.",
            EventType.SUSPENDED: "It was suspended.",
            EventType.RESUMED: "It was resumed.",
            EventType.SUCCEEDED: "The ranks that `succeedsWhen` asks for exited with 0.",
            EventType.FAILED: "It ran out of retries or time, or could not start.",
            EventType.CANCELLED: "It was cancelled.",
            EventType.DELETED: "It was deleted, and its pods are gone. It has every slice, as last"
            " stored.",
        },
    ),
    SliceName.QUOTA: Publisher(
        Service.QUOTA_OPERATOR,
        {
            EventType.ADMITTED: "The team may run the job now.",
            EventType.QUEUED: "The team has no room for it now.",
            EventType.REJECTED: "Its quota cannot allow or queue it, or a budget is spent.",
            EventType.HELD: "A budget has no money for it. It stops, or waits, until there is.",
        },
    ),
    SliceName.PREEMPTION: Publisher(
        Service.PRIORITY_CONTROLLER,
        {EventType.NOMINATED: "Victims were chosen to make room for this job."},
    ),
    SliceName.CHECKPOINT: Publisher(
        Service.CHECKPOINT_GUARD,
        {
            EventType.GUARDED: "A guard's settings apply from the job's next attempt.",
            EventType.CHECKPOINTED: "The attempt that is being stopped has saved its last step.",
            EventType.STALLED: "The attempt's step has not moved for `stallSeconds`.",
            EventType.LOST: "A node of the attempt has been silent for `nodeLossGraceSeconds`.",
        },
    ),
    SliceName.COST: Publisher(
        Service.COST_METER, {EventType.METERED: "An attempt has its usage record."}
    ),
}


class JobRef(NamedTuple):
    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, job: AIJob | JobSummary) -> "JobRef":
        return cls(job.namespace, job.name, job.uid)


class EventData(Record):
    """The transition, and the current state of the slice that `slice` names."""

    version: Literal[1] = 1
    """The version of this format."""
    namespace: str
    name: str
    uid: str
    slice: SliceName
    number: int
    """Orders the events of one job's slice. It counts from 1, so a gap shows a lost event."""
    attempt: int | None = None
    reason: str | None = None
    message: str | None = None

    job: JobSummary | None = None
    quota: QuotaSlice | None = None
    preemption: PreemptionSlice | None = None
    checkpoint: CheckpointSlice | None = None
    cost: CostSlice | None = None


class CloudEvent(Record):
    specversion: Literal["1.0"] = "1.0"
    id: str
    """For a job, `<uid>.<slice>.<number>`. It is the same however often the event is delivered."""
    source: str
    """`/gryvia/<service>`."""
    type: str
    """`io.gryvia.job.<type>` or `io.gryvia.budget.<type>`."""
    subject: str
    """`<namespace>/<job>`, `budgets/<name>` or `quotas/<name>`."""
    time: Timestamp
    datacontenttype: Literal["application/json"] = "application/json"

    @property
    def short_type(self) -> str:
        return self.type.rpartition(".")[2]

    @property
    @abstractmethod
    def bus_subject(self) -> str: ...

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


class Event(CloudEvent):
    """One transition of a job."""

    data: EventData

    @property
    def bus_subject(self) -> str:
        return subjects.event(self.data.namespace, self.data.name, self.short_type)


def event_id(job: JobRef, name: SliceName, number: int) -> str:
    return f"{job.uid}.{name}.{number}"


def final_slices(job: AIJob) -> dict[SliceName, Slice]:
    """The other services' slices, once `deleted` is due. Their histories outlive the job in it."""
    return _slices(job) if job.deleted_at else {}


def _slices(job: AIJob) -> dict[SliceName, Slice]:
    return {name: state for name in SliceName if (state := getattr(job.status, name, None))}


def make_event(
    job: JobRef,
    name: SliceName,
    entry: Entry,
    state: JobSummary | Slice,
    final: Mapping[SliceName, Slice] | None = None,
) -> Event:
    if isinstance(state, JobSummary):
        about = [a for a in state.attempts[:-1] if a.number == entry.attempt]
        state = state.model_copy(update={"attempts": about + state.attempts[-1:]})
    else:
        state = state.model_copy(update={"history": [entry]})
    payload: dict[str, Any] = {name: state, **job._asdict()}
    if final and entry.type == EventType.DELETED:
        payload.update(final.items())
    return Event(
        id=event_id(job, name, entry.number),
        source=f"/gryvia/{CATALOGUE[name].service}",
        type=TYPE_PREFIX + entry.type,
        subject=f"{job.namespace}/{job.name}",
        time=entry.time,
        data=EventData(
            slice=name,
            number=entry.number,
            attempt=entry.attempt,
            reason=entry.reason,
            message=entry.message,
            **payload,
        ),
    )


def stored_events(job: AIJob) -> list[Event]:
    """The events that the job's own status still records, oldest first."""
    ref, summary, final = JobRef.of(job), JobSummary.of(job), final_slices(job)
    events = [make_event(ref, SliceName.JOB, entry, summary, final) for entry in job.history]
    for name, state in _slices(job).items():
        events += [make_event(ref, name, entry, state) for entry in state.history]
    return sorted(events, key=lambda event: event.time)
