"""Waits for jobs by watching them, through dropped connections and restarts."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from gryvia.client.errors import JobDeletedError, UnavailableError, WaitTimeoutError
from gryvia.client.health import Lookout, Patience, services_down
from gryvia.client.jobs import JobHandle, parse
from gryvia.client.link import Link
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.names import Service
from gryvia.schema.posting import Stage
from gryvia.schema.units import format_duration

TICK_SECONDS = 3

Condition = Callable[[AIJob], bool]


def is_finished(job: AIJob) -> bool:
    return job.status.phase.is_final


def is_settled(job: AIJob) -> bool:
    """Whether a finished job's pods have ended and its last attempt is in its cost."""
    status = job.status
    if not status.phase.is_final or status.active_attempt:
        return False
    if status.colony:
        return status.colony.stage is not Stage.FOLLOWING
    counted = status.cost.attempts if status.cost else []
    return not status.attempts or status.attempts[-1].number in counted


def watch(
    link: Link, jobs: Sequence[JobHandle], until: Condition, timeout: float | None
) -> Iterator[AIJob]:
    """Each job now and after each change, until the condition has held for all of them."""
    if not jobs:
        return
    deadline = _deadline(timeout)
    lookout = Lookout(link, gives_up=timeout is None)
    waiting = {job.uid: job for job in jobs}
    latest: dict[str, AIJob] = {}
    deleted: list[str] = []
    for stored in _snapshots(link, jobs, deadline):
        for uid in list(waiting):
            if uid not in stored:
                deleted.append(waiting.pop(uid).name)
                continue
            version = stored[uid]["metadata"]["resourceVersion"]
            if uid not in latest or latest[uid].metadata.resource_version != version:
                latest[uid] = job = parse(AIJob, stored[uid])
                yield job
                if until(job):
                    del waiting[uid]
        if not waiting:
            break
        lookout.check(latest[uid] for uid in waiting)
    if waiting:
        states = [
            f"{job.name} is still {latest[uid].status.phase if uid in latest else job.phase}"
            for uid, job in waiting.items()
        ]
        raise WaitTimeoutError(f"after {format_duration(timeout or 0)}, {_some(states)}")
    if deleted:
        raise JobDeletedError(_some([f"{name} was deleted before it finished" for name in deleted]))


def settle(link: Link, jobs: Sequence[AIJob], seconds: float) -> list[AIJob]:
    """The jobs with their costs or, where those do not come in time, as they are by then."""
    latest = {job.uid: job for job in jobs}
    pending = [job for job in jobs if is_finished(job) and not is_settled(job)]
    if pending and Service.COST_METER in (services_down(link) or ()):
        link.notify(f"the {Service.COST_METER} is down, so the cost comes later.")
    elif pending:
        handles = [JobHandle.of(job.to_json()) for job in pending]
        with suppress(JobDeletedError, UnavailableError, WaitTimeoutError):
            for job in watch(link, handles, is_settled, seconds):
                latest[job.uid] = job
    return list(latest.values())


def wait_until_gone(link: Link, jobs: Sequence[JobHandle], seconds: float) -> None:
    left = list(jobs)
    patience = Patience(link.notify)
    next_check = time.monotonic() + 1
    for stored in _snapshots(link, jobs, _deadline(seconds)):
        left = [job for job in left if job.uid in stored]
        if not left:
            return
        if time.monotonic() > next_check:
            next_check = time.monotonic() + TICK_SECONDS - 1
            is_down = Service.AI_OPERATOR in (services_down(link) or ())
            patience.endure("the ai-operator, which stops the pods, is down" if is_down else None)
    states = [f"{job.name} is still being deleted{_where(job)}" for job in left]
    raise WaitTimeoutError(
        f"after {format_duration(seconds)}, {_some(states)}. A job goes once its pods are gone."
    )


def _where(job: JobHandle) -> str:
    return f" in the colony {job.colony}" if job.colony else ""


def _deadline(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _some(clauses: list[str]) -> str:
    more = f", and {len(clauses) - 3} more" if len(clauses) > 3 else ""
    return ", ".join(clauses[:3]) + more


def _snapshots(link: Link, jobs: Sequence[JobHandle], deadline: float) -> Iterator[dict[str, Json]]:
    """Stored jobs by uid: at once, after each change, and at each tick until the deadline."""
    namespaces = sorted({job.namespace for job in jobs})
    fields = f"metadata.name={jobs[0].name}" if len(jobs) == 1 else None
    patience = Patience(link.notify, gives_up=deadline == math.inf)
    # One user may be unable to watch all namespaces at once, so several take turns.
    tick = TICK_SECONDS if len(namespaces) == 1 else 1
    stored: dict[str, Json] = {}
    versions: dict[str, str] = {}
    while True:
        try:
            if len(versions) < len(namespaces):
                stored = {}
                for namespace in namespaces:
                    items, versions[namespace] = link.api.listing(AI_JOB, namespace, fields=fields)
                    stored |= {item["metadata"]["uid"]: item for item in items}
                patience.endure(None)
            yield stored
            for namespace in namespaces:
                if (left := deadline - time.monotonic()) > 0:
                    seconds = math.ceil(min(tick, left))
                    yield from _changes(link, namespace, fields, seconds, stored, versions)
        except UnavailableError as error:
            versions.clear()
            patience.endure(str(error))
            time.sleep(1)
        if time.monotonic() >= deadline:
            return


def _changes(
    link: Link,
    namespace: str,
    fields: str | None,
    seconds: int,
    stored: dict[str, Json],
    versions: dict[str, str],
) -> Iterator[dict[str, Json]]:
    """Apply one watch to `stored`. Its version is forgotten if the server no longer has it."""
    params = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": versions[namespace],
        "fieldSelector": fields,
        "timeoutSeconds": str(seconds),
    }
    for line in link.api.lines(AI_JOB.path(namespace), params, quiet_seconds=seconds):
        change: Json = json.loads(line) if line.endswith(b"\n") else {"type": "ERROR"}
        if change["type"] == "ERROR":
            del versions[namespace]
            time.sleep(0.2)
            return
        metadata = change["object"]["metadata"]
        versions[namespace] = metadata["resourceVersion"]
        if change["type"] == "DELETED":
            stored.pop(metadata["uid"], None)
        elif change["type"] != "BOOKMARK":
            stored[metadata["uid"]] = change["object"]
        yield stored
