"""When jobs will start: one job's outlook, and the queue."""

from datetime import datetime

from gryvia.cli.terminal import paint, plain
from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, fields, table
from gryvia.schema.job_status import Phase
from gryvia.schema.outlook import (
    Basis,
    Outlook,
    Queue,
    Waiter,
)
from gryvia.wording import outlook as wording
from gryvia.wording import words


def describe(outlook: Outlook, flags: str = "") -> list[str]:
    """`flags` go into the commands that it suggests."""
    lines = [f"{_subject(outlook)} {plain(wording.headline(outlook))}"]
    facts = wording.facts(outlook)
    if any(value for _, value in facts):
        lines += ["", *fields(facts)]
    if outlook.remedies:
        lines += ["", "Each of these was checked, and would start it sooner:"]
        for remedy in outlook.remedies:
            lines += marks.point(
                wording.promise(remedy, outlook.as_of), wording.how(remedy, outlook, flags)
            )
    return lines


def queue(line: Queue, *, namespaces: bool) -> list[str]:
    headers = ["NAME", "PHASE", ">PRIORITY", ">GPUS", "GPU-TYPE", ">AGE", ">PLACE", "START"]
    rows = (_row(each, line.as_of)[0 if namespaces else 1 :] for each in line.items)
    return table([*(["NAMESPACE"] if namespaces else []), *headers, "REASON"], rows)


def _row(waiter: Waiter, now: datetime) -> list[Cell]:
    each = f"{waiter.pods}x{waiter.gpus / waiter.pods:g}"
    is_even = waiter.pods > 1 and not waiter.gpus % waiter.pods
    is_due = waiter.phase is Phase.SCHEDULING or waiter.basis is Basis.FREE_ROOM
    start = f"~{wording.roughly(waiter.start, now).replace(' ', '-')}" if waiter.start else None
    return [
        waiter.namespace,
        waiter.name,
        marks.coloured(waiter.phase),
        waiter.priority,
        each if is_even else f"{waiter.gpus:g}",
        ",".join(waiter.gpu_types),
        words.age(waiter.created, now),
        waiter.position,
        "now" if is_due else start,
        waiter.message,
    ]


def _subject(outlook: Outlook) -> str:
    name, phase = plain(outlook.name), outlook.phase
    if not phase:
        return f"{name}:"
    verb = "is" if outlook.uid else "would be"
    return f"{name} {verb} {paint(*marks.coloured(phase))}."
