"""Answers `why`, `preview` and `queue` on the bus. The namespace is the one in the subject.

Each answer is worked out on a copy of the planner, off the event loop, and nothing is written.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta

from nats.aio.msg import Msg
from pydantic import ValidationError

from gryvia.priority_controller.long_view import LongView
from gryvia.priority_controller.pages import KEPT_SECONDS, Pages
from gryvia.priority_controller.purse import Purse
from gryvia.priority_controller.turns import WAITING_IN_ALL, BusyError, Turn, Turns
from gryvia.runtime import clock
from gryvia.runtime.inventory import Inventory
from gryvia.runtime.kube import ApiError
from gryvia.runtime.responder import Responder, objection
from gryvia.runtime.service import Context
from gryvia.runtime.tasks import run_together
from gryvia.scheduling.forecast import Forecaster, Recall
from gryvia.scheduling.lineup import Lineup
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.prospects import Prospects
from gryvia.scheduling.run_times import History
from gryvia.schema import commands, hand_over, subjects
from gryvia.schema.base import describe
from gryvia.schema.commands import Refusal
from gryvia.schema.flow import Predecessor
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Phase
from gryvia.schema.kinds import AI_JOB
from gryvia.schema.names import Service
from gryvia.schema.outlook import Answer, Outlook, PreviewQuery, QueueQuery, WhyQuery
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import clipped

LONG_LINE_KEPT = timedelta(seconds=15)
"""A line that takes all the time allowed is not worked out anew for each namespace that asks."""
_BUSY = "too many questions are waiting; ask again in a moment"
_NOT_READY = "it is still reading the cluster; ask again in a moment"


class Enquiries:
    """`current` is set while the jobs are all known."""

    def __init__(
        self, context: Context, inventory: Inventory, planner: Planner, current: asyncio.Event
    ) -> None:
        self._kube = context.kube
        self._has_kueue = context.settings.kueue
        self._inventory, self._planner, self._current = inventory, planner, current
        self._purse, self._turns, self._pages = Purse(context), Turns(), Pages()
        self._history, self._long_view = History(), LongView(self._snapshot)
        self._long_line: Lineup | None = None
        self._jobs: dict[str, dict[str, JobSummary]] = {}
        """By namespace and uid."""
        self._responder = Responder(
            context.bus, Service.PRIORITY_CONTROLLER, self._handle, 2 * WAITING_IN_ALL
        )
        self._handlers: dict[str, Callable[[str, bytes], Awaitable[Answer]]] = {
            "why": self._why,
            "preview": self._preview,
            "queue": self._queue,
        }

    @property
    def is_open(self) -> bool:
        return self._responder.is_open

    def track(self, job: JobSummary, gone: bool) -> None:
        self._history.note(job)
        jobs = self._jobs.setdefault(job.namespace, {})
        jobs[job.uid] = job
        if gone:
            del jobs[job.uid]
        if not jobs:
            del self._jobs[job.namespace]

    async def run(self) -> None:
        await run_together(
            self._purse.run(), self._listen(), self._long_view.run(), self._keep_expiring()
        )

    async def _listen(self) -> None:
        await self._inventory.synced()
        await self._purse.synced()
        await self._responder.run(subjects.query(subjects.ANY, it) for it in subjects.QUESTIONS)

    async def _keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(KEPT_SECONDS)
            self._pages.expire()
            self._expire_long_line()

    def _expire_long_line(self) -> None:
        if self._long_line and clock.now() - self._long_line.as_of > LONG_LINE_KEPT:
            self._long_line = None

    async def _handle(self, request: Msg) -> Answer:
        *_, namespace, question = request.subject.split(".")
        if refusal := objection(namespace, request.data, is_served=self._kube.serves(namespace)):
            return Answer.refused(*refusal)
        if not self._current.is_set():
            return Answer.refused(Refusal.UNAVAILABLE, _NOT_READY)
        try:
            return await self._handlers[question](namespace, request.data or b"{}")
        except ValidationError as error:
            return Answer.refused(Refusal.INVALID, describe(error))
        except ApiError as error:
            return Answer.refused(commands.refusal_for(error.status), clipped(error.message))
        except BusyError:
            return Answer.refused(Refusal.UNAVAILABLE, _BUSY)

    async def _why(self, namespace: str, body: bytes) -> Answer:
        name = WhyQuery.model_validate_json(body).name
        async with self._turns.take(namespace) as turn:
            # Events hold neither its spec, which the remedies change, nor its latest message.
            job = AIJob.model_validate(await self._kube.get(AI_JOB, namespace, name))
            return await self._work(turn, lambda it: it.why(job), self._long_view.recall)

    async def _preview(self, namespace: str, body: bytes) -> Answer:
        async with self._turns.take(namespace) as turn:
            job = AIJob.model_validate(PreviewQuery.model_validate_json(body).job)
            if job.namespace not in ("", namespace):
                problem = f'metadata.namespace is "{job.namespace}", but "{namespace}" was asked'
                return Answer.refused(Refusal.INVALID, problem)
            new = _as_if_stored(job, namespace, self._jobs.get(namespace, {}).values())
            new = hand_over.claimed(new, enabled=self._has_kueue)
            return await self._work(turn, lambda it: self._previewed(it, new))

    def _previewed(self, prospects: Prospects, job: AIJob) -> Outlook:
        if refusal := hand_over.refusal(job, enabled=self._has_kueue):
            where = {"namespace": job.namespace, "name": job.name}
            return Outlook(**where, as_of=clock.now(), phase=Phase.REJECTED, message=refusal)
        outlook = prospects.preview(job)
        outlook.notice = hand_over.unheeded(job, enabled=self._has_kueue)
        return outlook

    async def _queue(self, namespace: str, body: bytes) -> Answer:
        if cursor := QueueQuery.model_validate_json(body).after:
            return self._pages.after(namespace, cursor)
        async with self._turns.take(namespace) as turn:
            jobs = list(self._jobs.get(namespace, {}).values())
            lineup = await self._lineup(turn)
            queue = await asyncio.to_thread(lineup.queue_of, jobs)
        return self._pages.first(namespace, Answer(queue=queue, stored=len(jobs)))

    async def _lineup(self, turn: Turn) -> Lineup:
        self._expire_long_line()
        if self._long_line:
            return self._long_line
        forecaster = self._snapshot(self._long_view.recall)

        def work() -> Lineup:
            effort = turn.effort()
            return Lineup(forecaster, lambda: effort() < 0.6)  # the rest is for listing it

        lineup = await asyncio.to_thread(work)
        self._long_line = lineup if lineup.is_cut_short else None
        return lineup

    async def _work(
        self, turn: Turn, ask: Callable[[Prospects], Outlook], recall: Recall | None = None
    ) -> Answer:
        forecaster = self._snapshot(recall)
        money = self._purse.money(forecaster, self._inventory.skus)
        outlook = await asyncio.to_thread(lambda: ask(Prospects(forecaster, money, turn.effort())))
        return Answer(outlook=outlook)

    def _snapshot(self, recall: Recall | None = None) -> Forecaster:
        """It shares nothing with the event loop that either of them changes."""
        moment = self._inventory.moment()
        moment = moment._replace(shares=moment.shares.copy())
        return Forecaster(self._planner.copy(), moment, self._history.copy(), recall)


def _as_if_stored(job: AIJob, namespace: str, others: Iterable[JobSummary]) -> AIJob:
    stamps = {
        "name": job.eventual_name,
        "namespace": namespace,
        "uid": str(uuid.uuid4()),
        "creation_timestamp": clock.now(),
        "deletion_timestamp": None,
        "resource_version": None,
        "generation": 1,
    }
    done = [
        Predecessor(name=other.name, uid=other.uid, succeeded=True)
        for other in (others if job.spec.after else ())
        if other.phase is Phase.SUCCEEDED and other.name in job.spec.after
    ]
    status = JobStatus(predecessors=done, has_turn=True)
    return job.model_copy(
        update={"metadata": job.metadata.model_copy(update=stamps), "status": status}
    )
