"""A container's log. A page that follows it asks every second, so each piece is authorised anew."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from aiohttp import web

from gryvia.client import InvalidError, NotFoundError, UnavailableError
from gryvia.client import logs as client_logs
from gryvia.client.jobs import checked_name
from gryvia.client.pods import check_rank, raw_pods
from gryvia.console.pods import excerpts, states, streaming, workload
from gryvia.console.pods.excerpts import Excerpt, Mark
from gryvia.console.pods.workload import JOB_ROUTE, POD_ROUTE, Workload
from gryvia.console.problems import sentence
from gryvia.console.rendering import Page
from gryvia.console.viewer import Act, Viewer, viewer_of
from gryvia.schema.kinds import CONFIG_MAP, POD
from gryvia.schema.names import saved_logs

TAILS = (100, 1000, 10_000)
"""How many lines are shown at first, and after each request for more."""
MOST_WORDS = 200

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Log:
    viewer: Viewer
    workload: Workload
    container: str
    previous: bool
    """Of the run before the container's last restart."""

    @classmethod
    def of(cls, request: web.Request, chosen: Workload) -> Self:
        check_rank(chosen.job, chosen.rank)
        main = chosen.job.spec.container_of(chosen.rank)
        known = [it.name for it in states.containers_of(chosen.raw)] if chosen.raw else [main]
        if (container := request.query.get("container") or main) not in known:
            raise NotFoundError(f'there is no log of "{container}", only of {", ".join(known)}')
        return cls(viewer_of(request), chosen, container, "previous" in request.query)

    @property
    def may_grow(self) -> bool:
        phase = (self.workload.raw or {}).get("status", {}).get("phase")
        return phase in ("Pending", "Running") and not self.previous

    def address(self, page: str = "logs", **query: object) -> str:
        own = {"container": self.container, "previous": "true" if self.previous else None}
        return self.workload.address(page, **own | query)

    def lines(self, tail: int | None = None, *, stamped: bool = False) -> Iterable[bytes]:
        chosen = self.workload
        if not (pod := chosen.pod(self.container)):
            choice = client_logs.Choice(chosen.attempt, tail)
            if (
                saved := client_logs.saved_tail(self.viewer, chosen.job, chosen.rank, choice)
            ) is None:
                raise NotFoundError("there is no pod, and no tail of its log was saved")
            return saved
        if not pod.has_log:
            why = f" ({pod.waiting_for})" if pod.waiting_for else ""
            raise NotFoundError(f"the container {self.container} has not started{why}")
        params = {
            "container": self.container,
            "previous": "true" if self.previous else None,
            "timestamps": "true" if stamped else None,
            "tailLines": tail,
        }
        return self.viewer.api.lines(pod.path("log"), params)

    def end(self, tail: int) -> Excerpt:
        """One more line is read than shown, to learn whether there are more."""
        excerpt = excerpts.after(Mark(), self.lines(tail + 1, stamped=True), tail)
        if self.may_grow and excerpt.mark.lines >= tail:  # the mark must count all of its time
            return excerpts.after(Mark(), self.lines(TAILS[-1] + 1, stamped=True), tail)
        return excerpt


@routes.get(JOB_ROUTE + "/logs")
@routes.get(POD_ROUTE + "/logs")
async def show(request: web.Request) -> web.StreamResponse:
    viewer, words = viewer_of(request), request.query.get("q", "")
    if not 1 <= (tail := workload.number(request, "tail", TAILS[0])) <= TAILS[-1]:
        raise InvalidError(f"a page shows 1 to {TAILS[-1]:,} lines; the download has all")
    if len(words) > MOST_WORDS:
        raise InvalidError(f"a search has at most {MOST_WORDS} characters")

    def view(chosen: Workload) -> Page:
        log, excerpt, trouble = Log.of(request, chosen), None, None
        if workload.is_for_updates(request):  # which are only of the heading
            viewer.require(_right_to(chosen))
        elif not chosen.raw and (pod := _newest_pod(viewer, chosen)):
            raise web.HTTPFound(pod.address("logs", q=words, tail=request.query.get("tail")))
        else:
            try:
                excerpt = excerpts.matching(words, log.lines(), tail) if words else log.end(tail)
            except (NotFoundError, InvalidError) as error:
                trouble = sentence(str(error))
            except UnavailableError as error:  # the API server has just answered for the pod
                trouble = f"The pod's node may be down. {sentence(str(error))}"
        return Page(
            "pods/logs.html",
            workload=chosen,
            log=log,
            containers=states.containers_of(chosen.raw) if chosen.raw else [],
            excerpt=excerpt,
            trouble=trouble,
            sought=words,
            tail=tail,
            more=next((more for more in TAILS if more > tail), None),
            most=TAILS[-1],
            mark=str(excerpt.mark if excerpt else Mark()),
        )

    return await workload.serve(request, view)


@routes.get(POD_ROUTE + "/logs/new")
async def new_lines(request: web.Request) -> web.StreamResponse:
    namespace = checked_name("namespace", request.match_info["namespace"])
    mark = Mark.parse(request.query.get("after", ""))
    params = {
        "container": request.query.get("container"),
        "timestamps": "true",
        "sinceTime": f"{mark.time:%Y-%m-%dT%H:%M:%SZ}",
        "tailLines": str(TAILS[-1]),  # the page would drop any before those
    }
    lines = viewer_of(request).api.lines(
        POD.path(namespace, request.match_info["pod"], "log"), params
    )
    excerpt = await asyncio.to_thread(excerpts.after, mark, lines, TAILS[-1])
    return web.json_response({"html": excerpt.html, "mark": str(excerpt.mark)})


@routes.get(JOB_ROUTE + "/logs/download")
@routes.get(POD_ROUTE + "/logs/download")
async def download(request: web.Request) -> web.StreamResponse:
    def send(answer: streaming.Download) -> None:
        log = Log.of(request, chosen := workload.workload_of(request))
        name = f"{chosen.job.name}-attempt{chosen.attempt}-replica{chosen.rank}-{log.container}.log"
        lines = iter(log.lines())
        piece = bytearray(next(lines, b""))  # so that a refusal comes while it can be told
        answer.open(name, None)
        for line in lines:
            piece += line
            if len(piece) >= streaming.PIECE_BYTES:
                log.viewer.require(_right_to(chosen))
                answer.write(bytes(piece))
                piece.clear()
        answer.write(bytes(piece))

    return await streaming.download(request, send)


def _right_to(chosen: Workload) -> Act:
    namespace = chosen.job.namespace
    if chosen.raw:
        return Act("get", POD, namespace, "log", chosen.name)
    return Act("get", CONFIG_MAP, namespace, name=saved_logs(chosen.job.name, chosen.attempt))


def _newest_pod(viewer: Viewer, chosen: Workload) -> Workload | None:
    raws = sorted(
        raw_pods(viewer.api, chosen.job), key=lambda it: it["metadata"]["creationTimestamp"]
    )
    pods = (Workload.of_pod(chosen.job, raw) for raw in reversed(raws))
    return next((it for it in pods if (it.rank, it.attempt) == (chosen.rank, chosen.attempt)), None)
