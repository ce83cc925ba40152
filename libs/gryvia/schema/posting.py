"""What a job's own cluster knows of its twin, the job that runs for it in a colony."""

from enum import StrEnum

from gryvia.schema.base import Record, Timestamp
from gryvia.schema.slices import CostSlice

ORIGIN_LABEL = "gryvia.io/origin"
"""On a twin: the uid of the job that it runs for."""


class Stage(StrEnum):
    SENDING = "Sending"  # a twin may exist, but it is suspended
    FOLLOWING = "Following"
    SETTLED = "Settled"  # it has ended, and its last logs and its cost are in
    GONE = "Gone"


class Posting(Record):
    """The job's twin in its colony, as last seen. Nothing here takes room or is charged at home."""

    stage: Stage = Stage.SENDING
    namespace_uid: str
    """Of the twin's namespace. It tells this colony from any that later gets its name."""
    uid: str | None = None
    """The twin's. It may run only once this is stored, and no other is made after that."""
    attempt: int | None = None
    """The number of the twin's latest."""
    placed_at: Timestamp | None = None
    """When that was placed, for as long as it holds its nodes."""
    cost: CostSlice | None = None
    """What the colony charges, at its prices."""
    problem: str | None = None
    """Why there is no news of the twin now."""
