"""Tells a job that waits its turn from one that waits for a service that is down."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from time import monotonic

from gryvia.access.installation import Installation
from gryvia.client.errors import GryviaError, Notify, UnavailableError
from gryvia.client.link import Link
from gryvia.schema.job import AIJob
from gryvia.schema.job_status import Wait
from gryvia.schema.kinds import LEASE, Json
from gryvia.schema.names import Service

PATIENCE_SECONDS = 30
"""How long an outage is sat out. A restart or a change of leader takes less."""
CHECK_SECONDS = 2
UNTOUCHED = timedelta(seconds=15)

_AWAITED = {
    Wait.AWAITING_ADMISSION: Service.QUOTA_OPERATOR,
    Wait.QUEUED: Service.QUOTA_OPERATOR,
    Wait.AWAITING_GUARD: Service.CHECKPOINT_GUARD,
}


def services_down(link: Link) -> set[Service] | None:
    """The services that hold no live lease, or None if the leases cannot be read."""
    api = link.api
    try:
        namespace = (link.installation() or Installation()).system_namespace
        leases = api.items(LEASE, namespace, seconds=CHECK_SECONDS)
    except GryviaError:
        return None
    alive = {lease["metadata"]["name"] for lease in leases if is_held(lease, api.now())}
    return {service for service in Service if service not in alive}


def is_held(lease: Json, now: datetime) -> bool:
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    duration = timedelta(seconds=spec.get("leaseDurationSeconds", 0))
    return now <= datetime.fromisoformat(spec["renewTime"]) + duration


def obstacle(job: AIJob, down: Collection[Service] | None, now: datetime) -> str | None:
    """The outage that keeps this job from moving on, if there is one."""
    status = job.status
    if status.phase.is_final and not status.active_attempt and not job.is_deleting:
        return None
    untouched = not status.conditions and not status.history
    awaited = Wait.AWAITING_ADMISSION if untouched else status.wait
    if down and Service.AI_OPERATOR in down:
        return f"the {Service.AI_OPERATOR} is down"
    if job.spec.colony:
        if awaited is Wait.AWAITING_COLONY or (status.colony and status.colony.problem):
            return f"the colony {job.spec.colony} is out of reach"
        return None
    if job.wants_cancel or job.spec.suspend or job.is_deleting:
        return None  # stopping needs nobody else
    if awaited is Wait.BUS_DOWN:
        return "the bus is down"
    if down and awaited and _AWAITED.get(awaited) in down:
        return f"the {_AWAITED[awaited]} is down"
    if down is None and untouched and now - job.created > UNTOUCHED:
        return "no service has taken the job up, so the ai-operator may be down"
    return None


class Patience:
    """Says once that something is down, and gives up if it stays so."""

    def __init__(self, notify: Notify, *, gives_up: bool = True) -> None:
        self._notify = notify
        self._gives_up = gives_up
        self._problem: str | None = None
        self._since = 0.0

    def endure(self, problem: str | None) -> None:
        """Take the present problem, or None when all is well."""
        now = monotonic()
        if problem and not self._problem:
            self._since = now
            limit = f" for up to {PATIENCE_SECONDS}s" if self._gives_up else ""
            self._notify(f"{problem.rstrip('.')}. Waiting{limit} for that to pass.")
        self._problem = problem
        if problem and self._gives_up and now - self._since > PATIENCE_SECONDS:
            raise UnavailableError(
                f"{problem.rstrip('.')}. Stopped waiting after {PATIENCE_SECONDS}s;"
                " nothing is lost, and jobs go on when that is mended."
            )


class Lookout:
    """Watches for outages on behalf of something that waits for jobs."""

    def __init__(self, link: Link, *, gives_up: bool = True) -> None:
        self._link = link
        self._patience = Patience(link.notify, gives_up=gives_up)
        self._next_check = 0.0

    def check(self, jobs: Iterable[AIJob]) -> None:
        if monotonic() < self._next_check:
            return
        down = services_down(self._link)
        self._next_check = monotonic() + CHECK_SECONDS
        obstacles = (obstacle(job, down, self._link.api.now()) for job in jobs)
        self._patience.endure(next(filter(None, obstacles), None))
