"""What time and money were spent on."""

from collections.abc import Sequence

from gryvia.accounting.reports import Sum
from gryvia.schema.cost import Work

WORK = {
    Work.USEFUL: "useful work",
    Work.START_UP: "start-up",
    Work.PREEMPTION: "lost to preemption",
    Work.FAULTS: "lost to faults",
    Work.STALLS: "lost to stalls",
    Work.UNKNOWN: "unknown",
}
LOST = (Work.PREEMPTION, Work.FAULTS, Work.STALLS)


def share(parts: Sequence[Sum], whole: Sum) -> str | None:
    """Of the hours, which unlike money can always be added."""
    if not whole.gpu_hours:
        return None
    fraction = sum(part.gpu_hours for part in parts) / whole.gpu_hours
    return "<1%" if 0 < fraction * 100 < 1 else f"{fraction:.0%}"
