"""How far a job has come, in few enough lines to be drawn again and again."""

from datetime import datetime

from gryvia.cli.views.jobs import progress
from gryvia.cli.views.table import Cell, fields
from gryvia.schema.job import AIJob
from gryvia.wording import words
from gryvia.wording.steps import Headway

_BAR_WIDTH = 20


def frame(job: AIJob, now: datetime) -> list[str]:
    spec, status = job.spec, job.status
    active, ran = status.active_attempt, words.run_time(job, now)
    facts: list[tuple[str, Cell]] = [
        ("Size", words.demand(job)),
        ("Nodes", words.some(list(dict.fromkeys(active.nodes))) if active else None),
        ("Ready", f"{status.replicas_ready} of {len(active.nodes)}" if active else None),
        ("Endpoint", status.endpoint),
        ("Waiting", None if status.attempts else words.age(job.created, now)),
        ("Run time", f"{ran} of {spec.timeout}" if ran and spec.timeout else ran),
        ("Retries", f"{status.retries} of {spec.retry_limit}" if status.retries else None),
        ("Step", steps(job, bar=True)),
        ("Saved", _saved(job)),
    ]
    return [progress(job), *fields(facts)]


def line(job: AIJob) -> str:
    """For a file or a pipe. It holds nothing that changes with time alone."""
    return f"{progress(job)} Step {step}." if (step := steps(job)) else progress(job)


def steps(job: AIJob, *, bar: bool = False) -> str | None:
    """As in `300 of 1200 (25%), 2.5 a second, 6m left`."""
    if not (headway := Headway.of(job)):
        return None
    text = ", ".join([str(headway), *headway.outlook])
    if not bar or headway.part is None:
        return text
    return f"[{'#' * int(headway.part * _BAR_WIDTH):-<{_BAR_WIDTH}}] {text}"


def _saved(job: AIJob) -> str | None:
    checkpoint = job.status.checkpoint
    step = checkpoint.last_committed_step if checkpoint else None
    return None if step is None else f"up to step {step}"
