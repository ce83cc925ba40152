"""Which nodes have fallen silent, judged by their heartbeats on the listener's own clock.

Silence proves nothing unless other nodes are being heard. When none is, the API server or the way
to it is the likelier fault, so no node counts as silent, and afterwards every node starts afresh.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

LATE = 1.5
"""In heartbeat periods."""


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A node's Lease."""

    node: str
    sent: datetime
    """By the node's clock, like the times of its pods."""
    period: timedelta


@dataclass(frozen=True, slots=True)
class Pulse:
    """What is known of one node's life."""

    last: Heartbeat | None = None
    heard_at: datetime | None = None
    """When a new heartbeat last came. One that was found at start-up may be of any age."""
    silent_since: datetime | None = None
    """Set once it is late."""
    ready: bool = True
    cordoned: bool = False
    deleted: bool = False
    revocation: str | None = None
    """That its cloud takes it back, in words."""

    def was_heard_after(self, time: datetime) -> bool:
        return self.heard_at is not None and self.heard_at > time


class Liveness:
    def __init__(self) -> None:
        self.last: dict[str, Heartbeat] = {}
        self.heard_at: dict[str, datetime] = {}
        self._counted_from: dict[str, datetime] = {}
        self._hushed_at: datetime | None = None
        """When, without another heartbeat, everyone is late."""

    def hear(self, beat: Heartbeat, now: datetime) -> None:
        if beat.node in self.last:
            if self._is_hushed(now):
                self._counted_from = dict.fromkeys(self._counted_from, now)
            self.heard_at[beat.node] = now
            self._hushed_at = now + LATE * beat.period
        self.last[beat.node] = beat
        self._counted_from[beat.node] = now

    def forget(self, node: str) -> None:
        for known in (self.last, self.heard_at, self._counted_from):
            known.pop(node, None)

    def silent_since(self, node: str, now: datetime) -> datetime | None:
        since = self._counted_from.get(node)
        if since is None or self._is_hushed(now) or now < since + LATE * self.last[node].period:
            return None
        return since

    def _is_hushed(self, now: datetime) -> bool:
        return self._hushed_at is None or now > self._hushed_at
