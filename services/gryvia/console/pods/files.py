"""Files into a replica and out of it, as streams: the console keeps none of them."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from gryvia.client import ConflictError, GryviaError, InvalidError
from gryvia.client.streams import StreamTransfer
from gryvia.console import origins, problems, rendering
from gryvia.console.pods import states, streaming, workload
from gryvia.console.pods.workload import JOB_ROUTE, POD_ROUTE, Workload
from gryvia.console.rendering import Page
from gryvia.console.viewer import Act, viewer_of
from gryvia.schema.copies import lasting_paths
from gryvia.schema.kinds import POD

MOST_BYTES = 2 * 2**30
LIMIT = "2 GiB"
MOST_AT_ONCE, MOST_OF_ONE_USER = 24, 4
"""Each holds one of the threads that pages need too."""

routes = web.RouteTableDef()
_under_way: Counter[str] = Counter()


@routes.get(JOB_ROUTE + "/files")
@routes.get(POD_ROUTE + "/files")
async def show(request: web.Request) -> web.StreamResponse:
    return await workload.serve(request, lambda chosen: _page(request, chosen))


@routes.put(JOB_ROUTE + "/files")
@routes.put(POD_ROUTE + "/files")
async def upload(request: web.Request) -> web.StreamResponse:
    if (size := request.content_length) is None:
        raise web.HTTPLengthRequired(text="An upload has to say how long it is.")
    _check_size(size)
    folder, name = request.query.get("folder", ""), request.query.get("name", "")

    def receive() -> str:
        transfer = _transfer(request, request.query.get("container"))
        return transfer.upload_stream(content, size, folder, name).path

    with _turn(request), streaming.Upload(request) as content:
        path = await asyncio.to_thread(receive)
    return web.json_response({"message": f"Uploaded to {path}."})


@routes.post(JOB_ROUTE + "/files")
@routes.post(POD_ROUTE + "/files")
async def download(request: web.Request) -> web.StreamResponse:
    """Not a GET, which another site could link to: it runs a command, and may start a pod."""
    path = await origins.form_field(request, "path")
    container = await origins.form_field(request, "container")

    def send(answer: streaming.Download) -> None:
        _transfer(request, container).download_stream(path, answer.open)

    try:
        with _turn(request):
            return await streaming.download(request, send)
    except GryviaError as error:
        status, trouble = problems.page_for(error).status, problems.sentence(str(error))
    return await rendering.show(
        request, lambda: _page(request, workload.workload_of(request), status, path, trouble)
    )


def _page(
    request: web.Request, chosen: Workload, status: int = 200, path: str = "", trouble: str = ""
) -> Page:
    containers = states.containers_of(chosen.raw) if chosen.raw else []
    active = chosen.job.status.active_attempt
    return Page(
        "pods/files.html",
        status,
        workload=chosen,
        may_enter=viewer_of(request).may(_entering(chosen)),
        running=[it.name for it in containers if it.run.state.tone == "busy"],
        is_superseded=bool(active and active.number != chosen.attempt),
        volumes=lasting_paths(chosen.job),
        limit=LIMIT,
        most_bytes=MOST_BYTES,
        asked=path,
        trouble=trouble,
    )


def _transfer(request: web.Request, container: str | None) -> StreamTransfer:
    viewer, chosen = viewer_of(request), workload.workload_of(request)

    def check(_done: int, total: int) -> None:
        viewer.require(_entering(chosen))  # Kubernetes asks only as a command starts
        _check_size(total)

    check(0, 0)
    return StreamTransfer(viewer, chosen.job, chosen.rank, container or None, check)


def _entering(chosen: Workload) -> Act:
    return Act("create", POD, chosen.job.namespace, "exec")


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InvalidError(f"the console copies at most {LIMIT} at a time; gryvia cp has no limit")


@contextmanager
def _turn(request: web.Request) -> Iterator[None]:
    name = viewer_of(request).name
    if _under_way[name] >= MOST_OF_ONE_USER or _under_way.total() >= MOST_AT_ONCE:
        raise ConflictError("there are too many copies under way; try again when one has ended")
    _under_way[name] += 1
    try:
        yield
    finally:
        _under_way[name] -= 1
        if not _under_way[name]:
            del _under_way[name]
