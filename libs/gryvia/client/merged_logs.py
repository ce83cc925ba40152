"""The logs of all of a job's ranks as one."""

import heapq
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from gryvia.client import logs
from gryvia.client.errors import NotFoundError, UnavailableError
from gryvia.client.followed_logs import Follower, Sight
from gryvia.client.link import Link
from gryvia.client.pods import containers_by_rank, pods_of, split_stamp
from gryvia.schema.job import AIJob

_BACKLOG_LINES = 1000
_FRESH_SECONDS = 0.5


class LogLine(NamedTuple):
    rank: int
    text: bytes
    """With its line end, unless the log ends without one."""


def read(link: Link, job: AIJob, choice: logs.Choice) -> Iterator[LogLine]:
    """In the order of the nodes' clocks. Saved tails have no times, and come first."""
    ranks, link = _ranks(job, choice), _telling_once(link)
    number = logs.attempt_of(job, choice)
    size = next((len(it.nodes) for it in job.status.attempts if it.number == number), job.spec.pods)
    ranks = [rank for rank in ranks if rank < size]
    pods = pods_of(link.api, job, choice.container)
    missing: list[NotFoundError | UnavailableError] = []

    def timed(rank: int) -> Iterator[tuple[datetime, LogLine]]:
        time = datetime.min.replace(tzinfo=UTC)
        try:
            for line in logs.read_among(link, job, pods, rank, choice, stamped=True):
                stamp, text = split_stamp(line)
                yield (time := stamp or time), LogLine(rank, text)
        except (NotFoundError, UnavailableError) as error:  # the others are still worth reading
            missing.append(error)

    yield from (line for _, line in heapq.merge(*map(timed, ranks), key=lambda pair: pair[0]))
    if missing and len(missing) == len(ranks):
        raise missing[0]
    for error in missing:
        link.notify(str(error))


def follow(
    link: Link, job: AIJob, choice: logs.Choice, on_change: Callable[[AIJob], None]
) -> Iterator[LogLine]:
    """In the order of arrival. Each rank has a thread, and waits when the reader is slow."""
    ranks = _ranks(job, choice)
    sight = Sight(
        _telling_once(link), job, choice.container, on_change, fresh_seconds=_FRESH_SECONDS
    )
    arrivals: queue.Queue[LogLine | Exception | None] = queue.Queue(_BACKLOG_LINES)

    def deliver(item: LogLine | Exception | None) -> bool:
        while not sight.closed.is_set():
            with suppress(queue.Full):
                arrivals.put(item, timeout=1)
                return True
        return False

    def run(rank: int, follower: Follower) -> None:
        try:
            if all(deliver(LogLine(rank, line)) for line in follower.lines()):
                deliver(None)
        except Exception as error:  # raised again in the reader's thread
            deliver(error)

    followers = {rank: Follower(sight, rank, choice) for rank in ranks}
    try:
        for each in followers.items():
            threading.Thread(target=run, args=each, name="log", daemon=True).start()
        for _ in ranks:
            while item := arrivals.get():
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        sight.closed.set()


def _ranks(job: AIJob, choice: logs.Choice) -> list[int]:
    """Those that have the container."""
    having = enumerate(containers_by_rank(job))
    ranks = [rank for rank, known in having if choice.container in (None, *known)]
    logs.check(job, ranks[0] if ranks else 0, choice)
    return ranks


def _telling_once(link: Link) -> Link:
    """What befalls one rank mostly befalls all."""
    quiet = copy(link)
    quiet.notify = cache(link.notify)
    return quiet
