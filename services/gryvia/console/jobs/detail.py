"""One job: why it waits, what has happened to it, how far it is, and what it has cost."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from gryvia.accounting.reports import Spend, total_of
from gryvia.accounting.usage import counted
from gryvia.client import AIJob, Event, ForbiddenError, GryviaError, Outlook, jobs
from gryvia.console import live, places
from gryvia.console.charts import percent
from gryvia.console.jobs.actions import allowed
from gryvia.console.jobs.timeline import Timeline, tone_of
from gryvia.console.pods import terminal
from gryvia.console.rendering import Page
from gryvia.console.shelf import Shelf, shelf_of
from gryvia.console.viewer import Act
from gryvia.insight.profile import slowest_of
from gryvia.schema import names
from gryvia.schema.attempt import Attempt
from gryvia.schema.cost import UsageRecord
from gryvia.schema.kinds import POD, USAGE_RECORD
from gryvia.wording import costs, status, words
from gryvia.wording.steps import Headway

LAST_LINES = 12
LONGEST_LINE = 500
MOST_EVENTS = 100
_SHOWN_ELSEWHERE = ("Name", "Namespace", "Phase", "Message", "Step", "Cost")

routes = web.RouteTableDef()


class Part(NamedTuple):
    """What one kind of work took."""

    kind: str
    label: str
    money: str
    share: str | None
    left: float
    width: float


@routes.get("/jobs/{namespace}/{name}")
async def job(request: web.Request) -> web.StreamResponse:
    shelf, (namespace, name) = shelf_of(request), places.of_job(request)
    shown: str | AIJob = name

    def view() -> Page:
        nonlocal shown  # so that updates are of this job, never of a later one with its name
        shown = shelf.viewer.client(namespace).get(shown)
        return _Reader(shelf, shown).page()

    return await live.serve(request, view, every=1)


class _Reader:
    """The job has just been read with the viewer's rights. The rest is asked for less often."""

    def __init__(self, shelf: Shelf, job: AIJob) -> None:
        self._shelf, self._viewer, self._job = shelf, shelf.viewer, job
        self._client = shelf.viewer.client(job.namespace)

    def page(self) -> Page:
        job, now = self._job, self._viewer.api.now()
        records, failed = self._records(), status.failed_attempt(job)
        spend = total_of(records or [])
        attempt = job.status.active_attempt or failed or next(reversed(job.status.attempts), None)
        checkpoint = job.status.checkpoint
        progress = checkpoint.progress_of(attempt.number) if checkpoint and attempt else None
        facts = status.facts(job, now)
        return Page(
            "jobs/job.html",
            job=job,
            now=now,
            actions=allowed(self._viewer, job.namespace, job),
            facts=[(key, value) for key, value in facts.items() if key not in _SHOWN_ELSEWHERE],
            obstacle=self._obstacle(),
            outlook=self._outlook(),
            failed=failed,
            last_lines=self._last_lines(failed) if failed else [],
            timeline=Timeline(job, records or [], now),
            tone_of=tone_of,
            attempt=attempt,
            slowest=attempt and progress and slowest_of(progress.step_seconds, attempt.nodes),
            headway=Headway.of(job),
            spend=spend,
            shares=list(_parts(spend)) if spend else [],
            sees_records=records is not None,
            events=self._events(),
        )

    def _obstacle(self) -> str | None:
        job = self._job
        return self._shelf.recent(
            ("obstacle", job.uid), lambda: self._client.obstacle(job), 5, job.status.phase
        )

    def _outlook(self) -> Outlook:
        job = self._job
        state = job.status.revision, job.status.phase, job.status.message
        return self._shelf.recent(("why", job.uid), lambda: self._shelf.outlooks.why(job), 3, state)

    def _events(self) -> list[Event]:
        """The latest first. The event stream has more of them than the status does."""
        job = self._job
        slices = (job.status, job.status.quota, job.status.checkpoint, job.status.cost)
        state = [each and each.revision for each in (*slices, job.status.preemption)]

        def ask() -> list[Event]:
            return list(self._client.events(job))[: -MOST_EVENTS - 1 : -1]

        return self._shelf.recent(("events", job.uid), ask, 60, state)

    def _records(self) -> list[UsageRecord] | None:
        job = self._job

        def ask() -> list[UsageRecord]:
            labels = f"{names.JOB_UID_LABEL}={job.uid}"
            items = self._viewer.api.items(USAGE_RECORD, job.namespace, labels=labels)
            return counted(jobs.parse_all(UsageRecord, items, self._viewer.notify))

        if self._viewer.may(Act("list", USAGE_RECORD, job.namespace)):
            with suppress(ForbiddenError):
                return self._shelf.recent(("records", job.uid), ask, 5, job.status.cost)
        return None

    def _last_lines(self, attempt: Attempt) -> list[str]:
        job, rank = self._job, attempt.failure.rank if attempt.failure else 0

        def ask() -> list[str]:
            with suppress(GryviaError):  # the log's own page says why there is none
                lines = self._client.logs(
                    job, replica=rank, attempt=attempt.number, tail=LAST_LINES
                )
                return [terminal.plain(line.encode())[:LONGEST_LINE] for line in lines]
            return []

        if not self._viewer.may(Act("get", POD, job.namespace, "log")):
            return []
        return self._shelf.recent(("log", job.uid), ask, 10, attempt)


def _parts(spend: Spend) -> Iterator[Part]:
    left = 0.0
    for work, part in spend.work.items():
        width = percent(float(part.gpu_hours), float(spend.gpu_hours))
        money = words.money(part.cost, part.unpriced_gpu_hours)
        label = costs.WORK[work].capitalize()
        yield Part(work, label, money, costs.share([part], spend), round(left, 2), width)
        left += width
