"""Requests and replies on the bus, and the writes that they stand for.

A client without a bus makes the same writes itself, so both paths give the same result.
"""

import base64
import hashlib
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from gryvia.schema import names
from gryvia.schema.base import DnsLabel, Input, Record, Timestamp
from gryvia.schema.events import Event
from gryvia.schema.job import GENERATED_SUFFIX, MAX_SUBMITTER, AIJob, Submitter
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import Json

MAX_JOB_BYTES = 512 * 1024
"""The largest job, as JSON. It leaves room for the status in etcd, and fits one NATS message."""

Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]{1,128}$")]
_AUTHORS_METADATA = ("generateName", "labels", "annotations", "finalizers", "ownerReferences")


class Submit(Input):
    """Stores a job in the subject's namespace."""

    version: Literal[1] = 1
    key: Key
    """Chosen by the caller. Sending the same job and key again stores nothing more."""
    job: Json
    """A GryviaAIJob."""
    submitter: str | None = Field(None, min_length=1, max_length=MAX_SUBMITTER)
    """Who the caller says they are. The job records it as not verified."""


class Cancel(Input):
    """Cancels a job. One that has finished stays as it is."""

    version: Literal[1] = 1
    key: Key | None = None
    """Optional, because cancelling twice does no harm."""
    name: DnsLabel
    uid: str | None = None
    """If given, a newer job of the same name is left alone."""


class Replay(Input):
    """Reads a page of the namespace's events from the stream."""

    version: Literal[1] = 1
    job: DnsLabel | None = None
    """Only events of jobs with this name."""
    since: Timestamp | None = None
    """Only events that were published from this time on."""
    after: int = Field(0, ge=0)
    """The `position` of the previous page."""


class Refusal(StrEnum):
    INVALID = "Invalid"
    ALREADY_EXISTS = "AlreadyExists"
    TERMINATING = "Terminating"  # a job of that name is being deleted; try again shortly
    NOT_FOUND = "NotFound"
    FORBIDDEN = "Forbidden"
    UNAVAILABLE = "Unavailable"  # it may or may not be stored; try again with the same key


class Reply(Record):
    """The answer to a command or a query. For a command, `ok` means stored in Kubernetes."""

    version: Literal[1] = 1
    ok: bool
    error: Refusal | None = None
    message: str | None = None
    """What went wrong."""
    name: str | None = None
    """The job that a command stored or cancelled."""
    uid: str | None = None
    phase: Phase | None = None
    """Its phase when the command was stored."""
    events: list[Event] | None = None
    """A page of a replay."""
    position: int | None = None
    """Where the next page starts."""
    more: bool | None = None
    """Whether there is a next page now."""

    @classmethod
    def refused(cls, error: Refusal, message: str) -> "Reply":
        return cls(ok=False, error=error, message=message)

    @classmethod
    def stored(cls, raw: Json) -> "Reply":
        metadata = raw["metadata"]
        phase = raw.get("status", {}).get("phase", Phase.PENDING)
        return cls(ok=True, name=metadata["name"], uid=metadata["uid"], phase=phase)


def submission(job: AIJob, namespace: str, key: str, by: Submitter | None = None) -> Json:
    """The object to create. A generated name derives from the key, so a repeat finds it again."""
    given = job.metadata.to_json()
    metadata = {field: given[field] for field in _AUTHORS_METADATA if field in given}
    suffix = base64.b32encode(hashlib.sha256(key.encode()).digest()).decode().lower()
    # A job that was copied from another still names that one's submitter.
    annotations = {
        k: v for k, v in job.metadata.annotations.items() if k not in names.SUBMITTER_ANNOTATIONS
    }
    annotations |= {names.SUBMIT_KEY_ANNOTATION: key, **(by.annotations if by else {})}
    metadata |= {
        "name": job.name or f"{job.metadata.generate_name}{suffix[:GENERATED_SUFFIX]}",
        "namespace": namespace,
        "annotations": annotations,
        # Set here, it saves the operator a write.
        "finalizers": sorted({*job.metadata.finalizers, names.FINALIZER}),
    }
    return AIJob.api.manifest(metadata, spec=job.spec.to_json())


def reply_for_existing(existing: Json, key: str) -> Reply:
    """The answer to a submit whose name is taken, perhaps by an earlier try of the same submit."""
    metadata = existing["metadata"]
    name = metadata["name"]
    if metadata.get("annotations", {}).get(names.SUBMIT_KEY_ANNOTATION) == key:
        return Reply.stored(existing)
    if "deletionTimestamp" in metadata:
        return Reply.refused(Refusal.TERMINATING, f'job "{name}" is still being deleted')
    return Reply.refused(
        Refusal.ALREADY_EXISTS,
        f'job "{name}" already exists; choose another name, use metadata.generateName,'
        f" or run: gryvia delete job {name}",
    )


def cancellation(uid: str | None) -> Json:
    """The merge patch that cancels a job. The API server refuses it if the uid differs."""
    annotations = {names.CANCEL_ANNOTATION: "true"}
    return {"metadata": {"annotations": annotations} | ({"uid": uid} if uid else {})}


def refusal_for(status: int) -> Refusal:
    """What an HTTP status from the API server means to the sender of a command."""
    match status:
        case 400 | 413 | 422:
            return Refusal.INVALID
        case 401 | 403:
            return Refusal.FORBIDDEN
        case 404:
            return Refusal.NOT_FOUND
        case _:
            return Refusal.UNAVAILABLE
