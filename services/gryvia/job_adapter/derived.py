"""The GryviaAIJob that stands for a source, and how it follows the source's edits."""

import re
from dataclasses import dataclass, field

from gryvia.formats import JobFileError, Problem, read_mapping
from gryvia.job_adapter.source import Source
from gryvia.schema import kinds, names
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json, Kind
from gryvia.schema.words import clipped

ADAPTED_LABEL = "gryvia.io/adapted"
GENERATION_ANNOTATION = "gryvia.io/source-generation"

_PRIVATE = re.compile(r"\b(env|command|args|scriptPath|wandbApiKey)\b")
_QUOTED = re.compile(r'".*"')


class InvalidSourceError(Exception):
    pass


@dataclass(frozen=True)
class Derived:
    manifest: Json = field(repr=False)
    companions: tuple[Json, ...] = field(repr=False)
    notices: list[str]


def derive(kind: Kind, source: Source) -> Derived:
    try:
        read = read_mapping(kind.manifest(source.metadata, spec=source.spec))
    except JobFileError as error:
        problems = "; ".join(map(_without_values, error.problems))
        raise InvalidSourceError(clipped(f"This {kind.name} cannot run. {problems}")) from None
    # The adapter may create Secrets and not read them, so each name is used once.
    submission = read.submissions[0].named_for(f"{source.uid}/{source.generation}")
    manifest = submission.job.to_json()
    # The source expires, and takes the job along. The other way, its end could go unseen.
    manifest["spec"].pop("ttlSecondsAfterFinished", None)
    metadata = manifest["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | {ADAPTED_LABEL: kind.name}
    annotations = {
        k: text
        for k, text in metadata["annotations"].items()
        if k not in names.SUBMITTER_ANNOTATIONS
    }
    metadata["annotations"] = annotations | {GENERATION_ANNOTATION: str(source.generation)}
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": source.name}
    metadata["ownerReferences"] = [owner | {"uid": source.uid, "controller": True}]
    notices = [clipped(_without_values(notice)) for notice in read.notices]
    return Derived(manifest, submission.companions, notices)


def _without_values(problem: Problem) -> str:
    """Unlike a terminal, a status and an Event are read by others."""
    if not _PRIVATE.search(problem.field):
        return f"{problem.field}: {problem.message}".removeprefix(": ")
    has_value = _QUOTED.search(problem.message)
    return f"{problem.field}: {'see gryvia validate' if has_value else problem.message}"


def source_of(metadata: Json) -> str | None:
    """The uid of the source that a job with this metadata stands for. A copy stands for none."""
    owners = metadata.get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner["name"] == metadata["name"]), None)


def is_behind(job: AIJob, source: Source) -> bool:
    """Only an edit of the source changes the job, so that `gryvia suspend` is not undone."""
    seen = job.metadata.annotations.get(GENERATION_ANNOTATION, "")
    return not seen.isdecimal() or int(seen) < source.generation


def edited_spec(job: AIJob, wanted: Json) -> tuple[Json, str | None]:
    """The job's spec after an edit of its source, and what could not follow."""
    spec = job.spec.to_json()
    wanted = wanted | {key: spec[key] for key in ("priority",) if key in spec}
    if not (job.status.attempts or job.status.phase.is_final):
        return wanted, None
    spec = {key: value for key, value in spec.items() if key != "suspend"}
    spec |= {key: wanted[key] for key in ("suspend",) if key in wanted}
    if spec == wanted:
        return spec, None
    return spec, (
        f"Its {kinds.AI_JOB.name} has started, and follows nothing but suspend and the time to"
        " live. To run the new spec, delete this object and apply it again."
    )


def edit_patch(job: AIJob, source: Source, spec: Json) -> list[Json]:
    """A JSON patch, since a merge would keep the fields that the edit removed."""
    annotations = job.metadata.annotations | {GENERATION_ANNOTATION: str(source.generation)}
    values = {
        "/metadata/resourceVersion": job.metadata.resource_version,
        "/metadata/annotations": annotations,
        "/spec": spec,
    }
    return [{"op": "add", "path": path, "value": value} for path, value in values.items()]
