"""Keeps the books, and each budget's status and events in step with them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from gryvia.accounting.budget_books import Books, Records, with_ended
from gryvia.accounting.budgets import assess, next_change
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ConflictError, Kube, NotFoundError
from gryvia.runtime.outbox import Outbox
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.settings import Settings
from gryvia.runtime.tasks import run_together
from gryvia.schema import kinds
from gryvia.schema.budget import Budget, BudgetStatus
from gryvia.schema.budget_events import StoredBudget
from gryvia.schema.cost import GpuSku, UsageRecord
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.summary import JobSummary

SETTLE_SECONDS = 1.0  # merges a burst of changes into one write
REFRESH = timedelta(minutes=1)
"""How often the figures are written while jobs run."""


class Treasury:
    """`on_change` is called whenever a budget may have something else to say to a job."""

    def __init__(
        self,
        kube: Kube,
        settings: Settings,
        quotas: Cache[Quota],
        outbox: Outbox,
        jobs_are_known: asyncio.Event,
        on_change: Callable[[], None],
    ) -> None:
        self._kube, self._quotas, self._outbox = kube, quotas, outbox
        self._gate, self._jobs_are_known, self._on_change = (
            settings.admission_gate,
            jobs_are_known,
            on_change,
        )
        places = kube.places(kinds.USAGE_RECORD)
        if None not in places:
            places = list({*places, settings.system_namespace})
        self._usage = Cache(kube, kinds.USAGE_RECORD, UsageRecord.model_validate, places=places)
        self._prices = Cache(kube, kinds.GPU_SKU, GpuSku.model_validate)
        self._budgets = Cache(kube, kinds.BUDGET, Budget.model_validate)
        self._stored: dict[str, StoredBudget] = {}
        self._jobs: dict[str, JobSummary] = {}
        self._records: Records | None = None
        self._written_at: dict[str, datetime] = {}
        self._is_needed = asyncio.Event()
        self._reviews = WorkQueue("budgets", self._review, workers=1)
        self._budgets.listen(self._on_resource)
        quotas.listen(self._on_resource)
        self._usage.listen(self._on_record)
        self._prices.listen(lambda _price, _gone: self._review_soon())

    async def run(self) -> None:
        await run_together(self._budgets.run(), self._read_usage(), self._reviews.run())

    async def synced(self) -> None:
        await self._budgets.synced.wait()
        await self._quotas.synced.wait()
        if self._is_needed.is_set():
            await self._usage.synced.wait()
            await self._prices.synced.wait()

    def track(self, job: JobSummary, gone: bool) -> None:
        attempt = job.attempts[-1] if job.attempts else None
        if not attempt or (gone and (attempt.is_active or not self._stored)):
            self._jobs.pop(job.uid, None)
        else:
            if self._stored and (known := self._jobs.get(job.uid)):
                job = with_ended(job, (self._records or Records()).awaited(known, clock.now()))
            self._jobs[job.uid] = job
            self._review_soon()

    def books(self) -> Books:
        now = clock.now()
        self._records = records = self._records or Records(list(self._usage.values()))
        self._jobs = {uid: job for uid, job in self._jobs.items() if records.awaited(job, now)}
        prices, teams = list(self._prices.values()), Teams(self._quotas.values())
        return Books(now, records, list(self._jobs.values()), prices, teams)

    @property
    def has_a_say(self) -> bool:
        return self._gate and bool(self._stored)

    def assessed(self, books: Books) -> list[StoredBudget]:
        """Each budget as it stands now, which its stored status may not say yet."""
        return [
            replace(it, status=assess(it.spec, it.status, books, gate=self._gate))
            for it in self._stored.values()
        ]

    async def _read_usage(self) -> None:
        await self._is_needed.wait()  # a cluster without budgets keeps no records in memory
        await run_together(self._usage.run(), self._prices.run())

    def _on_resource(self, resource: Budget | Quota, gone: bool) -> None:
        uid, budget = resource.uid, None if gone else StoredBudget.of(resource)
        known = self._stored.pop(uid, None)
        if budget:
            self._stored[uid] = budget
            self._is_needed.set()
            self._outbox.offer_from(budget, uid, budget.status.history)
        if (known and known.spec) != (budget and budget.spec):
            self._written_at.pop(uid, None)
            self._reviews.add(None)
        if not budget:
            self._outbox.forget(uid)

    def _on_record(self, _record: UsageRecord, _gone: bool) -> None:
        self._records = None
        self._review_soon()

    def _review_soon(self) -> None:
        if self._stored:
            self._reviews.add_after(None, SETTLE_SECONDS)

    async def _review(self, _key: None) -> None:
        await self.synced()
        await self._jobs_are_known.wait()
        books = self.books()
        self._on_change()
        for budget in self.assessed(books):
            times = [
                next_change(budget.spec, budget.status, books),
                await self._keep(budget, books),
            ]
            if books.hourly(budget.spec.scope):
                times.append(books.now + REFRESH)
            if due := min(filter(None, times), default=None):
                self._reviews.add_after(None, max((due - clock.now()).total_seconds(), 0.1))

    async def _keep(self, budget: StoredBudget, books: Books) -> datetime | None:
        """Store the status, or say when to. Figures alone can wait while they keep moving."""
        stored = self._stored.get(budget.uid)
        if not stored or stored.spec != budget.spec or _as_stored(budget.status) == stored.status:
            return None
        has_news = (budget.status.revision, budget.status.state) != (
            stored.status.revision,
            stored.status.state,
        )
        last = self._written_at.get(budget.uid)
        if last and not has_news and books.hourly(budget.spec.scope) and books.now < last + REFRESH:
            return last + REFRESH
        try:
            await self._write(budget)
            self._written_at[budget.uid] = books.now
        except (ConflictError, NotFoundError):
            self._review_soon()
        return None

    async def _write(self, budget: StoredBudget) -> None:
        cache = self._budgets if budget.home == "budgets" else self._quotas
        resource = cache[budget.uid]
        status = budget.status.to_json()
        if isinstance(resource, Quota):
            status = {"budget": status}
        metadata = {"name": budget.name, "resourceVersion": resource.metadata.resource_version}
        body = resource.api.manifest(metadata, status=status)
        cache.observe(await self._kube.apply(resource.api, body, subresource="status"))


def _as_stored(status: BudgetStatus) -> BudgetStatus:
    return BudgetStatus.model_validate(status.to_json())
