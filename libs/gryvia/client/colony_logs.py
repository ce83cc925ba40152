"""The logs of a job in a colony, from the copies that `gryvia.schema.relayed_logs` describes."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from gryvia.client import jobs
from gryvia.client.errors import (
    InvalidError,
    JobDeletedError,
    NotFoundError,
    UnavailableError,
    UnreadableError,
)
from gryvia.client.health import Lookout, Patience
from gryvia.client.link import Link
from gryvia.client.logs import Choice
from gryvia.client.merged_logs import LogLine
from gryvia.client.pods import check_rank, state_of
from gryvia.schema import names, relayed_logs
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import CONFIG_MAP
from gryvia.schema.posting import Stage
from gryvia.schema.relayed_logs import Line

PAUSE_SECONDS = 1.0

Copies = dict[int, Sequence[Line]]
"""By rank."""


def lines(
    link: Link,
    job: AIJob,
    rank: int | None,
    choice: Choice,
    follow: bool,
    on_change: Callable[[AIJob], None],
) -> Iterator[LogLine]:
    """Of one rank or, for None, of all."""
    check_rank(job, rank or 0, choice.container)
    if choice.container not in (None, job.spec.container_of(rank or 0)):
        raise InvalidError(
            f"{job.name} runs in the colony {job.spec.colony}, from which only the main"
            " container's log comes here"
        )
    if choice.attempt is not None and not 1 <= choice.attempt <= _latest(job):
        has = f"its latest is {_latest(job)}" if _latest(job) else "it has not started"
        raise NotFoundError(f"{job.name} has no attempt {choice.attempt}; {has}")
    return _follow(link, job, rank, choice, on_change) if follow else _read(link, job, rank, choice)


def _read(link: Link, job: AIJob, rank: int | None, choice: Choice) -> Iterator[LogLine]:
    attempt = choice.attempt or _latest(job)
    if not (copies := _copies(link, job, attempt, rank) if attempt else {}):
        subject = job.name if rank is None else f"replica {rank} of {job.name}"
        advice = "" if job.status.phase.is_final else " Add -f to wait for it."
        raise NotFoundError(
            f"no log of {subject} has come from its colony.{advice} {state_of(job)}"
        )
    link.notify(f"this is the end of the log, as last copied from the colony {job.spec.colony}.")
    if job.status.colony and (problem := job.status.colony.problem):
        link.notify(problem)
    yield from _in_order(copies, choice.tail)


def _follow(
    link: Link, job: AIJob, rank: int | None, choice: Choice, on_change: Callable[[AIJob], None]
) -> Iterator[LogLine]:
    """It sits out an outage of the colony, which loses nothing that a copy has room for."""
    attempt, tail = choice.attempt or max(_latest(job), 1), choice.tail
    lookout, patience = Lookout(link, gives_up=False), Patience(link.notify)
    handle, version = jobs.JobHandle.of(job.to_json()), ""
    seen: Copies = {}
    link.notify(f"following copies of the end of the log, from the colony {job.spec.colony}.")
    while True:
        try:
            # A status tells of an attempt's end only after its last copy, so it is read first.
            if not (now := jobs.current(link.api, handle)):
                raise JobDeletedError(f"{job.name} was deleted")
            copies = _copies(link, now, attempt, rank)
        except UnavailableError as error:
            patience.endure(str(error))
            time.sleep(PAUSE_SECONDS)
            continue
        patience.endure(None)
        if version != (version := now.metadata.resource_version):
            on_change(now)
        yield from _in_order(_news(link, seen, copies), tail)
        seen, tail = seen | copies, None
        if attempt < _latest(now) and not choice.attempt:
            attempt, seen = attempt + 1, {}
            link.notify(f"going on with attempt {attempt}.")
        elif attempt < _latest(now) or _is_over(now):
            return
        else:
            lookout.check([now])
            time.sleep(PAUSE_SECONDS)


def _news(link: Link, seen: Copies, copies: Copies) -> Copies:
    news = {}
    for rank, copy in copies.items():
        sequel = relayed_logs.sequel(seen.get(rank, []), copy)
        if sequel is None:
            link.notify(f"lines of replica {rank} may be missing here; the colony has them all.")
        news[rank] = copy if sequel is None else sequel
    return news


def _copies(link: Link, job: AIJob, attempt: int, rank: int | None) -> Copies:
    try:
        stored = link.api.get(CONFIG_MAP, job.namespace, relayed_logs.config_map(job, attempt))
    except NotFoundError:
        return {}
    if (
        stored["metadata"].get("annotations", {}).get(names.FORMAT_ANNOTATION)
        != relayed_logs.FORMAT
    ):
        raise UnreadableError(f"the log of attempt {attempt} was saved by a newer Gryvia; upgrade")
    ranks = range(job.spec.pods) if rank is None else [rank]
    texts = ((each, stored.get("data", {}).get(names.saved_log_key(each))) for each in ranks)
    return {each: relayed_logs.decode(text) for each, text in texts if text is not None}


def _in_order(copies: Copies, tail: int | None) -> Iterator[LogLine]:
    """By the nodes' clocks. Lines without a time come first."""

    def timed(rank: int, copy: Sequence[Line]) -> Iterator[tuple[datetime, LogLine]]:
        for line in copy if tail is None else copy[max(len(copy) - tail, 0) :]:
            yield _time_of(line), LogLine(rank, f"{line.text}\n".encode())

    merged = heapq.merge(*map(timed, copies, copies.values()), key=lambda pair: pair[0])
    return (line for _, line in merged)


def _time_of(line: Line) -> datetime:
    try:
        return datetime.fromisoformat(line.stamp).astimezone(UTC)
    except ValueError:
        return datetime.min.replace(tzinfo=UTC)


def _latest(job: AIJob) -> int:
    return (job.status.colony and job.status.colony.attempt) or 0


def _is_over(job: AIJob) -> bool:
    posting = job.status.colony
    return job.status.phase.is_final and not (posting and posting.stage is Stage.FOLLOWING)
