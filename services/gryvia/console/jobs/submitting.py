"""Submitting from YAML or a template, with what is wrong and what to expect shown beforehand."""

import asyncio
import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlencode

from aiohttp import web

from gryvia.client import (
    ConflictError,
    GryviaError,
    InvalidError,
    NotFoundError,
    Outlook,
    Submission,
    Template,
    chains,
    jobs,
)
from gryvia.console import places, problems, rendering
from gryvia.console.rendering import Page
from gryvia.console.shelf import Shelf, shelf_of
from gryvia.console.viewer import Act
from gryvia.formats import JobFile, JobFileError, Problem, read_jobs
from gryvia.formats.parameters.templates import jobs_of
from gryvia.formats.parameters.values import Assignment, as_text
from gryvia.schema.kinds import AI_JOB
from gryvia.wording.templates import allowed

MOST_KIB = 256
MOST_JOBS = 20
MOST_PREVIEWED = 3
_VALUE = "value."
_EXAMPLE = """\
apiVersion: gryvia.io/v1alpha1
kind: GryviaAIJob
metadata:
  generateName: hello-
spec:
  type: training
  image: python:3.12-slim
  gpus: 1
  timeout: 10m
  command: [python, -c, "print('Hello from a GPU node')"]
"""

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Draft:
    namespace: str
    yaml: str
    template: str
    values: dict[str, str]
    nonce: str
    """The page's. A draft that is sent twice from one page is stored once."""

    @classmethod
    async def of(cls, request: web.Request) -> Self:
        form = {key: it for key, it in (await request.post()).items() if isinstance(it, str)}
        values = {
            key.removeprefix(_VALUE): it for key, it in form.items() if key.startswith(_VALUE)
        }
        return cls(
            namespace=form.get("namespace", "").strip(),
            yaml=form.get("yaml", ""),
            template=form.get("template", ""),
            values={name: text for name, text in values.items() if text},
            nonce=form.get("nonce") or secrets.token_hex(),
        )

    def key(self, index: int) -> str:
        return hashlib.sha256(f"{self!r}{index}".encode()).hexdigest()[:32]


@dataclass
class Verdict:
    submissions: list[Submission] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)
    outlooks: list[Outlook] = field(default_factory=list)


@routes.get("/submit")
async def form(request: web.Request) -> web.Response:
    shelf, namespace = shelf_of(request), places.one(request)
    name, client = request.query.get("template"), shelf.viewer.client(namespace)

    def view() -> Page:
        templates = [] if name is None else client.templates()
        template = client.template(name) if name else next(iter(templates), None)
        return Page(
            "jobs/submit.html",
            namespace=namespace,
            namespaces=places.offered(shelf),
            uses_template=name is not None,
            templates=templates,
            template=template,
            allowed=allowed,
            as_text=as_text,
            example=_EXAMPLE,
            verdict=None,
        )

    return await rendering.show(request, view)


@routes.post("/submit/check")
async def check(request: web.Request) -> web.Response:
    shelf, draft = shelf_of(request), await Draft.of(request)

    def judge() -> web.Response:
        verdict = _judged(shelf, draft)
        try:
            verdict.outlooks = [
                shelf.outlooks.preview(each.job, draft.namespace)
                for each in verdict.submissions[:MOST_PREVIEWED]
            ]
        except InvalidError as error:
            verdict = Verdict(problems=[_whole(str(error))])
        return _told(request, verdict)

    return await asyncio.to_thread(judge)


@routes.post("/submit")
async def submit(request: web.Request) -> web.Response:
    shelf, draft = shelf_of(request), await Draft.of(request)

    def store() -> web.Response:
        verdict = _judged(shelf, draft)
        if verdict.problems:
            return _told(request, verdict)
        client, stored = shelf.viewer.client(draft.namespace), []
        try:
            for index in chains.in_order([each.job for each in verdict.submissions]):
                stored.append(client.submit(verdict.submissions[index], key=draft.key(index)).name)
        except GryviaError as error:
            done = f" These were stored before that: {', '.join(stored)}." if stored else ""
            return _told(request, Verdict(problems=[_whole(problems.sentence(str(error)) + done)]))
        listing = f"/jobs?{urlencode({'namespace': draft.namespace})}"
        address = f"/jobs/{draft.namespace}/{stored[0]}" if len(stored) == 1 else listing
        return web.json_response({"next": address})

    return await asyncio.to_thread(store)


def _judged(shelf: Shelf, draft: Draft) -> Verdict:
    """Every job is checked, by the API server too, before any is stored."""
    viewer = shelf.viewer
    try:
        act = Act("create", AI_JOB, jobs.checked_name("namespace", draft.namespace))
        if not viewer.may(act):
            return Verdict(problems=[_whole(f"{viewer.name} may not {act}")])
        client = viewer.client(draft.namespace)
        read = _read(shelf, draft, client.template(draft.template) if draft.template else None)
        if len(read.submissions) > MOST_JOBS:
            raise InvalidError(f"the console takes {MOST_JOBS} jobs at once; use gryvia submit")
        client.check(*read.submissions)
    except JobFileError as error:
        return Verdict(problems=error.problems)
    except (ConflictError, InvalidError, NotFoundError) as error:
        return Verdict(problems=[_whole(str(error))])
    return Verdict(read.submissions, notices=read.notices)


def _read(shelf: Shelf, draft: Draft, template: Template | None) -> JobFile:
    def offered_types() -> set[str] | None:
        return shelf.recent("gpu types", shelf.viewer.client().gpu_types, 30)

    if not template:
        if len(data := draft.yaml.encode(errors="replace")) > MOST_KIB * 1024:
            raise InvalidError(f"the console takes {MOST_KIB} KiB of YAML; use gryvia submit")
        return read_jobs(
            data, "", namespace=draft.namespace, offered_types=offered_types, is_pasted=True
        )
    if lacking := [
        Problem("", None, it.name, "it needs a value")
        for it in template.spec.parameters
        if it.required and it.default is None and it.name not in draft.values
    ]:
        raise JobFileError(lacking)
    try:
        edit = Assignment({name: as_text(text) for name, text in draft.values.items()})
    except ValueError as error:
        raise InvalidError(str(error)) from error
    read = jobs_of(template, edit, offered_types)
    if strays := edit.problems():
        raise JobFileError(strays)
    return read


def _whole(message: str) -> Problem:
    return Problem("", None, "", problems.sentence(message))


def _told(request: web.Request, verdict: Verdict) -> web.Response:
    html = rendering.block(request, Page("jobs/submit.html", verdict=verdict), "verdict")
    marks = [{"line": it.line, "field": it.field, "message": it.message} for it in verdict.problems]
    return web.json_response({"html": html, "problems": marks})
