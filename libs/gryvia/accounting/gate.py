"""The admission gate: what enforced budgets say to the jobs of one team, in one pass.

Under `block` a start commits the most that the job could spend, so that two jobs cannot both count
on the last money. Under `hold` it need not, since running jobs are stopped when that is gone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from gryvia.accounting.budget_books import Books, may_draw, must_draw
from gryvia.accounting.budgets import is_enforced
from gryvia.scheduling.admission import Ruling
from gryvia.schema.budget import State, Use
from gryvia.schema.budget_events import StoredBudget
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary
from gryvia.schema.words import figure


@dataclass
class _Limit:
    budget: StoredBudget
    use: Use
    committed: Decimal = Decimal(0)

    @property
    def is_closed(self) -> bool:
        return self.use.reached and self.budget.status.state is State.BLOCKED

    @property
    def holds(self) -> bool:
        return self.budget.spec.enforcement.action == "hold"

    @property
    def takes_commitments(self) -> bool:
        # A grace period is leave to overspend.
        return not (self.holds or self.budget.spec.enforcement.grace)

    def spent_message(self, job: JobSummary) -> str:
        """Without the spend, which would cost every waiting job a write as it moves."""
        use, end = self.use, self.budget.status.period_end
        other = "" if must_draw(use, job) or job.active_attempt else " Or name another gpuType."
        return (
            f"The {figure(use.allowed)} {use.unit} of {self.budget} are spent. There is more when"
            f" it is raised, or on {end:%Y-%m-%d}.{other}"
        )


class Gate:
    def __init__(
        self,
        budgets: Iterable[StoredBudget],
        books: Books,
        jobs: Iterable[JobSummary],
        tickets: Mapping[str, Admission],
        horizon: timedelta,
    ) -> None:
        self._books, self._tickets, self._horizon = books, tickets, horizon
        self._limits = [
            _Limit(budget, use)
            for budget in budgets
            if is_enforced(budget.spec) and _is_in_period(budget, books)
            for use in budget.status.use
        ]
        for job in jobs:
            if job.active_attempt or self._is_admitted(job):
                self._commit(job)

    def review(self, job: JobSummary, ruling: Ruling) -> Ruling:
        """The ruling on a waiting job once its budgets have had their say, in order of priority."""
        if ruling.decision is Admission.REJECTED:
            return ruling
        for limit in self._limits_of(job):
            if limit.is_closed and (verdict := self._when_closed(limit, job)):
                return Ruling(verdict, limit.spent_message(job), stops=limit.holds)
        if self._is_admitted(job):
            return ruling
        # Also for one that is queued, which must not preempt for a start that it cannot pay for.
        for limit in self._limits_of(job):
            if lack := self._lack(limit, job):
                return Ruling(Admission.HELD, lack)
        if ruling.decision is Admission.ADMITTED:
            self._commit(job)
        return ruling

    def hold(self, job: JobSummary) -> Ruling | None:
        """Why a running job must stop, if it must."""
        for limit in self._limits_of(job):
            if limit.is_closed and limit.holds:
                return Ruling(Admission.HELD, limit.spent_message(job), stops=True)
        return None

    def _when_closed(self, limit: _Limit, job: JobSummary) -> Admission | None:
        if limit.holds:
            return Admission.HELD
        if job.attempts:  # a retry goes on as the running job would have
            return None if self._is_admitted(job) else Admission.HELD
        since = limit.budget.status.exceeded_at
        is_new = since and job.created >= since.replace(microsecond=0)
        was_ruled_on = job.uid in self._tickets
        refuses = is_new and not was_ruled_on and must_draw(limit.use, job)
        return Admission.REJECTED if refuses else Admission.HELD

    def _lack(self, limit: _Limit, job: JobSummary) -> str | None:
        use = limit.use
        left = use.allowed - use.spent - limit.committed
        if not limit.takes_commitments or self._claim(limit, job) <= left:
            return None
        advice = "A shorter" if job.demand.time_limit_seconds else "A short"
        return (
            f"Waiting for money in {limit.budget}: this job could take more of its"
            f" {figure(use.allowed)} {use.unit} than other jobs leave."
            f" {advice} timeout commits less."
        )

    def _commit(self, job: JobSummary) -> None:
        for limit in self._limits_of(job):
            limit.committed += self._claim(limit, job)

    def _claim(self, limit: _Limit, job: JobSummary) -> Decimal:
        now, span = self._books.now, self._horizon
        if seconds := job.demand.time_limit_seconds:
            span = timedelta(seconds=seconds - job.run_seconds)
            if attempt := job.active_attempt:
                span -= now - attempt.scheduled_at
        left_in_period = (limit.budget.status.period_end or now) - now
        return self._books.at_most(limit.use, job, min(span, left_in_period))

    def _limits_of(self, job: JobSummary) -> list[_Limit]:
        covering = (it for it in self._limits if self._books.covers(it.budget.spec.scope, job))
        return [limit for limit in covering if may_draw(limit.use, job)]

    def _is_admitted(self, job: JobSummary) -> bool:
        return self._tickets.get(job.uid) is Admission.ADMITTED


def _is_in_period(budget: StoredBudget, books: Books) -> bool:
    start, end = budget.status.period_start, budget.status.period_end
    return bool(start and end and start <= books.now < end)
