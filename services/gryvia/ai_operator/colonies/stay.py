"""The work in one colony for as long as it is in reach. It has workers of its own."""

from collections.abc import Callable, Sequence

from gryvia.ai_operator.colonies.log_relay import LogRelay
from gryvia.ai_operator.colonies.troubles import UNREADABLE, cause_of
from gryvia.ai_operator.colonies.twins import Sighting, is_due_a_visit, is_settled
from gryvia.ai_operator.colonies.visits import Visits, WorkdirError
from gryvia.runtime.backoff import Backoff
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ApiError, Kube
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.tasks import run_together
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, Json
from gryvia.schema.posting import ORIGIN_LABEL

WORKERS = 8
RETRY = Backoff(first=0.5, longest=15)
FAILURES_TOLD = 3
"""A job's status tells of a failed visit only when so many have failed in a row."""
REVISIT_SECONDS = 60


class Stay:
    """A watch only prompts a visit. What is believed was read afresh, and so is never stale."""

    def __init__(
        self,
        name: str,
        home: Kube,
        colony: Kube,
        namespaces: Sequence[str],
        job_of: Callable[[str], AIJob | None],
        wake: Callable[[str], None],
        poll_seconds: float,
    ) -> None:
        self.sightings: dict[str, Sighting] = {}
        self._name, self._job_of, self._wake = name, job_of, wake
        self._watched, self._poll_seconds = namespaces, poll_seconds
        self._logs = LogRelay(home, colony, poll_seconds)
        self._visits = Visits(home, colony, self._logs)
        self._queue = WorkQueue(f"colony-{name}", self._visit, workers=WORKERS)
        self._failures: dict[str, int] = {}
        self._twins = Cache(colony, AI_JOB, _mark, labels=ORIGIN_LABEL, places=namespaces)
        self._twins.listen(lambda mark, _gone: self.visit_soon(mark[0]))

    async def run(self) -> None:
        await run_together(self._queue.run(), *([self._twins.run()] if self._watched else []))

    def visit_soon(self, uid: str) -> None:
        self._queue.add(uid)

    async def _visit(self, uid: str) -> None:
        if not (job := self._job_of(uid)):
            self.sightings.pop(uid, None)
        if not (job and is_due_a_visit(job)):
            self._failures.pop(uid, None)
            self._logs.forget(uid)
            return
        try:
            seen = await self._visits.pay(job)
        except WorkdirError as error:
            self._note_failure(uid, str(error))
        except (ApiError, *UNREADABLE) as error:
            self._note_failure(uid, f"The colony {self._name} {cause_of(error)}.")
        else:
            self._failures.pop(uid, None)
            self._tell(uid, seen)
            self._plan_return(job, seen)

    def _plan_return(self, job: AIJob, seen: Sighting) -> None:
        if is_settled(job):
            return
        # No watch tells of another's job, or of a namespace that the colony no longer lists.
        is_watched = job.namespace in self._watched and seen.twin and seen.twin.is_of(job)
        self._queue.add_after(job.uid, REVISIT_SECONDS if is_watched else self._poll_seconds)
        if (pause := self._logs.pause(job.uid)) is not None:
            self._queue.add_after(job.uid, pause)

    def _note_failure(self, uid: str, problem: str) -> None:
        failures = self._failures[uid] = self._failures.get(uid, 0) + 1
        self._queue.add_after(uid, RETRY.after(failures))
        if failures >= FAILURES_TOLD:
            self._tell(uid, Sighting(problem=problem))

    def _tell(self, uid: str, seen: Sighting) -> None:
        if self.sightings.get(uid) != seen:
            self.sightings[uid] = seen
            self._wake(uid)


def _mark(twin: Json) -> tuple[str, str]:
    return twin["metadata"]["labels"][ORIGIN_LABEL], twin["metadata"]["resourceVersion"]
