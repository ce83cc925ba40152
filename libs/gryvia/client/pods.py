"""A job's pods by rank, and their logs."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Self

from gryvia.client import jobs
from gryvia.client.api import Api, Params
from gryvia.client.errors import ConflictError, JobDeletedError, NotFoundError
from gryvia.client.link import Link
from gryvia.schema import names
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import POD, Json
from gryvia.schema.pod_sets import pod_sets

QUIET_SECONDS = 30
"""A silent log is opened again after this long, in case its node has died."""
START_SECONDS = 120
"""How long a command waits for a replica that has its node and does not run yet."""

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d) ")


@dataclass(frozen=True, order=True)
class Run:
    """One run of a rank's container. Runs sort oldest first."""

    attempt: int
    created: str
    pod: str
    restarts: int
    uid: str


@dataclass(frozen=True)
class Pod:
    run: Run
    namespace: str
    rank: int
    container: str
    """The one that the fields below are about."""
    has_log: bool
    is_running: bool
    is_ready: bool
    is_leaving: bool
    waiting_for: str | None

    @classmethod
    def of(cls, raw: Json, rank: int, container: str) -> Self:
        metadata, status = raw["metadata"], raw.get("status", {})
        marks = metadata.get("annotations", {}) | metadata.get("labels", {})
        containers = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
        true = {c["type"] for c in status.get("conditions", []) if c["status"] == "True"}
        main: Json = next((c for c in containers if c["name"] == container), {})
        state = main.get("state", {})
        return cls(
            run=Run(
                attempt=int(marks.get(names.ATTEMPT_LABEL, 1)),
                created=metadata["creationTimestamp"],
                pod=metadata["name"],
                restarts=main.get("restartCount", 0),
                uid=metadata["uid"],
            ),
            namespace=metadata["namespace"],
            rank=rank,
            container=container,
            has_log="running" in state or "terminated" in state or bool(main.get("lastState")),
            is_running="running" in state,
            is_ready="Ready" in true,
            is_leaving="deletionTimestamp" in metadata,
            waiting_for=state.get("waiting", {}).get("reason"),
        )

    def path(self, subresource: str) -> str:
        return POD.path(self.namespace, self.run.pod, subresource)


def pods_of(api: Api, job: AIJob, container: str | None = None) -> list[Pod]:
    """Over all attempts, oldest first. Without a container, each is seen by its first."""
    pods = (pod_of(job, raw, container) for raw in raw_pods(api, job))
    return sorted(pods, key=lambda pod: pod.run)


def raw_pods(api: Api, job: AIJob) -> list[Json]:
    return api.items(POD, job.namespace, labels=f"{names.JOB_UID_LABEL}={job.uid}")


def pod_of(job: AIJob, raw: Json, container: str | None = None) -> Pod:
    marks = raw["metadata"].get("annotations", {}) | raw["metadata"]["labels"]
    index = int(marks.get(names.JOB_INDEX_KEY) or marks.get(names.STATEFUL_INDEX_LABEL, 0))
    rank = job.spec.rank_of(marks.get(names.POD_SET_LABEL, ""), index)
    return Pod.of(raw, rank, container or job.spec.container_of(rank))


def live_pods(api: Api, job: AIJob, container: str | None = None) -> list[Pod]:
    """Those of the present attempt that run and are not being removed, by rank."""
    running = (pod for pod in _present_pods(api, job, container) if pod.is_running)
    return sorted(running, key=lambda pod: pod.rank)


def running_pod(link: Link, job: AIJob, rank: int, container: str | None) -> Pod:
    """Waits for one that is starting, since a job is Running as soon as any of its pods is."""
    check_rank(job, rank, container)
    handle, tell = jobs.JobHandle.of(job.to_json()), cache(link.notify)
    deadline = time.monotonic() + START_SECONDS
    while True:
        own = [pod for pod in _present_pods(link.api, job, container) if pod.rank == rank]
        if pod := next((pod for pod in own if pod.is_running), None):
            return pod
        has_ended = any(pod.has_log for pod in own)
        if has_ended or not _is_placed(job, rank) or time.monotonic() > deadline:
            raise ConflictError(f"replica {rank} of {job.name} is not running. {state_of(job)}")
        tell(f"replica {rank} of {job.name} is starting; waiting for it.")
        time.sleep(0.5)
        if not (now := jobs.current(link.api, handle)):
            raise JobDeletedError(f"{job.name} was deleted")
        job = now


