"""How far a job has come, in few enough lines to be drawn again and again."""

from datetime import datetime

from gryvia.cli.views.jobs import progress
from gryvia.cli.views.table import Cell, fields
from gryvia.schema.checkpoint import Progress
from gryvia.schema.job import AIJob
from gryvia.schema.units import format_duration
from gryvia.wording import words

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
    checkpoint = job.status.checkpoint
    if not (checkpoint and checkpoint.progress):
        return None
    latest, active = checkpoint.progress[-1], job.status.active_attempt
    step = latest.resumed_from if latest.step is None else latest.step
    parts, left = [str(step)], None
    if total := latest.total_steps:
        left, part = max(total - step, 0), min(step / total, 1)
        drawn = f"[{'#' * int(part * _BAR_WIDTH):-<{_BAR_WIDTH}}] " if bar else ""
        parts = [f"{drawn}{step} of {total} ({int(part * 100)}%)"]
    if active and active.number == latest.attempt and latest.training and (pace := _pace(latest)):
        parts.append(f"{1 / pace:,.1f} a second" if pace < 1 else f"{pace:,.1f}s each")
        if left:
            parts.append(f"{format_duration(left * pace)} left")
    return ", ".join(parts)


def _pace(latest: Progress) -> float | None:
    """Seconds a step, saves included. A restart within the attempt would distort that mean."""
    if latest.restarts or not (latest.step and latest.step_at and latest.began_at):
        return max(latest.step_seconds, default=None)
    taken = latest.step - latest.resumed_from
    return max((latest.step_at - latest.began_at).total_seconds(), 0) / taken if taken > 0 else None


def _saved(job: AIJob) -> str | None:
    checkpoint = job.status.checkpoint
    step = checkpoint.last_committed_step if checkpoint else None
    return None if step is None else f"up to step {step}"
