"""Suspending, resuming, cancelling and deleting a job. What cannot be undone is asked about."""

import asyncio

from aiohttp import web

from gryvia.client import AIJob, Client, ConflictError, JobHandle
from gryvia.console import places, rendering
from gryvia.console.rendering import Page
from gryvia.console.viewer import Act, Viewer, viewer_of
from gryvia.schema.kinds import AI_JOB

routes = web.RouteTableDef()


def allowed(viewer: Viewer, namespace: str, job: AIJob | None) -> list[str]:
    """What is worth offering. A job that cannot be read can still be deleted."""

    def may(verb: str) -> bool:
        return viewer.may(Act(verb, AI_JOB)) or viewer.may(Act(verb, AI_JOB, namespace))

    if job and job.is_deleting:
        return []
    actions = []
    if job and not (job.status.phase.is_final or job.wants_cancel) and may("patch"):
        actions += ["resume" if job.spec.suspend else "suspend", "cancel"]
    return [*actions, "delete"] if may("delete") else actions


@routes.get("/jobs/{namespace}/{name}/{action:cancel|delete}")
async def question(request: web.Request) -> web.Response:
    (namespace, name), action = places.of_job(request), request.match_info["action"]
    client = viewer_of(request).client(namespace)

    def view() -> Page:
        job = _meant(client, name, request.query.get("uid"))
        fates = client.volumes_of(job) if action == "delete" else []
        return Page("jobs/question.html", job=job, action=action, fates=fates)

    return await rendering.show(request, view)


@routes.post("/jobs/{namespace}/{name}/{action:suspend|resume|cancel|delete}")
async def act(request: web.Request) -> web.Response:
    (namespace, name), form = places.of_job(request), await request.post()
    client = viewer_of(request).client(namespace)

    def do() -> str:
        job = _meant(client, name, str(form.get("uid", "")))
        match request.match_info["action"]:
            case "suspend":
                client.suspend(job)
                return f"Suspending {name}."
            case "resume":
                client.resume(job)
                return f"Resuming {name}."
            case "cancel":
                phase = client.cancel(job)
                return f"{name} had finished: {phase}." if phase.is_final else f"Cancelling {name}."
            case _:
                client.delete(job, timeout=0, keep_volumes="keep" in form)
                return f"Deleting {name}."

    return web.json_response({"message": await asyncio.to_thread(do)})


def _meant(client: Client, name: str, uid: str | None) -> JobHandle:
    job = client.handle(name)
    if uid and job.uid != uid:
        raise ConflictError(f"the job that was shown is gone, and {name} is now another one")
    return job
