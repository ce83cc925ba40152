"""Brings the ends of twins' logs home: see `gryvia.schema.relayed_logs`."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain

import structlog

from gryvia.ai_operator.colonies.twins import Twin
from gryvia.ai_operator.lifecycle.waiting import attempts_kept
from gryvia.ai_operator.workload.log_tails import BYTES_IN_ALL, BYTES_PER_RANK, LARGEST_READ
from gryvia.ai_operator.workload.objects import owned_by
from gryvia.runtime.kube import ApiError, Kube, NotFoundError
from gryvia.schema import names, relayed_logs
from gryvia.schema.attempt import Attempt
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import CONFIG_MAP, POD
from gryvia.schema.pod import Pod, is_no_log
from gryvia.schema.relayed_logs import NO_STAMP, Line

log = structlog.get_logger()

BYTES_A_SECOND = 256 * 1024
"""For all running jobs of a colony together, since etcd keeps each copy until it next compacts."""
BYTES_A_POD = 16 * 1024
"""What listing a pod and asking for its log count as."""
SHORTEST_LINE = 40
READS_AT_ONCE = 16
SECONDS_IN_ALL = 10.0
TRIES = 3


@dataclass
class _Progress:
    done: int
    """The last attempt whose logs are at home for good."""
    due: float = 0
    failures: int = 0
    digest: int | None = None


class LogRelay:
    def __init__(self, home: Kube, colony: Kube, shortest_pause: float) -> None:
        self._home, self._colony, self._shortest_pause = home, colony, shortest_pause
        self._progress: dict[str, _Progress] = {}
        self._running: set[str] = set()

    async def fetch(self, job: AIJob, twin: Twin) -> bool:
        """Copy what is due, and say whether the logs of all ended attempts are dealt with."""
        known = job.status.colony.attempt if job.status.colony else None
        progress = self._progress.setdefault(job.uid, _Progress(done=(known or 1) - 1))
        self._running.discard(job.uid)
        for attempt in twin.status.attempts:
            if attempt.is_active:
                self._running.add(job.uid)
                if time.monotonic() >= progress.due:
                    await self._copy(job, twin, attempt, progress)
            elif attempt.number > progress.done:
                is_whole = await self._copy(job, twin, attempt, progress)
                progress.failures += 1
                if not is_whole and progress.failures < TRIES:
                    return False
                progress.done, progress.failures = attempt.number, 0
        return True

    def pause(self, uid: str) -> float | None:
        """Until the job's next copy is due, if one is."""
        if (progress := self._progress.get(uid)) and (uid in self._running or progress.failures):
            return max(progress.due - time.monotonic(), 0)
        return None

    def forget(self, uid: str) -> None:
        self._progress.pop(uid, None)
        self._running.discard(uid)

    async def _copy(self, job: AIJob, twin: Twin, attempt: Attempt, progress: _Progress) -> bool:
        """A log that cannot be had must not keep the job's status from being told."""
        tails: dict[int, str] = {}
        weight, is_whole = BYTES_A_POD * len(attempt.nodes), False
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_IN_ALL):
                    is_whole = await self._read(job, twin, attempt, tails)
            if (
                tails
                and (digest := hash((attempt.number, *sorted(tails.items())))) != progress.digest
            ):
                await self._store(job, attempt, tails)
                progress.digest, weight = digest, weight + sum(map(len, tails.values()))
        except ApiError as error:
            log.warning("cannot copy logs", job=job.name, colony=job.spec.colony, error=str(error))
            is_whole = False
        pause = weight * len(self._running) / BYTES_A_SECOND
        progress.due = time.monotonic() + max(pause, self._shortest_pause)
        return is_whole

    async def _read(self, job: AIJob, twin: Twin, attempt: Attempt, tails: dict[int, str]) -> bool:
        """Into `tails`, so that what came before a time-out is kept. True if nothing is missing."""
        labels = f"{names.JOB_UID_LABEL}={twin.uid},{names.ATTEMPT_LABEL}={attempt.number}"
        pods = map(Pod.parse, await self._colony.items(POD, job.namespace, labels=labels))
        by_rank: dict[int, list[Pod]] = defaultdict(list)
        for pod in sorted(pods, key=lambda pod: pod.created):
            if pod.started and pod.node not in attempt.last_seen:
                by_rank[job.spec.rank_of(pod.pod_set, pod.index)].append(pod)
        saved = {} if attempt.is_active else await self._saved(job, twin, attempt)
        favoured = (0, attempt.failure.rank if attempt.failure else 0)
        share = min(BYTES_PER_RANK, BYTES_IN_ALL // len(attempt.nodes))
        turns = asyncio.Semaphore(READS_AT_ONCE)

        async def read(rank: int) -> bool:
            size = BYTES_PER_RANK if rank in favoured else share
            # The pod before the newest too, whose last words say why it was replaced.
            if own := by_rank[rank][-2:]:
                container = job.spec.container_of(rank)
                with suppress(ApiError):
                    async with turns:
                        logs = [await self._tail(pod, container, size) for pod in own]
                    tails[rank] = relayed_logs.encode(list(chain(*logs)), size)
                    return True
            if (text := saved.get(names.saved_log_key(rank))) is not None:
                lines = [Line(NO_STAMP, line) for line in relayed_logs.split(text)]
                tails[rank] = relayed_logs.encode(lines, size)
            return rank in tails or not own

        return all(await asyncio.gather(*map(read, range(len(attempt.nodes)))))

    async def _tail(self, pod: Pod, container: str, size: int) -> list[Line]:
        params = {
            "container": container,
            "timestamps": "true",
            "tailLines": str(size // SHORTEST_LINE),
            "limitBytes": str(LARGEST_READ),
        }
        path = POD.path(pod.namespace, pod.name, "log")
        answer = await self._colony.read(path, params, SECONDS_IN_ALL)
        if pod.terminating and is_no_log(answer):
            raise NotFoundError(HTTPStatus.NOT_FOUND, f"the log of {pod.name} is gone")
        text = answer.decode(errors="ignore")
        # A line that is still being written would come again, changed.
        return relayed_logs.decode(text if pod.is_finished else text[: text.rfind("\n") + 1])

    async def _saved(self, job: AIJob, twin: Twin, attempt: Attempt) -> dict[str, str]:
        """The tails that the colony kept when it removed the attempt's pods."""
        name = names.saved_logs(job.name, attempt.number)
        try:
            saved = await self._colony.get(CONFIG_MAP, job.namespace, name)
        except NotFoundError:
            return {}
        marks = saved["metadata"].get("labels", {}) | saved["metadata"].get("annotations", {})
        wanted = {names.JOB_UID_LABEL: twin.uid, names.FORMAT_ANNOTATION: names.SAVED_LOGS_FORMAT}
        return saved.get("data", {}) if wanted.items() <= marks.items() else {}

    async def _store(self, job: AIJob, attempt: Attempt, tails: dict[int, str]) -> None:
        """A rank that could not be read keeps its earlier copy."""
        data = {names.saved_log_key(rank): text for rank, text in tails.items()}
        name = relayed_logs.config_map(job, attempt.number)
        try:
            await self._home.patch(CONFIG_MAP, job.namespace, name, {"data": data})
        except NotFoundError:
            metadata = owned_by(job, name, {names.ATTEMPT_LABEL: str(attempt.number)})
            metadata["annotations"] = {names.FORMAT_ANNOTATION: relayed_logs.FORMAT}
            await self._home.create(CONFIG_MAP, CONFIG_MAP.manifest(metadata, data=data))
            if (forgotten := attempt.number - attempts_kept(job)) > 0:
                name = relayed_logs.config_map(job, forgotten)
                await self._home.delete(CONFIG_MAP, job.namespace, name)
