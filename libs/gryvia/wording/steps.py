"""How far a job's trainer has come."""

from dataclasses import dataclass
from typing import Self

from gryvia.schema.checkpoint import Progress
from gryvia.schema.job import AIJob
from gryvia.schema.units import format_duration


@dataclass(frozen=True)
class Headway:
    step: int
    total: int | None
    pace: float | None
    """Seconds a step, while it trains."""

    @classmethod
    def of(cls, job: AIJob) -> Self | None:
        checkpoint = job.status.checkpoint
        if not (checkpoint and checkpoint.progress):
            return None
        latest, active = checkpoint.progress[-1], job.status.active_attempt
        trains = active and active.number == latest.attempt and latest.training
        step = latest.resumed_from if latest.step is None else latest.step
        return cls(step, latest.total_steps, _pace(latest) if trains else None)

    @property
    def part(self) -> float | None:
        return min(self.step / self.total, 1) if self.total else None

    @property
    def outlook(self) -> list[str]:
        """As in `2.5 a second` and `6m left`."""
        if not (pace := self.pace):
            return []
        speed = f"{1 / pace:,.1f} a second" if pace < 1 else f"{pace:,.1f}s each"
        left = max((self.total or 0) - self.step, 0)
        return [speed, f"{format_duration(left * pace)} left"] if left else [speed]

    def __str__(self) -> str:
        if self.part is None:
            return str(self.step)
        return f"{self.step} of {self.total} ({int(self.part * 100)}%)"


def _pace(latest: Progress) -> float | None:
    """Seconds a step, saves included. A restart within the attempt would distort that mean."""
    if latest.restarts or not (latest.step and latest.step_at and latest.began_at):
        return max(latest.step_seconds, default=None)
    taken = latest.step - latest.resumed_from
    return max((latest.step_at - latest.began_at).total_seconds(), 0) / taken if taken > 0 else None
