"""Who may be preempted for a job, and on what ground."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from enum import IntEnum

from gryvia.scheduling.backfill import has_backfilled
from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.holdings import Holding, borrowed
from gryvia.scheduling.ledger import Usage
from gryvia.scheduling.limits import never_allowed
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.runners import Runner, Runners
from gryvia.scheduling.turns import guaranteed_types
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import TeamKey

_SECOND = timedelta(seconds=1)
"""Kubernetes rounds a job's creation down to this."""


class Ground(IntEnum):
    """The mildest first."""

    BACKFILL = 1
    BORROWED = 2
    PRIORITY = 3
    INFERENCE = 4
    """Either of the last two, where the victim serves requests."""


def has_grounds(job: JobSummary, cluster: Cluster, usage: Usage) -> bool:
    has_any = job.priority > 0 or job.reservation or guaranteed_types(job, cluster, usage)
    team = cluster.teams.of(job.namespace)
    return bool(has_any and job.may_preempt and not never_allowed(job.least, team))


class Grounds:
    def __init__(self, job: JobSummary, moment: Moment, usage: Usage, policy: Policy) -> None:
        self.job, self.moment = job, moment
        self._usage, self._min_run = usage, policy.min_run
        self._teams = moment.cluster.teams
        self._team = self._teams.of(job.namespace)
        self._guaranteed = guaranteed_types(job, moment.cluster, usage)
        self._exist = has_grounds(job, moment.cluster, usage)
        self._borrows: dict[tuple[str, str | None], bool] = {}

    def suspects(self, runners: Runners) -> Iterable[Runner]:
        """Those whose going might help: they are under its team's cap, or on its nodes."""
        teammates = runners.of_team(self._team, self._teams)
        if not (self._guaranteed or self.job.reservation):
            return teammates
        nodes = sorted(self.moment.cluster.eligible(self.job))
        return dict.fromkeys([*teammates, *runners.on(nodes)])

    def candidates(self, runners: Iterable[Runner]) -> dict[Runner, Ground]:
        """Those too that must first have their minimum run."""
        return {
            runner: Ground.INFERENCE if runner.job.is_inference else ground
            for runner in (runners if self._exist else ())
            if (ground := self._against(runner))
        }

    def young(self, runners: Iterable[Runner]) -> dict[Runner, datetime]:
        """Those that have not had their minimum run, with when they will have."""
        latest = self.moment.now - self._min_run
        return {it: it.since + self._min_run for it in runners if it.since > latest}

    @property
    def patient_until(self) -> datetime:
        """Till then it waits for a young victim, if that spares a less expendable one."""
        return self.job.waiting_since + self._min_run + _SECOND

    def allowed_of(self, runners: Iterable[Runner]) -> list[Runner]:
        """In this order, leaving out those of another team once that borrows no more."""
        left: dict[TeamKey, Holding] = {}
        allowed = []
        for runner in runners:
            team, attempt = self._teams.of(runner.job.namespace), runner.attempt
            if team.quota and team.key != self._team.key and attempt.gpus:
                held = left.setdefault(team.key, self._usage.holding(team, self._teams))
                if not borrowed(team, held, attempt.gpu_type):
                    continue
                left[team.key] = held - runner.holding
            allowed.append(runner)
        return allowed

    def allow_together(self, victims: Sequence[Runner]) -> bool:
        """A job is stopped whole, so a team's last victim may take it below its guarantee."""
        smallest_first = sorted(victims, key=lambda runner: runner.attempt.gpus)
        return len(self.allowed_of(smallest_first)) == len(victims)

    def _against(self, runner: Runner) -> Ground | None:
        other, attempt = runner.job, runner.attempt
        if other.placed_by:
            return None
        if attempt.backfill and has_backfilled(runner, self.job, self.moment.cluster, self._usage):
            return Ground.BACKFILL
        team = self._teams.of(other.namespace)
        if team.key == self._team.key:
            return Ground.PRIORITY if other.priority < self.job.priority else None
        if not attempt.gpus or attempt.gpu_type not in self._guaranteed:
            return None
        if (key := (other.namespace, attempt.gpu_type)) not in self._borrows:
            held = self._usage.holding(team, self._teams)
            self._borrows[key] = borrowed(team, held, attempt.gpu_type) > 0
        return Ground.BORROWED if self._borrows[key] else None
