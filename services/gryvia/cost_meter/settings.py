"""The cost-meter's own settings."""

from datetime import timedelta

from pydantic import Field

from gryvia.runtime.settings import Settings

SHORTEST_RECORD_DAYS = 7


class MeterSettings(Settings):
    meter_seconds: float = Field(60, ge=1, le=3600)
    """How often the 60 stalest records of running pods are updated. A shorter run has just one."""
    backup_seconds: float = Field(300, ge=1, le=300)
    """How long changed records wait to be copied out of their namespace, all in one write."""
    record_days: int = Field(35, ge=SHORTEST_RECORD_DAYS, le=3650)
    """How long a record is kept before it is rolled up. At least twice the events' retention."""

    @property
    def record_life(self) -> timedelta:
        # While the stream can still repeat an attempt's release, only its record says that it has
        # been charged. An event may be published until it is one retention old, and lasts another.
        return timedelta(hours=max(self.record_days * 24, 2 * self.event_retention_hours))
