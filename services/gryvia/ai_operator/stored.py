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
    """Until the job is edited, the spec and the demand that are `known` of it serve again."""
    generation = raw["metadata"].get("generation", 1)
    if known and (known.problem or known.job.metadata.generation != generation):
        known = None
    try:
        job = AIJob.model_validate(raw | {"spec": known.job.spec} if known else raw)
    except ValidationError as error:
        if any(raw.get("status", {}).get(key) for key in ("attempts", "colony")):
            raise  # its pods are left alone, and counted like anyone's
        # With a spec that asks for nothing, it is rejected and announced like any other job.
        job = AIJob.model_validate(raw | {"spec": _EMPTY_SPEC})
        summary = JobSummary.of(job).model_copy(update={"wants_to_run": False})
        return Stored(job, summary, describe(error))
    summary = JobSummary.of(job, known.summary.demand if known else None)
    return Stored(compact(job), compact_summary(summary))
