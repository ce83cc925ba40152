"""The replica that an address names: by its pod, or by its rank and attempt if the pod is gone."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import hdrs, web

from gryvia.client import AIJob, InvalidError, NotFoundError
from gryvia.client.jobs import checked_name
from gryvia.client.pods import Pod, pod_of
from gryvia.console import live
from gryvia.console.pods.states import State, pod_state
from gryvia.console.rendering import Page
from gryvia.console.viewer import viewer_of
from gryvia.schema import names
from gryvia.schema.kinds import POD, Json

JOB_ROUTE = "/jobs/{namespace}/{name}"
POD_ROUTE = JOB_ROUTE + "/pods/{pod:[a-z0-9][a-z0-9.-]*}"


@dataclass(frozen=True)
class Workload:
    job: AIJob
    rank: int
    attempt: int
    """0 for a job that has never started."""
    raw: Json | None = None
    """The pod, while there is one."""

    @classmethod
    def of_pod(cls, job: AIJob, raw: Json) -> "Workload":
        pod = pod_of(job, raw)
        return cls(job, pod.rank, pod.run.attempt, raw)

    @property
    def name(self) -> str:
        return self.raw["metadata"]["name"] if self.raw else f"Replica {self.rank}"

    @property
    def state(self) -> State:
        if self.raw:
            return pod_state(self.raw)
        active = self.job.status.active_attempt
        is_to_come = active and active.number == self.attempt and not active.outcome
        return State("No pod yet" if is_to_come or not self.attempt else "Removed", "quiet")

    @property
    def node(self) -> str | None:
        if self.raw:
            return self.raw["spec"].get("nodeName") or None
        placed = (it.nodes for it in self.job.status.attempts if it.number == self.attempt)
        return next((nodes[self.rank] for nodes in placed if self.rank < len(nodes)), None)

    @property
    def failed_first(self) -> bool:
        failures = (it.failure for it in self.job.status.attempts if it.number == self.attempt)
        return any(failure and failure.rank == self.rank for failure in failures)

    def pod(self, container: str | None = None) -> Pod | None:
        return pod_of(self.job, self.raw, container) if self.raw else None

    def address(self, page: str = "", **query: object) -> str:
        """Without a pod, there are only `logs` and `files`."""
        path = job_address(self.job)
        if self.raw:
            path += f"/pods/{self.name}"
        else:
            query = {"replica": self.rank, "attempt": self.attempt or None} | query
        given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
        return path + (page and f"/{page}") + (given and f"?{given}")


class PodGoneError(NotFoundError):
    def __init__(self, job: AIJob, name: str) -> None:
        super().__init__(f'{job.name} has no pod "{name}"')
        self.job, self.name = job, name


def job_address(job: AIJob) -> str:
    return f"/jobs/{job.namespace}/{job.name}"


def job_of(request: web.Request) -> AIJob:
    namespace = checked_name("namespace", request.match_info["namespace"])
    return viewer_of(request).client(namespace).get(request.match_info["name"])


def workload_of(request: web.Request) -> Workload:
    job = job_of(request)
    if not (name := request.match_info.get("pod")):
        latest = job.status.attempts[-1].number if job.status.attempts else 0
        return Workload(job, number(request, "replica", 0), number(request, "attempt", latest))
    try:
        raw = viewer_of(request).api.get(POD, job.namespace, name)
    except NotFoundError:
        raise PodGoneError(job, name) from None
    if raw["metadata"].get("labels", {}).get(names.JOB_UID_LABEL) != job.uid:
        raise PodGoneError(job, name)
    return Workload.of_pod(job, raw)


def number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidError(f'{name} must be a whole number from 0 up, and is "{text[:40]}"')
    return int(text)


def is_for_updates(request: web.Request) -> bool:
    return request.headers.get(hdrs.ACCEPT) == live.EVENT_STREAM


async def serve(
    request: web.Request, view: Callable[[Workload], Page], *, every: float = 2
) -> web.StreamResponse:
    """A live page about a replica. If its pod is removed, a log that is being read stays."""

    def page() -> Page:
        try:
            return view(workload_of(request))
        except PodGoneError as gone:
            return Page("pods/gone.html", 404, job=gone.job, name=gone.name)

    return await live.serve(request, page, every=every)
