"""Each team's jobs: those that wait and run now, and which teams get a label of their own."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client import Metric

from gryvia.ai_operator.metrics.counts import Counts
from gryvia.ai_operator.metrics.labels import OTHER, Slots
from gryvia.ai_operator.metrics.waits import seconds_waited
from gryvia.ai_operator.stored import Stored
from gryvia.runtime.metrics import gauge
from gryvia.schema.gpus import gpu_count
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import JobStatus, Wait
from gryvia.schema.quota import Team, Teams

MAX_TEAMS = 100
_ASK_FOR_NOTHING = (Wait.SUSPENDED, Wait.AWAITING_COLONY, Wait.IN_COLONY)
REASONS = [wait for wait in Wait if wait not in _ASK_FOR_NOTHING]


class TeamMetrics:
    """A team has series for as long as it has a quota or a job, finished ones included."""

    def __init__(self) -> None:
        self._slots = Slots(MAX_TEAMS)
        self._counts = Counts()
        self._unreported: set[str] = set()
        """Teams with news since the last scrape, which the next one shows even if they are gone."""

    def note(self, job: AIJob, new: JobStatus, teams: Teams) -> None:
        name = _team_name(job.namespace, teams)
        self._unreported.add(name)
        self._counts.add(self._slots.label(name), job, new)

    def measure(self, jobs: Collection[Stored], teams: Teams, now: datetime) -> Iterator[Metric]:
        names = {ns: _team_name(ns, teams) for ns in sorted({it.summary.namespace for it in jobs})}
        labels = self._relabel([*(team.name for team in teams), *names.values()])
        by_team: dict[str, list[Stored]] = {label: [] for label in labels.values()}
        for stored in jobs:
            by_team[labels[names[stored.summary.namespace]]].append(stored)
        yield from _measure_waiting(by_team, now)
        yield from _measure_running(by_team)
        caps = {name: cap for name, cap in _caps(teams) if labels[name] != OTHER}
        yield _per_team("gryvia_team_gpu_cap", "The team's maxGPUs, if it has one.", caps)
        yield from self._counts.measure(set(by_team))

    def _relabel(self, present: list[str]) -> dict[str, str]:
        """Free the labels of teams that are gone, and give them to the first that lack one."""
        names = dict.fromkeys([*present, *self._unreported])
        self._unreported.clear()
        self._slots.keep_only(names)
        return {name: self._slots.label(name) for name in names}


def _measure_waiting(by_team: Mapping[str, list[Stored]], now: datetime) -> Iterator[Metric]:
    jobs = Counter({(team, reason): 0 for team in by_team for reason in REASONS})
    gpus, oldest = dict.fromkeys(by_team, 0.0), dict.fromkeys(by_team, 0.0)
    for team, own in by_team.items():
        for stored in own:
            job = stored.summary
            if job.is_waiting and job.wait is not Wait.SUSPENDED:
                jobs[team, job.wait or Wait.AWAITING_ADMISSION] += 1
                gpus[team] = gpu_count(gpus[team] + job.demand.gpus)
                waited = seconds_waited(job.created, stored.job.status, now)
                oldest[team] = max(oldest[team], waited)
    yield gauge("gryvia_jobs_waiting", "Jobs without nodes.", ["team", "reason"], jobs.items())
    yield _per_team("gryvia_team_gpus_wanted", "GPUs that the waiting jobs ask for.", gpus)
    yield _per_team("gryvia_oldest_wait_seconds", "The longest wait that still lasts.", oldest)


def _measure_running(by_team: Mapping[str, list[Stored]]) -> Iterator[Metric]:
    held = {
        team: [attempt.gpus for stored in own if (attempt := stored.summary.active_attempt)]
        for team, own in by_team.items()
    }
    jobs = {team: len(gpus) for team, gpus in held.items()}
    totals = {team: gpu_count(sum(gpus)) for team, gpus in held.items()}
    yield _per_team("gryvia_jobs_running", "Jobs that hold nodes.", jobs)
    yield _per_team("gryvia_team_gpus", "GPUs that the team's jobs hold.", totals)


def _per_team(name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    return gauge(name, meaning, ["team"], (((team,), value) for team, value in values.items()))


def _team_name(namespace: str, teams: Teams) -> str:
    """A namespace without a quota is not to be mixed up with a team that has the same name."""
    team = teams.of(namespace)
    is_namesake = team.quota is None and any(other.name == namespace for other in teams)
    return f"{namespace} (namespace)" if is_namesake else team.name


def _caps(teams: Iterable[Team]) -> Iterator[tuple[str, int]]:
    """A team with several quotas can hold as much as the most generous of them allows."""
    limits: dict[str, list[int | None]] = defaultdict(list)
    for team in teams:
        limits[team.name].append(team.max_gpus)
    for name, caps in limits.items():
        if None not in caps:
            yield name, max(cap or 0 for cap in caps)
