"""Jobs in tables, and in one line."""

from collections.abc import Sequence
from datetime import UTC, datetime

from gryvia.cli.terminal import paint, plain
from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, table
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.words import figure
from gryvia.wording import words


def listing(jobs: Sequence[AIJob], now: datetime, *, namespaces: bool) -> list[str]:
    headers = ["NAME", "TYPE", "PHASE", ">GPUS", "GPU-TYPE", ">RUN-TIME", ">COST", ">AGE"]
    rows: list[list[Cell]] = [
        [
            job.name,
            job.spec.type,
            marks.phase(job),
            words.gpus(job),
            words.gpu_type(job),
            words.run_time(job, now),
            words.cost_of(job),
            words.age(job.created, now),
        ]
        for job in jobs
    ]
    return _table(headers, rows, jobs if namespaces else None)


def progress(job: AIJob) -> str:
    message = f": {plain(job.status.message)}" if job.status.message else "."
    return f"{job.name} is {paint(job.status.phase, marks.phase(job).colour)}{message}"


def outcome(job: AIJob) -> str:
    """As in `train Succeeded after 2m (0.53 GPU-hours, 1.33 USD).`"""
    status = job.status
    if not status.phase.is_final:
        return progress(job)
    line = f"{job.name} {paint(status.phase, marks.phase(job).colour)}"
    if ran := words.run_time(job, status.completion_time or datetime.now(UTC)):
        line += f" after {ran}"
    if status.charges and (cost := words.cost_of(job)):
        line += f" ({figure(status.charges.gpu_hours)} GPU-hours, {plain(cost)})"
    is_expected = status.phase is Phase.SUCCEEDED or (
        status.phase is Phase.CANCELLED and job.wants_cancel
    )
    explain = not is_expected and status.message
    return f"{line}: {plain(status.message)}" if explain else f"{line}."


def _table(headers: list[str], rows: list[list[Cell]], jobs: Sequence[AIJob] | None) -> list[str]:
    if jobs is None:
        return table(headers, rows)
    with_namespace = [[job.namespace, *row] for job, row in zip(jobs, rows, strict=True)]
    return table(["NAMESPACE", *headers], with_namespace)
