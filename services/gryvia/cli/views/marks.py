"""Phases in colour, and the items of lists."""

from gryvia.cli.terminal import plain
from gryvia.cli.views.table import Coloured
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase

_COLOURS = {
    Phase.RUNNING: "cyan",
    Phase.SUCCEEDED: "green",
    Phase.FAILED: "red",
    Phase.REJECTED: "red",
    Phase.CANCELLED: None,
    Phase.SUSPENDED: None,
}


def phase(job: AIJob) -> Coloured:
    if job.is_deleting:
        return Coloured("Deleting", "yellow")
    return coloured(job.status.phase)


def coloured(phase: Phase) -> Coloured:
    return Coloured(phase, _COLOURS.get(phase, "yellow"))


def point(finding: str, action: str) -> list[str]:
    """An item of a list, and what to do about it."""
    return [f"- {plain(finding)}", f"  {plain(action)}"]
