"""A job as the operator's cache holds it."""

from dataclasses import dataclass

from pydantic import ValidationError

from gryvia.schema.base import describe
from gryvia.schema.compact import compact, compact_summary
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.summary import JobSummary

_EMPTY_SPEC = {"type": "training", "gpus": 0, "image": "none"}


@dataclass(frozen=True, slots=True)
class Stored:
    job: AIJob
    summary: JobSummary
    problem: str | None = None
    """What the models hold against a spec that the API server accepted."""


def read_job(raw: Json, known: Stored | None = None) -> Stored:
    try:
        job = AIJob.model_validate(raw)
    except ValidationError as error:
        if any(raw.get("status", {}).get(key) for key in ("attempts", "colony")):
            raise  # its pods are left alone, and counted like anyone's
        # With a spec that asks for nothing, it is rejected and announced like any other job.
        job = AIJob.model_validate(raw | {"spec": _EMPTY_SPEC})
        summary = JobSummary.of(job).model_copy(update={"wants_to_run": False})
        return Stored(job, summary, describe(error))
    is_unedited = known and known.job.metadata.generation == job.metadata.generation
    summary = JobSummary.of(job, known.summary.demand if known and is_unedited else None)
    return Stored(compact(job), compact_summary(summary))
