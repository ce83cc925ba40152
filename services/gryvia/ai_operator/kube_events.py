"""Kubernetes Events, for `kubectl describe`. They are a courtesy: one that fails is not retried."""

import structlog

from gryvia.runtime import clock
from gryvia.runtime.kube import ApiError, Kube
from gryvia.runtime.queue import WorkQueue
from gryvia.schema import kinds
from gryvia.schema.base import format_time
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Phase, Wait
from gryvia.schema.kinds import Json
from gryvia.schema.names import Service

log = structlog.get_logger()

MOST_JOBS_WAITING = 1000
DELAY_SECONDS = 0.2  # the writes that make its pods come first
_ORDINARY_WAITS = (Wait.AWAITING_ADMISSION, Wait.NO_ROOM, Wait.TEAM_AT_CAP, Wait.IN_COLONY)
_BAD_PHASES = (Phase.FAILED, Phase.REJECTED, Phase.PREEMPTED)
_BAD_WAITS = (Wait.BUS_DOWN, Wait.BACKING_OFF, Wait.VOLUME_MISSING, Wait.NO_MATCHING_NODE)


def headline(old: JobStatus, new: JobStatus) -> tuple[str, bool] | None:
    """The reason for an Event about this change, and whether it is a warning.

    Each Event is a write. An ordinary wait, which the conditions show, gets none, and nor does
    `Running`, which the pods' own Events tell.
    """
    if new.phase != old.phase and new.phase not in (Phase.PENDING, Phase.RUNNING):
        reason = "Scheduled" if new.phase is Phase.SCHEDULING else str(new.phase)
        was_serving = old.phase is Phase.RUNNING and new.phase is Phase.SCHEDULING
        return ("NotReady", True) if was_serving else (reason, new.phase in _BAD_PHASES)
    if old.phase is Phase.SUSPENDED and new.phase is not Phase.SUSPENDED:
        return "Resumed", False
    if new.wait and new.wait not in (old.wait, *_ORDINARY_WAITS):
        return str(new.wait), new.wait in _BAD_WAITS
    return None


class KubeEvents:
    """Written one at a time, as Kubernetes writes its own, so that they crowd out no real work.

    While one waits, the job's next replaces it, unless it is a warning.
    """

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._waiting: dict[str, list[Json]] = {}
        self._writes = WorkQueue("kube-events", self._write, workers=1)

    def note(self, job: AIJob, new: JobStatus) -> None:
        is_full = len(self._waiting) >= MOST_JOBS_WAITING and job.uid not in self._waiting
        if is_full or not (news := headline(job.status, new)):
            return
        reason, is_warning = news
        now = format_time(clock.now())
        event = kinds.EVENT.manifest(
            {"namespace": job.namespace, "generateName": f"{job.name}-"},
            involvedObject={
                "apiVersion": kinds.API_VERSION,
                "kind": kinds.AI_JOB.name,
                "namespace": job.namespace,
                "name": job.name,
                "uid": job.uid,
            },
            type="Warning" if is_warning else "Normal",
            reason=reason,
            message=new.message,
            source={"component": Service.AI_OPERATOR},
            firstTimestamp=now,
            lastTimestamp=now,
            count=1,
        )
        warnings = (it for it in self._waiting.get(job.uid, ()) if it["type"] == "Warning")
        self._waiting[job.uid] = [*warnings, event]
        self._writes.add_after(job.uid, DELAY_SECONDS)

    async def run(self) -> None:
        await self._writes.run()

    async def _write(self, uid: str) -> None:
        for event in self._waiting.pop(uid, ()):
            try:
                await self._kube.create(kinds.EVENT, event)
            except ApiError as error:
                log.warning("cannot write an Event", error=str(error))
