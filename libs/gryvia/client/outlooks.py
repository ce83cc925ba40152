"""Asks the priority-controller when jobs will start. Without it, their status has to do."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress

from gryvia.client import errors, health, jobs
from gryvia.client.link import Link
from gryvia.schema import subjects
from gryvia.schema.base import Input
from gryvia.schema.commands import MAX_JOB_BYTES, Refusal
from gryvia.schema.cost import GpuSku
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import AI_JOB, GPU_SKU
from gryvia.schema.names import Service
from gryvia.schema.outlook import (
    NOT_YET_SEEN,
    Answer,
    Outlook,
    PreviewQuery,
    Price,
    Queue,
    QueueQuery,
    Start,
    Waiter,
    WhyQuery,
)
from gryvia.schema.summary import JobSummary

QUICKLY_LISTED = 500
"""So many jobs are read from Kubernetes as well, which knows of the very newest."""
DETOUR_SECONDS = 5
"""How long the bus is left alone after a failure, so that many questions share one time-out."""
_UNANSWERED = "Only the priority-controller can tell, and it was not reached."


class Outlooks:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._outage = ""
        self._detour_until = 0.0
        self._told: set[str] = set()

    def why(self, job: AIJob) -> Outlook:
        if job.spec.colony:
            return Outlook.in_colony(job, self._link.api.now())
        if not job.status.phase.is_final:
            self._mention_outage()
            answer = self._ask(job.namespace, "why", WhyQuery(name=job.name))
            if answer and answer.outlook:
                return answer.outlook
        outlook = Outlook.of_status(job, self._link.api.now())
        if not job.status.phase.is_final:
            outlook.live, outlook.price = False, self._price(job)
            outlook.start = None if job.status.active_attempt else Start(message=_UNANSWERED)
        return outlook

    def preview(self, job: AIJob, namespace: str) -> Outlook:
        manifest = job.to_json()
        if len(json.dumps(manifest, ensure_ascii=False).encode()) > MAX_JOB_BYTES:
            raise errors.InvalidError(f"a job has at most {MAX_JOB_BYTES // 1024} KiB")
        if job.spec.colony:
            outlook = Outlook.in_colony(job, self._link.api.now(), is_stored=False)
            return outlook.model_copy(update={"namespace": namespace})
        self._mention_outage()
        answer = self._ask(namespace, "preview", PreviewQuery(job=manifest))
        return (answer and answer.outlook) or Outlook(
            namespace=namespace,
            name=job.eventual_name,
            as_of=self._link.api.now(),
            live=False,
            message="The job is valid.",
            start=Start(message=_UNANSWERED),
            price=self._price(job),
        )

    def queue(self, namespace: str | None, selector: str | None) -> Queue:
        """Of one namespace or, for None, of all."""
        self._mention_outage()
        lines: dict[str, Queue | None] = {}
        if namespace and not selector:
            lines[namespace], stored = self._line(namespace, quietly=True)
            if (line := lines[namespace]) and stored > QUICKLY_LISTED:
                return line
        items = self._link.api.items(AI_JOB, namespace, labels=selector)
        return self._lined_up(jobs.parse_all(AIJob, items, self._link.notify), lines)

    def queue_among(self, stored: Iterable[AIJob]) -> Queue:
        """For a caller that has read the jobs already."""
        return self._lined_up(stored, {})

    def _lined_up(self, stored: Iterable[AIJob], lines: dict[str, Queue | None]) -> Queue:
        waiters = self._stored_waiters(stored)
        for each in {waiter.namespace for waiter in waiters}:
            lines[each] = lines.get(each) or self._line(each)[0]
        answered = [line for line in lines.values() if line]
        known = {waiter.uid: waiter for line in answered for waiter in line.items}
        return Queue(
            as_of=max((line.as_of for line in answered), default=self._link.api.now()),
            live=len(answered) == len(lines),
            waiting=max((line.waiting or 0 for line in answered), default=None),
            items=sorted((_with_place(it, known.get(it.uid)) for it in waiters), key=_turn),
        )

    def _stored_waiters(self, stored: Iterable[AIJob]) -> list[Waiter]:
        waiting = [
            (summary, job.status.message or NOT_YET_SEEN)
            for job in stored
            if not job.status.phase.is_final and job.status.phase is not Phase.RUNNING
            if (summary := JobSummary.of(job)).wants_to_run
            or (job.is_gated and not (job.spec.suspend or job.is_deleting))
        ]
        waiting.sort(key=lambda each: (not each[0].wants_to_run, each[0].place_in_line))
        return [Waiter.of(job, job.wait, message) for job, message in waiting]

    def _line(self, namespace: str, *, quietly: bool = False) -> tuple[Queue | None, int]:
        """All its pages, and the number of the namespace's jobs."""
        query, items = QueueQuery(), []
        while (page := self._ask(namespace, "queue", query, quietly=quietly)) and page.queue:
            items += page.queue.items
            if not page.next:
                return page.queue.model_copy(update={"items": items}), page.stored or 0
            query = QueueQuery(after=page.next)
        return None, 0

    def _ask(
        self, namespace: str, question: subjects.Question, query: Input, *, quietly: bool = False
    ) -> Answer | None:
        """None if there is no answer. The notice of that is given once."""
        try:
            return self._answer(namespace, question, query)
        except (errors.UnavailableError, errors.ForbiddenError) as error:
            problem = str(error).rstrip(".")
        if not quietly:
            self._tell(f"{problem}. So no place in line, start or remedy can be given.")
        return None

    def _mention_outage(self) -> None:
        down = health.services_down(self._link) or set()
        for service in sorted(down & {Service.AI_OPERATOR, Service.QUOTA_OPERATOR}):
            self._tell(f"the {service} is down, and no new job starts until it is back.")

    def _tell(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            self._link.notify(notice)

    def _answer(self, namespace: str, question: subjects.Question, query: Input) -> Answer:
        if time.monotonic() < self._detour_until:
            raise errors.UnavailableError(self._outage)
        if not (bus := self._link.bus(namespace)):
            raise errors.UnavailableError(f'no bus is set up for the namespace "{namespace}"')
        try:
            answer = bus.ask(subjects.query(namespace, question), query, Answer)
        except errors.UnavailableError as error:
            self._outage, self._detour_until = str(error), time.monotonic() + DETOUR_SECONDS
            raise
        if answer.error is Refusal.INVALID:
            raise errors.InvalidError(answer.message or "refused")
        if not answer.ok:
            raise errors.UnavailableError(f"the priority-controller says: {answer.message}")
        return answer

    def _price(self, job: AIJob) -> Price | None:
        """For those who may read prices themselves, where the job's type is certain."""
        summary = JobSummary.of(job)
        if gpu_type := (summary.active_attempt or summary.demand).gpu_type:
            with suppress(errors.GryviaError):
                skus = jobs.parse_all(GpuSku, self._link.api.items(GPU_SKU), self._link.notify)
                return Price.of(summary, gpu_type, skus)
        return None


def _with_place(stored: Waiter, heard: Waiter | None) -> Waiter:
    if not heard or stored.phase is Phase.SCHEDULING:
        return stored
    # A status tells of a wait only once it has lasted a moment.
    told = {"reason": stored.reason, "message": stored.message} if stored.reason else {}
    return heard.model_copy(update={"phase": stored.phase, **told})


def _turn(waiter: Waiter) -> tuple[bool, bool, int]:
    return waiter.phase is not Phase.SCHEDULING, not waiter.position, waiter.position or 0
