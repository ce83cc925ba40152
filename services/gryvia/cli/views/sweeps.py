"""Sweeps in tables."""

from collections.abc import Sequence
from datetime import datetime

from gryvia.cli.terminal import plain
from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, table
from gryvia.client.sweeps import Sweep, member_of
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.words import count
from gryvia.wording import words

WIDEST_VALUE = 40


def listing(sweeps: Sequence[Sweep], now: datetime) -> list[str]:
    rows: list[list[Cell]] = [
        [it.name, it.size, it.max_parallel, _cost(it), words.age(it.created, now), _phases(it)]
        for it in sweeps
    ]
    return table(["NAME", ">JOBS", ">MAX-PARALLEL", ">COST", ">AGE", "PHASES"], rows)


def members(sweep: Sweep, now: datetime) -> list[str]:
    keys = list(dict.fromkeys(key for job in sweep.jobs for key in member_of(job).parameters))
    rows: list[list[Cell]] = [
        [
            job.name,
            *(_short(member_of(job).parameters.get(key, "")) for key in keys),
            marks.phase(job),
            words.run_time(job, now),
            words.cost_of(job),
        ]
        for job in sweep.jobs
    ]
    headers = (plain(key).upper().lstrip(">") for key in keys)
    return table(["NAME", *headers, "PHASE", ">RUN-TIME", ">COST"], rows)


def summary(sweep: Sweep) -> str:
    """As in `6 jobs, at most 2 at a time: 4 Pending, 2 Running. Cost: 1.20 USD.`"""
    limit = f", at most {sweep.max_parallel} at a time" if sweep.max_parallel else ""
    cost = f" Cost: {plain(_cost(sweep))}." if _cost(sweep) else ""
    return f"{count(len(sweep.jobs), 'job')}{limit}: {_phases(sweep)}.{cost}"


def as_data(sweep: Sweep) -> Json:
    return {
        "name": sweep.name,
        "size": sweep.size,
        "maxParallel": sweep.max_parallel,
        "phases": {str(phase): number for phase, number in sweep.phases.items()},
        "costs": {currency: float(total) for currency, total in sweep.costs.items()},
        "unpricedGpuHours": float(sweep.unpriced_gpu_hours),
        "jobs": [_member_data(job) for job in sweep.jobs],
    }


def _member_data(job: AIJob) -> Json:
    cost = job.status.cost.to_json() if job.status.cost else {}
    return {
        "name": job.name,
        "parameters": member_of(job).parameters,
        "phase": str(job.status.phase),
        "cost": cost.get("total"),
        "currency": cost.get("currency"),
    }


def _phases(sweep: Sweep) -> str:
    return ", ".join(f"{number} {phase}" for phase, number in sweep.phases.items())


def _cost(sweep: Sweep) -> str:
    return words.money(sweep.costs, sweep.unpriced_gpu_hours)


def _short(value: str) -> str:
    """The end of a long value is what tells paths apart."""
    return value if len(value) <= WIDEST_VALUE else f"...{value[3 - WIDEST_VALUE :]}"
