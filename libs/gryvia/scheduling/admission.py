"""Which of a team's waiting jobs may run now."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gryvia.scheduling.holdings import Holding
from gryvia.scheduling.limits import claim, fits, never_allowed, waiting_for_cap
from gryvia.schema.quota import Teams
from gryvia.schema.slices import Admission
from gryvia.schema.summary import JobSummary
from gryvia.schema.team import Team
from gryvia.schema.words import count

__all__ = ["Ruling", "admit", "held_by", "never_allowed", "rule", "waiting_for_cap"]

_NOTHING = Holding()
_IN_LINE = (Admission.QUEUED, Admission.HELD)


@dataclass(frozen=True)
class Ruling:
    decision: Admission
    message: str
    stops: bool = False
    """Whether it also ends a running attempt, which may have begun while this was decided."""


def held_by(jobs: Iterable[JobSummary]) -> Holding:
    sizes = Counter((it.gpus, it.gpu_type) for job in jobs if (it := job.active_attempt))
    alike = (Holding.of(gpus * jobs, gpu_type, jobs) for (gpus, gpu_type), jobs in sizes.items())
    return sum(alike, _NOTHING)


def admit(
    jobs: Iterable[JobSummary],
    teams: Teams,
    tickets: Mapping[str, Admission],
    review: Callable[[JobSummary, Ruling], Ruling] = lambda _job, ruling: ruling,
    foreign: Holding = _NOTHING,
) -> dict[str, Ruling]:
    """Rulings by uid for the waiting ones among one team's jobs.

    `tickets` are the decisions that still stand. An admitted job keeps its ticket, but reserves
    GPUs only while nothing blocks it, so that it cannot keep a runnable teammate queued. The
    ai-operator checks the cap again when it starts a job. `review` has the last word on each.
    `foreign` is what the team's other pods hold.
    """
    jobs = list(jobs)
    held = held_by(jobs) + foreign
    waiting = sorted(
        (job for job in jobs if job.is_waiting and tickets.get(job.uid) is not Admission.REJECTED),
        key=lambda job: (
            job.hold is None,
            tickets.get(job.uid) is not Admission.ADMITTED,
            job.place_in_line,
        ),
    )
    rulings: dict[str, Ruling] = {}
    precedents: dict[tuple[object, ...], Ruling] = {}  # a long line has few shapes
    for job in waiting:
        team, was_admitted = teams.of(job.namespace), tickets.get(job.uid) is Admission.ADMITTED
        against = _NOTHING if was_admitted else held
        # Each claim adds a job to what is held, so that count tells its states apart.
        case = job.shape, bool(job.attempts), job.placed_by, was_admitted, against.jobs
        if case not in precedents:
            precedents[case] = rule(job, team, against, foreign)
        rulings[job.uid] = ruling = review(job, precedents[case])
        blocked = was_admitted and _is_blocked(job)
        if job.hold or (ruling.decision is Admission.ADMITTED and not (blocked or job.placed_by)):
            held += claim(job.demand, team)
    return rulings | _turned_away(waiting, teams, tickets, rulings)


def rule(job: JobSummary, team: Team, held: Holding, foreign: Holding = _NOTHING) -> Ruling:
    """On one job, whatever else waits."""
    if refusal := never_allowed(job.least, team):
        # A job that has already run has work to lose, so it waits for the quota to be raised.
        return Ruling(Admission.QUEUED if job.attempts else Admission.REJECTED, refusal)
    if job.placed_by or fits(job.least, team, held):
        return Ruling(Admission.ADMITTED, f"Admitted for team {team.name}.")
    return Ruling(Admission.QUEUED, waiting_for_cap(job.least, team, held, foreign))


def _turned_away(
    waiting: Sequence[JobSummary],
    teams: Teams,
    tickets: Mapping[str, Admission],
    rulings: Mapping[str, Ruling],
) -> dict[str, Ruling]:
    """The newcomers that would wait in a full queue. A job that was taken in keeps its place."""
    newcomers = {job.uid: job for job in waiting if job.uid not in tickets and _is_new(job)}
    quotas = (quota for job in newcomers.values() for quota in teams.of(job.namespace).quotas)
    if all(quota.max_queued_jobs is None for quota in quotas):
        return {}
    blocked_shapes = {job.shape for job in waiting if _is_blocked(job)}

    def waits(job: JobSummary) -> bool:
        decision = None if job.placed_by else rulings[job.uid].decision
        return decision in _IN_LINE or (
            decision is Admission.ADMITTED and bool(blocked_shapes) and job.shape in blocked_shapes
        )

    queued = sum(waits(job) for job in waiting if job.uid not in newcomers)
    turned_away = {}
    for job in filter(waits, newcomers.values()):
        if overflow := _overflow(teams.of(job.namespace), queued):
            turned_away[job.uid] = overflow
        else:
            queued += 1
    return turned_away


def _overflow(team: Team, queued: int) -> Ruling | None:
    for quota in team.quotas:
        if (most := quota.max_queued_jobs) is not None and queued >= most:
            message = (
                f"The job would have to wait, and quota {quota.quota} allows"
                f" {count(most, 'waiting job')} (maxQueuedJobs). Submit it when fewer wait."
            )
            return Ruling(Admission.REJECTED, message)
    return None


def _is_new(job: JobSummary) -> bool:
    """Nothing has happened to it but its submission."""
    return job.generation == 1 and job.revision == 1


def _is_blocked(job: JobSummary) -> bool:
    return bool(job.wait and job.wait.is_blocked)
