"""One job in full."""

from datetime import datetime

from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, Coloured, fields, table
from gryvia.schema.attempt import Attempt, Outcome
from gryvia.schema.job import AIJob
from gryvia.wording import words
from gryvia.wording.status import facts, failed_attempt


def describe(job: AIJob, now: datetime, flags: str = "") -> list[str]:
    """`flags` go into the commands that it suggests."""
    lines = fields((facts(job, now) | {"Phase": marks.phase(job)}).items())
    if attempts := job.status.attempts:
        headers = ["ATTEMPT", "OUTCOME", "PLACED", ">RUN-TIME", "NODES", "DETAIL"]
        lines += ["", *table(headers, [_attempt(attempt, now) for attempt in attempts])]
    if pointer := failed_log(job, flags):
        lines += ["", pointer]
    if job.status.endpoint:
        lines += ["", f"To reach it from this machine: gryvia port-forward {job.name}{flags}"]
    return lines


def failed_log(job: AIJob, flags: str) -> str | None:
    if not ((attempt := failed_attempt(job)) and attempt.failure):
        return None
    which = f"--replica {attempt.failure.rank} --attempt {attempt.number}"
    return f"The log of the rank that failed: gryvia logs {job.name} {which}{flags}"


def _attempt(attempt: Attempt, now: datetime) -> list[Cell]:
    colours = {Outcome.SUCCEEDED: "green", Outcome.FAILED: "red"}
    if attempt.outcome:
        outcome = Coloured(attempt.outcome, colours.get(attempt.outcome))
    else:
        outcome = Coloured("Running" if attempt.started_at else "Starting", "cyan")
    return [
        attempt.number,
        outcome,
        words.clock(attempt.scheduled_at),
        words.age(attempt.scheduled_at, attempt.released_at or now),
        words.some(list(dict.fromkeys(filter(None, attempt.nodes)))),
        attempt.message,
    ]
