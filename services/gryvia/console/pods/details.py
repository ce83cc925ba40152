"""Choosing a pod, its overview, and its YAML."""

import asyncio
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import yaml
from aiohttp import web

from gryvia.client import AIJob, ForbiddenError
from gryvia.client.pods import raw_pods
from gryvia.console import rendering
from gryvia.console.pods import states, workload
from gryvia.console.pods.streaming import attachment
from gryvia.console.pods.workload import JOB_ROUTE, POD_ROUTE, Workload
from gryvia.console.rendering import Page
from gryvia.console.viewer import Viewer, viewer_of
from gryvia.schema.attempt import Attempt
from gryvia.schema.kinds import EVENT, Json
from gryvia.wording.yaml_text import as_yaml

MOST_LISTED = 32
"""Of one attempt's replicas, until all are asked for. Those in trouble are listed besides."""

routes = web.RouteTableDef()


class Group(NamedTuple):
    attempt: Attempt
    replicas: list[Workload]
    hidden: int


@routes.get(JOB_ROUTE + "/pods")
async def choose(request: web.Request) -> web.StreamResponse:
    def view() -> Page:
        job, whole = workload.job_of(request), workload.number(request, "attempt", 0)
        pods = [Workload.of_pod(job, raw) for raw in raw_pods(viewer_of(request).api, job)]
        attempts = [it for it in reversed(job.status.attempts) if whole in (0, it.number)]
        groups = [_group(job, attempt, pods, is_whole=bool(whole)) for attempt in attempts]
        return Page("pods/choose.html", job=job, groups=groups)

    return await rendering.show(request, view)


@routes.get(POD_ROUTE)
async def overview(request: web.Request) -> web.StreamResponse:
    viewer = viewer_of(request)

    def view(chosen: Workload) -> Page:
        pod = chosen.raw
        assert pod
        return Page(
            "pods/overview.html",
            workload=chosen,
            created=datetime.fromisoformat(pod["metadata"]["creationTimestamp"]),
            containers=states.containers_of(pod),
            events=_events(viewer, pod),
            now=viewer.api.now(),
        )

    return await workload.serve(request, view)


@routes.get(POD_ROUTE + "/yaml")
async def manifest(request: web.Request) -> web.StreamResponse:
    def view(chosen: Workload) -> Page:
        return Page("pods/yaml.html", workload=chosen, pieces=_split_at_keys(_yaml(chosen)))

    return await workload.serve(request, view, every=5)


@routes.get(POD_ROUTE + "/yaml/download")
async def download_manifest(request: web.Request) -> web.StreamResponse:
    chosen = await asyncio.to_thread(workload.workload_of, request)
    return web.Response(body=_yaml(chosen).encode(), headers=attachment(f"{chosen.name}.yaml"))


def _group(job: AIJob, attempt: Attempt, pods: list[Workload], *, is_whole: bool) -> Group:
    replicas = [pod for pod in pods if pod.attempt == attempt.number]
    gone = set(range(len(attempt.nodes))) - {pod.rank for pod in replicas}
    replicas += [Workload(job, rank, attempt.number) for rank in gone]
    listed = [
        replica
        for place, replica in enumerate(sorted(replicas, key=lambda it: (it.rank, it.name)))
        if is_whole or place < MOST_LISTED or replica.failed_first or replica.state.tone == "bad"
    ]
    return Group(attempt, listed, len(replicas) - len(listed))


def _events(viewer: Viewer, pod: Json) -> list[states.Event] | None:
    """Newest first. None for a viewer who may not list them."""
    namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
    try:
        events = viewer.api.items(EVENT, namespace, fields=f"involvedObject.uid={uid}")
    except ForbiddenError:
        return None
    return sorted(map(states.Event.of, events), key=lambda event: event.time)[::-1]


def _yaml(chosen: Workload) -> str:
    pod = chosen.raw
    assert pod
    metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
    return as_yaml(pod | {"metadata": metadata}, width=120)


def _split_at_keys(text: str) -> list[str]:
    """Every second piece is a key."""
    cuts = [0]
    for before, token in pairwise(yaml.scan(text, yaml.SafeLoader)):
        if isinstance(before, yaml.KeyToken):
            cuts += [token.start_mark.index, token.end_mark.index]
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]
