"""What a platform team may tune in the way that the cluster is shared."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Policy:
    min_run: timedelta = timedelta(minutes=10)
    """How long an attempt is safe from preemption."""
    reserve_gang_after: timedelta = timedelta(minutes=1)
    """How long a job that needs several nodes waits before it gets a reservation."""
    reserve_after: timedelta = timedelta(days=1)
    """How long any other job waits for one, while no job of its shape starts."""
    single_gpu_boost: float = 100
    """A job of one GPU or less takes its turn as if its team had used this many times less."""
