"""The list of jobs."""

from http import HTTPStatus

from aiohttp import web
from yarl import URL

from gryvia.client import ForbiddenError, InvalidError
from gryvia.console import live, places, problems
from gryvia.console.jobs.actions import allowed
from gryvia.console.jobs.index import JOBS, STATES, Search, find
from gryvia.console.rendering import Page
from gryvia.console.shelf import Shelf, shelf_of
from gryvia.console.viewer import Act
from gryvia.schema.kinds import AI_JOB
from gryvia.wording.steps import Headway

LONGEST_SEARCH = 200

routes = web.RouteTableDef()


@routes.get("/jobs")
async def jobs(request: web.Request) -> web.StreamResponse:
    shelf, namespace = shelf_of(request), places.chosen(request)
    search = _search(request, shelf.viewer.name)
    address = request.rel_url.update_query(namespace=namespace or places.ALL)
    return await live.serve(
        request,
        lambda: _page(shelf, namespace, search, address),
        changes=lambda: shelf.revision(JOBS, namespace),
    )


def _search(request: web.Request, viewer_name: str) -> Search:
    query = request.query
    text, state, page = query.get("q", ""), query.get("state", ""), query.get("page", "1")
    if len(text) > LONGEST_SEARCH:
        raise InvalidError(f"a search has at most {LONGEST_SEARCH} characters")
    if state not in ("", *STATES):
        raise InvalidError(f"the state is one of {', '.join(STATES)}")
    if not page.isdecimal() or len(page) > 9:
        raise InvalidError("the page is a number, such as 2")
    submitter = viewer_name if query.get("mine") else ""
    return Search(text, state, query.get("gpu", ""), submitter, int(page))


def _page(shelf: Shelf, namespace: str | None, search: Search, address: URL) -> Page:
    viewer, refusal, read_so_far = shelf.viewer, None, None
    try:
        mirror = shelf.mirror(JOBS, namespace)
        read_so_far = mirror.read_so_far()
        entries = mirror.items() if read_so_far is None else []
    except ForbiddenError as error:  # the page stays, for choosing another namespace
        entries, refusal = [], problems.sentence(str(error))
    found = find(entries, search)
    rows = [(entry, entry.job()) for entry in found.entries]
    types = {gpu_type for entry in entries for gpu_type in entry.gpu_types}

    def link(**changes: str | int) -> str:
        query = {**address.query, "page": "", **changes}
        return str(address.with_query({key: value for key, value in query.items() if value}))

    return Page(
        "jobs/list.html",
        HTTPStatus.FORBIDDEN if refusal else HTTPStatus.OK,
        namespace=namespace,
        namespaces=places.offered(shelf),
        sees_all=shelf.may_follow(JOBS, None),
        may_submit=viewer.may(Act("create", AI_JOB, namespace or viewer.namespace)),
        refusal=refusal,
        read_so_far=read_so_far,
        stored=len(entries),
        search=search,
        found=found,
        rows=[
            (entry, job, job and Headway.of(job), allowed(viewer, entry.namespace, job))
            for entry, job in rows
        ],
        states=STATES,
        gpu_types=sorted({*types, search.gpu_type} - {""}),
        link=link,
        now=viewer.api.now(),
    )
