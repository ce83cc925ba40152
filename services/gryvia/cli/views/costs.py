"""What teams and jobs have spent, and on what."""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from gryvia.accounting.reports import CostReport, Dimension, Idle, Line, Spend, Sum
from gryvia.cli.views.table import Cell, table
from gryvia.schema.cost import Work
from gryvia.schema.words import figure
from gryvia.wording import words
from gryvia.wording.costs import LOST, WORK, share

FIELDS: dict[Dimension, tuple[str, ...]] = {
    "job": ("namespace", "job"),
    "submitter": ("submitter",),
    "project": ("project",),
    "gpu-type": ("gpu_type",),
}
_AMOUNTS = (">GPU-HOURS", ">COST")


def report(costs: CostReport, zone: tzinfo) -> list[str]:
    parts = [
        _lines(costs.lines, costs.by) if costs.lines else [],
        _teams(costs) if costs.teams else [],
        _work(costs.total) if costs.total.gpu_hours else [],
        _idle(costs.idle) if costs.idle else [],
        list(_notes(costs, zone)),
    ]
    return [line for part in parts if part for line in ("", *part)][1:]


def period(costs: CostReport, zone: tzinfo) -> str:
    return f"{_clock(costs.start, zone)} up to {_clock(costs.end, zone)}, {zone}"


def _lines(lines: Sequence[Line], by: Sequence[Dimension]) -> list[str]:
    fields = [field for dimension in by for field in FIELDS[dimension]]
    headers = ["TEAM", *(field.upper().replace("_", "-") for field in fields), ">ATTEMPTS"]
    rows: list[list[Cell]] = [
        [
            _team(line),
            *(_field(line, field) for field in fields),
            line.attempts or None,
            *_amounts(line),
            *_shares(line),
        ]
        for line in lines
    ]
    return table([*headers, *_AMOUNTS, ">USEFUL", ">START-UP", ">LOST", ">UNKNOWN"], rows)


def _field(line: Line, field: str) -> Cell:
    value: str | None = getattr(line, field)
    return "(rolled up)" if field == "job" and not value and line.rolled_up else value


def _shares(line: Line) -> Iterator[Cell]:
    for kinds in ((Work.USEFUL,), (Work.START_UP,), LOST, (Work.UNKNOWN,)):
        parts = [line.work[kind] for kind in kinds if kind in line.work]
        yield share(parts, line) if parts else None


def _teams(costs: CostReport) -> list[str]:
    rows: list[list[Cell]] = [
        [_team(team), team.job_count or None, *_amounts(team)] for team in costs.teams
    ]
    if len(rows) > 1:
        rows.append(["(total)", costs.total.job_count, *_amounts(costs.total)])
    return table(["TEAM", ">JOBS", *_AMOUNTS], rows)


def _work(total: Spend) -> list[str]:
    rows = ([WORK[kind], *_amounts(it), share([it], total)] for kind, it in total.work.items())
    return table(["SPENT-ON", *_AMOUNTS, ">SHARE"], rows)


def _idle(idle: Sequence[Idle]) -> list[str]:
    return table(["IDLE", *_AMOUNTS], ([pool.gpu_type, *_amounts(pool)] for pool in idle))


def _notes(costs: CostReport, zone: tzinfo) -> Iterator[str]:
    total, idle = costs.total, costs.idle or []
    yield f"From {period(costs, zone)}."
    if idle and idle[0].since > costs.start:
        yield f"Idle time is known from {_clock(idle[0].since, zone)}."
    if total.running:
        yield "What is still running is counted up to when it was last metered."
    if Work.UNKNOWN in total.work:
        yield "Unknown is the time of pods that reported no steps through gryvia.checkpoint."
    if any(it.unpriced_gpu_hours for it in (total, *idle)):
        yield "Unpriced hours are of a GPU type that had no GryviaGpuSku at the time."
    if total.rolled_up:
        yield "Old usage is rolled up by the day of UTC, and no longer known by job."
    if total.estimated:
        yield "~ marks hours that are partly estimated, because a pod ended unseen."


def _team(line: Line) -> str:
    return f"{line.team} (unmanaged)" if line.unmanaged else line.team


def _amounts(amounts: Sum) -> list[Cell]:
    mark = "~" if isinstance(amounts, Spend) and amounts.estimated else ""
    hours = f"{mark}{figure(amounts.gpu_hours)}"
    return [hours, words.money(amounts.cost, amounts.unpriced_gpu_hours)]


def _clock(time: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"
