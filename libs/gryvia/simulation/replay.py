"""Submits a trace's jobs to the planner in virtual time, and notes what becomes of each."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import count
from typing import NamedTuple

from gryvia.scheduling.explain import impossibility
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.forecast import Forecaster
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.limits import never_allowed
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.playout import Happening, Playout, What
from gryvia.scheduling.run_times import History
from gryvia.schema.outlook import Start
from gryvia.schema.pod_sets import Demand
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team, TeamKey
from gryvia.simulation.scenario import Scenario
from gryvia.simulation.tables import TraceError
from gryvia.simulation.trace import Trace, TraceJob, namespace_of

FORECAST_PASSES = 2000
"""Stands for the time that a service gives one forecast, so that a replay is repeatable."""
_NO_ROOM_IN_LINE = "Its team had as many jobs waiting as its quota allows (maxQueuedJobs)."
_NEVER_STARTED = "It was still waiting when nothing else was left to run."


class Fate(StrEnum):
    FINISHED = "finished"
    TIMED_OUT = "timedOut"
    """Work that it lost to preemption took it past its time limit."""
    UNSERVED = "unserved"
    """It was refused, or these nodes and quotas never let it finish."""


class Stint(NamedTuple):
    """One attempt: from when it waited, and when it ran."""

    queued: datetime
    start: datetime
    end: datetime
    gpus: float

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


@dataclass(slots=True)
class Story:
    """What became of one job."""

    job: TraceJob
    team: Team
    fate: Fate = Fate.UNSERVED
    reason: str | None = _NEVER_STARTED
    """Why it was not served."""
    stints: list[Stint] = field(default_factory=list)
    saved: float = 0
    """The seconds of its work that it need not do again."""
    lost_gpu_seconds: float = 0
    preemptions: int = 0
    estimate: Start | None = None
    """Of its first start, as it was told on submission."""

    @property
    def wait(self) -> float:
        """In seconds, before its first start and after each preemption."""
        return sum((it.start - it.queued).total_seconds() for it in self.stints)


def replay(
    trace: Trace,
    scenario: Scenario,
    progress: Callable[[int], None] = lambda _jobs: None,
    estimate_every: int | None = None,
) -> list[Story]:
    """In order of submission. `progress` is told how many jobs are over with.

    Of the jobs that have to wait, one in `estimate_every` is told its start, as by `gryvia why`.
    """
    if not (jobs := sorted(trace.jobs, key=lambda job: job.submitted)):
        return []
    run = _Replay(scenario, jobs[0].submitted, progress, estimate_every)
    try:
        for job in jobs:
            run.submit(job)
        run.finish()
    except OverflowError:
        raise TraceError("The jobs would run past the year 9999. Check their durations.") from None
    return list(run.stories.values())


class _Replay:
    def __init__(
        self,
        scenario: Scenario,
        start: datetime,
        progress: Callable[[int], None],
        estimate_every: int | None,
    ) -> None:
        self.stories: dict[str, Story] = {}
        self._cluster = scenario.cluster()
        self._checkpoint = scenario.checkpoint.total_seconds() if scenario.checkpoint else None
        self._progress, self._over = progress, 0
        self._estimate_every, self._have_waited = estimate_every, 0
        self._history = History()
        self._waiting: Counter[TeamKey] = Counter()
        self._node_sizes: dict[tuple[str, str | None], int] = {}
        planner = Planner(Ledger(nodes=scenario.nodes), scenario.settings.policy)
        moment = Moment(self._cluster, FairShare(scenario.settings.half_life), start)
        self._playout = Playout(planner, moment, self._run_time)

    def submit(self, traced: TraceJob) -> None:
        playout, job = self._playout, self._summary(traced)
        story = self.stories[job.uid] = Story(traced, self._cluster.teams.of(job.namespace))
        self._note(playout.run(until=traced.submitted))
        if refusal := self._refusal(job, story.team):
            self._turn_away(story, refusal)
            return
        self._waiting[story.team.key] += 1
        playout.submit(job)
        self._note(playout.settle())
        if not (waiting := playout.planner.line.get(job.uid)):
            return
        if self._overflows(story.team):
            self._waiting[story.team.key] -= 1
            playout.planner.forget(waiting)
            self._turn_away(story, _NO_ROOM_IN_LINE)
            return
        if self._estimate_every and self._have_waited % self._estimate_every == 0:
            story.estimate = self._estimate(waiting)
        self._have_waited += 1

    def finish(self) -> None:
        self._note(self._playout.run())
        self._progress(len(self.stories))

    def _summary(self, job: TraceJob) -> JobSummary:
        name, namespace = f"job-{len(self.stories):07}", namespace_of(job.namespace)
        if not self._cluster.teams.of(namespace).quota:
            namespace = job.namespace  # so that two teams never become one by their spelling
        return JobSummary(
            namespace=namespace,
            name=name,
            uid=name,
            resource_version="0",
            created=job.submitted,
            revision=1,
            priority=job.priority,
            is_inference=job.is_inference,
            demand=job.demand_on(self._node_size(namespace, job.demand) if job.is_divisible else 0),
        )

    def _estimate(self, job: JobSummary) -> Start:
        forecaster = Forecaster(self._playout.planner, self._playout.moment, self._history)
        passes = count()
        return forecaster.predict(job, lambda: next(passes) < FORECAST_PASSES).start

    def _turn_away(self, story: Story, reason: str) -> None:
        story.reason = reason
        self._count_over()

    def _node_size(self, namespace: str, demand: Demand) -> int:
        """Of the nodes that the job may use, the size that holds most of the cards."""
        if (key := (namespace, demand.gpu_type)) not in self._node_sizes:
            team, cards = self._cluster.teams.of(namespace), Counter({0: 0})
            for node in self._cluster.nodes:
                if demand.accepts(node.gpu_type) and team.allows(node.gpu_type):
                    cards[node.cards] += node.cards
            self._node_sizes[key] = max(cards, key=lambda size: (cards[size], size))
        return self._node_sizes[key]

    def _refusal(self, job: JobSummary, team: Team) -> str | None:
        if refusal := never_allowed(job.demand, team):
            return refusal
        blocked = impossibility(job, self._cluster)
        return blocked.message if blocked else None

    def _overflows(self, team: Team) -> bool:
        limits = (it.max_queued_jobs for it in team.quotas if it.max_queued_jobs is not None)
        return any(self._waiting[team.key] > limit for limit in limits)

    def _run_time(self, job: JobSummary) -> float:
        story, limit = self.stories[job.uid], job.demand.time_limit_seconds
        left = story.job.seconds - story.saved
        return max(min(left, limit - job.run_seconds), 0) if limit else left

    def _note(self, happenings: Iterable[Happening]) -> None:
        for time, what, runner in happenings:
            if runner is None:
                continue
            story, attempt = self.stories[runner.job.uid], runner.attempt
            if what is What.STARTED:
                self._waiting[story.team.key] -= 1
                continue
            queued = story.stints[-1].end if story.stints else story.job.submitted
            story.stints.append(stint := Stint(queued, attempt.scheduled_at, time, attempt.gpus))
            if what is What.PREEMPTED:
                self._requeue(story, stint)
            else:
                self._end(story, runner.job)

    def _requeue(self, story: Story, stint: Stint) -> None:
        lost = stint.seconds % self._checkpoint if self._checkpoint else stint.seconds
        story.saved += stint.seconds - lost
        story.lost_gpu_seconds += lost * stint.gpus
        story.preemptions += 1
        self._waiting[story.team.key] += 1

    def _end(self, story: Story, job: JobSummary) -> None:
        is_cut_short = self._run_time(job) < story.job.seconds - story.saved
        story.fate, story.reason = Fate.TIMED_OUT if is_cut_short else Fate.FINISHED, None
        ran = sum(stint.seconds for stint in story.stints)
        self._history.record(job, ran, story.stints[-1].end)
        self._count_over()

    def _count_over(self) -> None:
        self._over += 1
        self._progress(self._over)
