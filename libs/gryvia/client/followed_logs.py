"""A rank's log as it is written, through restarts, attempts and outages."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from gryvia.client import jobs
from gryvia.client.errors import InvalidError, JobDeletedError, NotFoundError, UnavailableError
from gryvia.client.health import Lookout, Patience
from gryvia.client.link import Link
from gryvia.client.logs import Choice, latest_attempt, saved_tail
from gryvia.client.pods import Cursor, Pod, Run, pods_of
from gryvia.schema.job import AIJob

OVERDUE = timedelta(seconds=15)
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0


class Sight:
    """A job and its pods as last read. The followers of several ranks share one, and its reads."""

    def __init__(
        self,
        link: Link,
        job: AIJob,
        container: str | None,
        on_change: Callable[[AIJob], None],
        *,
        fresh_seconds: float = 0,
    ) -> None:
        self.link, self.job = link, job
        self.closed = threading.Event()
        self._container, self._on_change, self._fresh_seconds = container, on_change, fresh_seconds
        self._pods: list[Pod] = []
        self._stale_at = 0.0
        self._lookout, self._patience = Lookout(link), Patience(link.notify)
        self._lock = threading.Lock()
        on_change(job)

    def look(self) -> tuple[AIJob, list[Pod]]:
        """The pods were read after the job."""
        with self._lock:
            while time.monotonic() >= self._stale_at:
                try:
                    self._read()
                    self._patience.endure(None)
                    break
                except UnavailableError as error:
                    self._patience.endure(str(error))
                    time.sleep(LONGEST_PAUSE)
            return self.job, self._pods

    def mind_outages(self) -> None:
        with self._lock:
            self._lookout.check([self.job])

    def _read(self) -> None:
        api, job = self.link.api, self.job
        now = jobs.current(api, jobs.JobHandle(job.namespace, job.name, job.uid, job.status.phase))
        if not now:
            raise JobDeletedError(f"{job.name} was deleted")
        self._pods, self.job = pods_of(api, now, self._container), now
        self._stale_at = time.monotonic() + self._fresh_seconds
        if now.metadata.resource_version != job.metadata.resource_version:
            self._on_change(now)


class Follower:
    """Follows a rank from pod to pod and attempt to attempt, until the job or attempt ends."""

    def __init__(self, sight: Sight, rank: int, choice: Choice) -> None:
        self._sight, self._link, self._job = sight, sight.link, sight.job
        self._rank, self._choice, self._tail = rank, choice, choice.tail
        self._only = choice.attempt
        self._attempt = choice.attempt or max(latest_attempt(sight.job), 1)
        self._cursors: dict[str, Cursor] = {}  # by pod, whose log goes on through restarts
        self._shown: Run | None = None
        self._ended: set[Run] = set()
        self._has_looked = False
        self._is_mid_line = False

    def lines(self) -> Iterator[bytes]:
        version, pause = self._job.metadata.resource_version, FIRST_PAUSE
        while not self._sight.closed.is_set():
            job, pods = self._sight.look()
            if job.metadata.resource_version != version:
                version, pause = job.metadata.resource_version, FIRST_PAUSE

            over = self._attempt_is_over(job) or self._is_overdue(job)
            if pod := self._next([pod for pod in pods if pod.rank == self._rank]):
                yield from self._stream(pod, is_last_try=over)
            elif over:
                yield from self._saved_if_unseen(job)
                is_last = job.status.phase.is_final and self._attempt >= latest_attempt(job)
                if self._only or is_last:
                    return
                self._attempt += 1
                continue
            elif job.status.phase.is_final and not job.status.active_attempt:
                return
            else:
                self._sight.mind_outages()
            time.sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def _attempt_is_over(self, job: AIJob) -> bool:
        active = job.status.active_attempt
        has_begun = self._attempt <= latest_attempt(job)
        return has_begun and not (active and active.number == self._attempt)

    def _is_overdue(self, job: AIJob) -> bool:
        """Whether a finished job's pods should be long gone, as those of a dead node never are."""
        active = job.status.active_attempt
        if not (job.status.phase.is_final and active and active.deadline):
            return False
        return self._link.api.now() > active.deadline + OVERDUE

    def _next(self, pods: list[Pod]) -> Pod | None:
        started = [pod for pod in pods if pod.run.attempt == self._attempt and pod.has_log]
        if not self._has_looked:  # begin with the newest, as a plain read does
            self._has_looked = True
            self._ended.update(pod.run for pod in started[:-1])
            if not started and not self._attempt_is_over(self._job):
                self._tail = None  # all of the log is still to come
        return next((pod for pod in started if pod.run not in self._ended), None)

    def _stream(self, pod: Pod, *, is_last_try: bool) -> Iterator[bytes]:
        run = pod.run
        if self._shown and self._shown != run:
            yield from self._close_line()
            restart = f" after restart {run.restarts}" if run.restarts else ""
            self._link.notify(f"going on with the pod {run.pod} of attempt {run.attempt}{restart}.")
        self._shown = run
        cursor, self._tail = self._cursors.setdefault(run.uid, Cursor(self._tail)), None
        try:
            yield from self._noting(cursor.follow(self._link.api, pod))
        except (NotFoundError, InvalidError, UnavailableError) as error:
            if pod.is_running and not is_last_try:
                return
            if cursor.is_at_start:
                self._shown = None  # so that a saved tail stands in for it
            if isinstance(error, UnavailableError):
                self._link.notify(f"cannot read the log of the pod {run.pod}: {error}")
        # A stream can also end because something on the way closed it, so only the pod's
        # state from before the stream began shows that all of the log was read.
        if is_last_try or not pod.is_running:
            self._ended.add(run)

    def _saved_if_unseen(self, job: AIJob) -> Iterator[bytes]:
        if self._shown and self._shown.attempt == self._attempt:
            return
        yield from self._close_line()
        tail, self._tail = self._tail, None
        choice = replace(self._choice, attempt=self._attempt, tail=tail)
        yield from self._noting(saved_tail(self._link, job, self._rank, choice) or ())

    def _noting(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        for line in lines:
            self._is_mid_line = not line.endswith(b"\n")
            yield line

    def _close_line(self) -> Iterator[bytes]:
        """One log may end in the middle of a line, which the next must not continue."""
        return self._noting([b"\n"] if self._is_mid_line else [])
