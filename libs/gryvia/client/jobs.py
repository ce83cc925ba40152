"""Finds and reads stored jobs."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from gryvia.client.api import Api
from gryvia.client.errors import GryviaError, InvalidError, NotFoundError, Notify, UnreadableError
from gryvia.schema import names
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.meta import Resource
from gryvia.schema.names import DNS_LABEL
from gryvia.schema.submission import Submission

R = TypeVar("R", bound=Resource)
Manifest = AIJob | Submission | Mapping[str, Any]
"""A job to submit. A mapping may be in any format that a job file can have."""


@dataclass(frozen=True)
class JobHandle:
    """One stored job, never a later one of the same name. Even an unreadable job has a handle."""

    namespace: str
    name: str
    uid: str
    phase: Phase
    """When the handle was made."""
    volume: str | None = None
    """The claim that it has at `/data`."""
    colony: str | None = None

    @classmethod
    def of(cls, raw: Json) -> Self:
        metadata, phase = raw["metadata"], raw.get("status", {}).get("phase")
        name = metadata["name"]
        return cls(
            namespace=metadata["namespace"],
            name=name,
            uid=metadata["uid"],
            phase=next((known for known in Phase if known == phase), Phase.PENDING),
            volume=volume_of(name, raw.get("spec", {})),
            colony=raw.get("spec", {}).get("colony"),
        )


Job = str | JobHandle | AIJob
"""A stored job: its name in the client's namespace, its handle, or the job as it was read."""


def volume_of(name: str, spec: Json) -> str | None:
    return spec.get("storageClaim") or (names.data_claim(name) if spec.get("storage") else None)


def at_home(job: AIJob) -> AIJob:
    """For what needs its pods."""
    if colony := job.spec.colony:
        raise InvalidError(
            f"{job.name} runs in the colony {colony}, and only its status and logs come here."
            " With credentials for that cluster, choose it with --context."
        )
    return job


def checked_name(what: str, name: str) -> str:
    """Names go into URLs and bus subjects, where a dot or a star would mean something."""
    if not DNS_LABEL.fullmatch(name):
        raise InvalidError(
            f'"{name}" cannot be the name of a {what}, which has up to 63 lower-case letters,'
            " digits and hyphens"
        )
    return name


def submission_of(manifest: Manifest, notify: Notify) -> Submission:
    if isinstance(manifest, Submission):
        return manifest
    if isinstance(manifest, AIJob):
        return Submission(manifest)
    from gryvia.formats import JobFileError, read_mapping  # only submitting needs it

    try:
        read = read_mapping(manifest)
    except JobFileError as error:
        raise InvalidError(str(error)) from error
    if len(read.submissions) > 1:
        raise InvalidError(f"this list holds {len(read.submissions)} jobs; submit one at a time")
    for each in read.notices:
        notify(str(each))
    return read.submissions[0]


def fetch(api: Api, namespace: str, name: str) -> Json:
    try:
        return api.get(AI_JOB, namespace, checked_name("job", name))
    except NotFoundError:
        raise missing(api, namespace, name) from None


def current(api: Api, job: JobHandle) -> AIJob | None:
    """The job as it is now, or None if it is gone."""
    try:
        raw = api.get(AI_JOB, job.namespace, job.name)
    except NotFoundError:
        return None
    return parse(AIJob, raw) if raw["metadata"]["uid"] == job.uid else None


def job_names(api: Api, namespace: str) -> list[str]:
    items = api.items(AI_JOB, namespace, only_metadata=True)
    return [item["metadata"]["name"] for item in items]


def missing(api: Api, namespace: str, name: str) -> NotFoundError:
    message = f'there is no job "{name}" in the namespace "{namespace}".'
    with suppress(GryviaError):
        if close := get_close_matches(name, job_names(api, namespace), n=1, cutoff=0.65):
            message += f' Did you mean "{close[0]}"?'
    return NotFoundError(message)


def parse(model: type[R], raw: Json) -> R:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        name = "/".join(filter(None, map(raw["metadata"].get, ("namespace", "name"))))
        phase = (raw.get("status") or {}).get("phase")
        state = f" ({phase})" if phase else ""
        raise UnreadableError(
            f"cannot read the {model.api.name} {name}{state}: {where}: {first['msg']}"
        ) from error


def parse_all(model: type[R], items: Iterable[Json], notify: Notify) -> list[R]:
    """The objects that can be read, with a notice for each of the others."""
    readable = []
    for raw in items:
        try:
            readable.append(parse(model, raw))
        except UnreadableError as error:
            notify(f"{error}. It is left out.")
    return readable
