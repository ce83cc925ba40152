"""Publishes what a slice's stored history holds and the stream lacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from prometheus_client import Metric

from gryvia.runtime import clock, metrics
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.bus import Bus
from gryvia.runtime.queue import WorkQueue
from gryvia.schema import subjects
from gryvia.schema.events import CloudEvent, JobRef, SliceName, event_id, make_event
from gryvia.schema.history import Entry, Slice
from gryvia.schema.summary import JobSummary

CLOCK_SKEW = timedelta(seconds=5)


class Source(Protocol):
    """Makes events of the entries in its history."""

    def subject_of(self, entry: Entry) -> str: ...
    def id_of(self, entry: Entry) -> str: ...
    def event_of(self, entry: Entry) -> CloudEvent: ...


@dataclass(frozen=True, slots=True)
class _JobSlice:
    job: JobRef
    name: SliceName
    state: JobSummary | Slice
    final: Mapping[SliceName, Slice] | None = None

    def subject_of(self, entry: Entry) -> str:
        return subjects.event(self.job.namespace, self.job.name, entry.type)

    def id_of(self, entry: Entry) -> str:
        return event_id(self.job, self.name, entry.number)

    def event_of(self, entry: Entry) -> CloudEvent:
        return make_event(self.job, self.name, entry, self.state, self.final)


@dataclass(slots=True)
class _Log:
    source: Source
    history: Sequence[Entry]
    published: int | None = None
    """The last number that the stream is known to have. None means that it must be asked."""
    published_before_doubt: int = 0
    closing: bool = False

    @property
    def unpublished(self) -> int:
        """An outage adds only the entries that came during it."""
        known = self.published_before_doubt if self.published is None else self.published
        return min(max(self.history[-1].number - known, 0), len(self.history))

    @property
    def is_flushed(self) -> bool:
        return self.published is not None and self.published >= self.history[-1].number


class Outbox:
    """Nothing here needs to survive a crash: histories are in Kubernetes, and ids are stable."""

    def __init__(
        self, bus: Bus, name: SliceName, on_flushed: Callable[[str], None] = lambda _uid: None
    ) -> None:
        self._bus = bus
        self._name = name
        self._on_flushed = on_flushed
        self._logs: dict[str, _Log] = {}
        self._began = clock.now()
        self._queue = WorkQueue("outbox", self._flush, workers=64, retry=Backoff(0.1, 5))
        bus.listen(self._doubt_stream)

    def offer(
        self,
        job: JobRef,
        history: Sequence[Entry],
        state: JobSummary | Slice,
        final: Mapping[SliceName, Slice] | None = None,
    ) -> None:
        """Take a history that has been stored. `final` goes out with its `deleted`."""
        self.offer_from(_JobSlice(job, self._name, state, final or None), job.uid, history)

    def offer_from(self, source: Source, uid: str, history: Sequence[Entry]) -> None:
        if not history:
            return
        if not (log := self._logs.get(uid)):
            # No earlier leader can have published what happened in this term.
            is_new = history[0].time > self._began + CLOCK_SKEW
            log = self._logs[uid] = _Log(source, history, 0 if is_new else None)
        log.source, log.history = source, history
        if not log.is_flushed:
            self._queue.add(uid, can_wait=history[-1].time < self._began - CLOCK_SKEW)

    def is_flushed(self, uid: str) -> bool:
        return uid not in self._logs or self._logs[uid].is_flushed

    def forget(self, uid: str) -> None:
        """The job is gone. Its last events are still published."""
        if log := self._logs.get(uid):
            log.closing = True
            self._queue.add(uid)

    async def settle(self, job: JobRef, state: Slice) -> None:
        """Return once the stream has the history of a job that is gone. Nothing retries this."""
        log = self._logs.get(job.uid)
        if state.revision > ((log and log.published) or 0):
            await self._publish_missing(_Log(_JobSlice(job, self._name, state), state.history))

    async def run(self) -> None:
        with metrics.exporting(self._measure):
            await self._queue.run()

    def _measure(self) -> Iterator[Metric]:
        waiting = sum(log.unpublished for log in self._logs.values())
        meaning = "Events that are stored in a job's status, and not known to be in the stream."
        yield metrics.gauge("gryvia_events_unpublished", meaning, [], [((), waiting)])

    def _doubt_stream(self) -> None:
        for uid, log in self._logs.items():
            if log.published is not None:
                log.published_before_doubt, log.published = log.published, None
            self._queue.add(uid, can_wait=not log.unpublished)

    async def _flush(self, uid: str) -> None:
        await self._bus.up.wait()
        if not (log := self._logs.get(uid)):
            return
        await self._publish_missing(log)
        if log.is_flushed:
            if log.closing:
                del self._logs[uid]
            self._on_flushed(uid)

    async def _publish_missing(self, log: _Log) -> None:
        if log.published is None:
            log.published = await self._last_in_stream(log)
        for entry in log.history:
            if log.published is None:
                return  # the bus went down meanwhile, which queued this job again
            if entry.number > log.published:
                if not self._is_past_retention(entry):
                    await self._bus.publish(log.source.event_of(entry))
                log.published = None if log.published is None else entry.number

    async def _last_in_stream(self, log: _Log) -> int:
        # Entries are published in order, so the newest that is found vouches for all before it.
        for entry in reversed(log.history):
            if self._is_past_retention(entry):
                return entry.number
            newest = await self._bus.last_event_id(log.source.subject_of(entry))
            if newest == log.source.id_of(entry):
                return entry.number
        return 0

    def _is_past_retention(self, entry: Entry) -> bool:
        return (clock.now() - entry.time).total_seconds() > self._bus.retention_seconds
