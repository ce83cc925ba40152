"""The budgets, for telling whether they would let a new or changed job start."""

from collections.abc import Collection
from datetime import timedelta
from functools import cache

from gryvia.accounting.budget_books import Books
from gryvia.accounting.gate import Gate
from gryvia.runtime.cache import Cache
from gryvia.runtime.cache_group import CacheGroup
from gryvia.runtime.service import Context
from gryvia.scheduling.admission import Ruling
from gryvia.scheduling.forecast import Forecaster
from gryvia.scheduling.prospects import Money, presumed_ticket
from gryvia.schema import kinds
from gryvia.schema.budget import Budget
from gryvia.schema.budget_events import StoredBudget
from gryvia.schema.cost import GpuSku
from gryvia.schema.quota import Quota
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary

_UNDECIDED = Ruling(Admission.QUEUED, "")


class Purse(CacheGroup):
    def __init__(self, context: Context) -> None:
        self._settings, kube = context.settings, context.kube
        self._budgets = Cache(kube, kinds.BUDGET, Budget.model_validate)
        self._quotas = Cache(kube, kinds.QUOTA, Quota.model_validate)
        super().__init__(self._budgets, self._quotas)

    def money(self, moment: Forecaster, skus: Collection[GpuSku]) -> Money:
        """As things stand, for use on any thread. Spend is what the budgets' status says."""
        homes: list[Budget | Quota] = [*self._budgets.values(), *self._quotas.values()]
        budgets = list(filter(None, map(StoredBudget.of, homes)))
        if not (budgets and self._settings.admission_gate):
            return Money(skus)
        books = Books(moment.now, prices=skus, teams=moment.cluster.teams)
        horizon = timedelta(hours=self._settings.budget_horizon_hours)

        @cache
        def gate_without(uid: str) -> Gate:
            others = [job for job in moment.jobs if job.uid != uid]
            tickets = {job.uid: presumed_ticket(job) for job in others if job.is_waiting}
            return Gate(budgets, books, others, tickets, horizon)

        def objection(job: JobSummary) -> Ruling | None:
            ruling = gate_without(job.uid).review(job, _UNDECIDED)
            return None if ruling is _UNDECIDED else ruling

        return Money(skus, objection)
