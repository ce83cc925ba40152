"""Fair share, derived from usage records and from the jobs and pods that are known.

All that was used before a horizon is one faded sum for each namespace and GPU type, taken from the
records. What came after it is kept by attempt, whether the job told of it or its record, so
whatever is told twice counts once. Those that ended a while ago are folded into a second sum, so
that finished jobs take no memory. Teams and prices are applied last, as they are now.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gryvia.scheduling.fair_share import Fading, FairShare, rate
from gryvia.schema.attempt import Attempt
from gryvia.schema.cost import Span, UsageRecord, UsageSpec
from gryvia.schema.quota import Teams
from gryvia.schema.summary import JobSummary

_HOUR = timedelta(hours=1)
_INSTANT = timedelta(seconds=1)
_NEVER = datetime.max.replace(tzinfo=UTC)

Pool = tuple[str, str | None]
"""A namespace and a GPU type."""


class Stint(NamedTuple):
    """So many GPUs, held evenly over a time."""

    pool: Pool
    gpus: float
    start: datetime
    end: datetime | None = None
    is_final: bool = False
    """Whether its end is known, and not just when it was last heard of."""

    @classmethod
    def spread(cls, pool: Pool, gpu_hours: float, start: datetime, end: datetime) -> "Stint":
        end = max(end, start + _INSTANT)
        return cls(pool, gpu_hours / ((end - start) / _HOUR), start, end)

    @classmethod
    def of(cls, namespace: str, attempt: Attempt) -> "Stint":
        """Once it is released, as its record will have it."""
        pool, runs = (namespace, attempt.gpu_type), attempt.runs
        if attempt.is_active:
            return cls(pool, attempt.gpus, attempt.scheduled_at)
        start = min((run.start for run in runs), default=attempt.scheduled_at)
        end = max((run.end for run in runs), default=start)
        return cls.spread(pool, attempt.gpu_seconds / 3600, start, end)._replace(is_final=True)

    def faded(self, fading: Fading, since: datetime, until: datetime) -> float:
        """Its GPU-hours between these times, as far as they count at the second."""
        start, end = max(self.start, since), min(self.end or until, until)
        if end <= start:
            return 0
        return self.gpus * fading.hours(end - start) * fading.left(until - end)


class Reading:
    """One pass over the usage records, which keeps a single number of each old one."""

    def __init__(self, fading: Fading, horizon: datetime) -> None:
        self.horizon = horizon
        self.recent: dict[tuple[str, str], UsageSpec] = {}
        self._fading = fading
        self._hours: dict[Pool, dict[str, float]] = defaultdict(dict)
        self._replaced: set[tuple[str, str]] = set()

    def take(self, record: UsageRecord) -> None:
        """While records are moved or rolled up, two may stand for the same time."""
        usage, (origin, name) = record.spec, record.key
        pool = origin, usage.gpu_type
        parts: list[Span] | list[UsageSpec] = (usage.roll_up and usage.spans) or [usage]
        stints = (Stint.spread(pool, float(it.gpu_hours), it.start, it.end) for it in parts)
        hours = self._hours[pool]
        faded = sum(it.faded(self._fading, it.start, self.horizon) for it in stints)
        hours[name] = max(faded, hours.get(name, 0))
        if usage.roll_up:
            self._replaced.update((origin, each) for each in usage.roll_up.replaced)
        elif usage.end > self.horizon:
            self.recent[record.key] = usage

    def settled(self) -> dict[Pool, float]:
        """GPU-hours, as far as they have faded at the horizon."""
        return {
            pool: sum(it for name, it in hours.items() if (pool[0], name) not in self._replaced)
            for pool, hours in self._hours.items()
        }


class UsageHistory:
    def __init__(self, half_life: timedelta, now: datetime, horizon: datetime) -> None:
        self.fading = Fading(half_life)
        self._began = now
        self._horizon = horizon
        self._settled: dict[Pool, float] = {}
        self._folded: dict[Pool, float] = {}
        self._folded_until = horizon
        self._recent: dict[Hashable, Stint] = {}
        self._teams = Teams()
        self._prices: Mapping[str, float] = {}
        self._shares: FairShare | None = None

    def shares(self, teams: Teams, prices: Mapping[str, float]) -> FairShare:
        """Kept current until the teams, the prices or the reading change."""
        is_same = teams.same_as(self._teams) and prices == self._prices
        self._teams, self._prices = teams, prices
        if self._shares is None or not is_same:
            self._shares = shares = FairShare(self.fading.half_life)
            for sums, at in ((self._settled, self._horizon), (self._folded, self._folded_until)):
                for (namespace, gpu_type), hours in sums.items():
                    shares.add(teams.of(namespace).key, rate(hours, gpu_type, prices), at)
            for stint in self._recent.values():
                self._enter(stint, 1)
        return self._shares

    def track_job(self, job: JobSummary, gone: bool, now: datetime) -> None:
        for attempt in job.attempts:
            key = job.uid, attempt.number
            self._end((job.uid, attempt.number - 1), attempt.scheduled_at)  # if that went unheard
            is_recent = (attempt.released_at or now) > self._horizon
            if attempt.gpus and (is_recent or key in self._recent):
                stint = Stint.of(job.namespace, attempt)
                if key in self._recent or (stint.end or _NEVER) > self._folded_until:
                    self._put(key, stint)
            if gone:
                self._end(key, now)

    def track_pod(self, uid: str, pool: Pool, gpus: float, now: datetime) -> None:
        """One that is not Gryvia's counts from when it is first seen until it holds no GPUs."""
        known = self._recent.get(uid)
        if gpus:
            self._put(uid, Stint(pool, gpus, known.start if known else now))
        else:
            self._end(uid, now)

    def fold(self, until: datetime) -> None:
        """Keep only the sum of the attempts that had ended by then, and hear no more of them."""
        if until <= self._folded_until:
            return
        left = self.fading.left(until - self._folded_until)
        folded = defaultdict(float, {pool: hours * left for pool, hours in self._folded.items()})
        for key, stint in list(self._recent.items()):
            if stint.is_final and stint.end and stint.end <= until:
                folded[stint.pool] += stint.faded(self.fading, self._horizon, until)
                del self._recent[key]
        self._folded, self._folded_until = dict(folded), until

    def adopt(self, reading: Reading) -> None:
        self._horizon = self._folded_until = horizon = reading.horizon
        self._settled, self._folded, self._shares = reading.settled(), {}, None
        self._recent = {
            key: stint for key, stint in self._recent.items() if (stint.end or _NEVER) > horizon
        }
        for key, usage in reading.recent.items():
            pool = key[0], usage.gpu_type
            stint = Stint.spread(pool, float(usage.gpu_hours), usage.start, usage.end)
            if usage.unmanaged:  # from then on, the pod itself was seen
                self._recent[key] = stint._replace(end=min(usage.end, self._began))
            elif usage.outcome:
                self._recent[usage.job_uid or key, usage.attempt] = stint._replace(is_final=True)
            else:
                self._recent.setdefault((usage.job_uid or key, usage.attempt), stint)

    def _end(self, key: Hashable, at: datetime) -> None:
        if (known := self._recent.get(key)) and not known.end:
            self._put(key, known._replace(end=at))

    def _put(self, key: Hashable, stint: Stint) -> None:
        known = self._recent.get(key)
        if known != stint and not (known and known.is_final):
            self._recent[key] = stint
            if known:
                self._enter(known, -1)
            self._enter(stint, 1)

    def _enter(self, stint: Stint, sign: int) -> None:
        start = max(stint.start, self._horizon)
        if self._shares is None or (stint.end and stint.end <= start):
            return
        namespace, gpu_type = stint.pool
        team, price = self._teams.of(namespace).key, sign * rate(stint.gpus, gpu_type, self._prices)
        self._shares.start(team, price, start)
        if stint.end:
            self._shares.stop(team, price, stint.end)