def _present_pods(api: Api, job: AIJob, container: str | None) -> list[Pod]:
    if not (attempt := job.status.active_attempt):
        return []
    pods = pods_of(api, job, container)
    return [pod for pod in pods if pod.run.attempt == attempt.number and not pod.is_leaving]


def _is_placed(job: AIJob, rank: int) -> bool:
    attempt = job.status.active_attempt
    goes_on = job.status.phase in (Phase.SCHEDULING, Phase.RUNNING)
    return goes_on and attempt is not None and rank < len(attempt.nodes)


def check_rank(job: AIJob, rank: int, container: str | None = None) -> None:
    if not 0 <= rank < (pods := job.spec.pods):
        has = f"replicas 0 to {pods - 1}" if pods > 1 else "only replica 0"
        raise NotFoundError(f"{job.name} has no replica {rank}; it has {has}")
    if container and container not in (known := containers_by_rank(job)[rank]):
        raise NotFoundError(
            f'replica {rank} of {job.name} has no container "{container}";'
            f" it has {', '.join(known)}"
        )


def containers_by_rank(job: AIJob) -> list[list[str]]:
    """Each rank's main container comes first."""
    return [
        [container["name"] for container in spec["containers"] + spec.get("initContainers", [])]
        for pod_set in pod_sets(job)
        for spec in [pod_set.template["spec"]] * pod_set.count
    ]


def state_of(job: AIJob) -> str:
    status = job.status
    return f"It is {status.phase}: {status.message}" if status.message else f"It is {status.phase}."


def read_log(api: Api, pod: Pod, tail: int | None, *, stamped: bool) -> Iterator[bytes]:
    params: Params = {
        "container": pod.container,
        "tailLines": None if tail is None else str(tail),
        "timestamps": "true" if stamped else None,
    }
    return api.lines(pod.path("log"), params)


def split_stamp(line: bytes) -> tuple[datetime | None, bytes]:
    stamp = _STAMP.match(line)
    if not stamp:
        return None, line
    return datetime.fromisoformat(stamp[0].decode().strip()), line[stamp.end() :]


class Cursor:
    """A place in one run's log, from which a broken stream goes on without gap or repeat."""

    def __init__(self, tail: int | None = None) -> None:
        self._tail = tail
        self._since: str | None = None
        self._last = (b"", b"")
        self._seen_at_last = 0

    @property
    def is_at_start(self) -> bool:
        return self._since is None

    def follow(self, api: Api, pod: Pod) -> Iterator[bytes]:
        params: dict[str, str | int | None] = {
            "container": pod.container,
            "follow": "true",
            "timestamps": "true",
            "sinceTime": self._since,
            "tailLines": None if self._since else self._tail,
        }
        return self.unseen(api.lines(pod.path("log"), params, quiet_seconds=QUIET_SECONDS))

    def unseen(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        """The new lines without their stamps. `sinceTime` has whole seconds, so some come again."""
        resume_at, repeats = self._last, self._seen_at_last
        catching_up = self._since is not None
        for line in lines:
            if not (stamp := _STAMP.match(line)):
                yield line
                continue
            moment = (stamp[1], (stamp[2] or b"").ljust(9, b"0"))
            if catching_up and (moment < resume_at or (moment == resume_at and repeats)):
                repeats -= moment == resume_at
                continue
            catching_up = False
            self._seen_at_last = self._seen_at_last + 1 if moment == self._last else 1
            self._last, self._since = moment, (stamp[1] + stamp[3]).decode()
            yield line[stamp.end() :]
