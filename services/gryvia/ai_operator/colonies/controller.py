"""The ai-operator's seam to colonies. Nothing that it calls here waits for one."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import structlog

from gryvia.ai_operator.colonies.decide import decide
from gryvia.ai_operator.colonies.link import Link
from gryvia.ai_operator.colonies.twins import Sighting
from gryvia.ai_operator.lifecycle.draft import Plan
from gryvia.ai_operator.lifecycle.facts import Facts
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.ai_operator.stored import Stored
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ApiError, Kube, NotFoundError
from gryvia.runtime.tasks import run_together
from gryvia.schema.colony import Colony
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import COLONY

log = structlog.get_logger()

SWITCHED_OFF = "Colonies are switched off in this cluster (the chart's colonies.enabled)."
NO_CRD = f"This cluster lacks the CRD {COLONY.plural}.{COLONY.group}; upgrade Gryvia's CRDs."


class Colonies:
    def __init__(
        self,
        kube: Kube,
        jobs: Cache[Stored],
        wake: Callable[[str], None],
        settings: OperatorSettings,
    ) -> None:
        self._kube, self._jobs, self._wake, self._settings = kube, jobs, wake, settings
        self._colonies = Cache(kube, COLONY, Colony.model_validate)
        self._changed = asyncio.Event()
        self._links: dict[str, Link] = {}
        self._uids: dict[str, set[str]] = defaultdict(set)
        """The jobs that name each colony, or once did."""
        self._is_listed = False
        self._problem: str | None = None
        """Why the colonies cannot be listed."""
        if settings.colonies:
            jobs.listen(self._on_job)
            self._colonies.listen(lambda _colony, _gone: self._changed.set())

    def decide(self, job: AIJob, facts: Facts, settings: OperatorSettings) -> Plan:
        """In place of the lifecycle's, for a job that names a colony."""
        return decide(job, facts, self._sighting(job), settings)

    async def run(self) -> None:
        if self._settings.colonies:
            await self._await_crd()
            await run_together(self._colonies.run(), self._keep_links())

    def _sighting(self, job: AIJob) -> Sighting | None:
        name = job.spec.colony
        if not self._settings.colonies:
            return Sighting(refusal=SWITCHED_OFF, problem=SWITCHED_OFF, is_given_up=True)
        if not self._is_listed:
            return Sighting(problem=self._problem) if self._problem else None
        if not (link := self._links.get(name or "")):
            choice = ", ".join(n for n, it in sorted(self._links.items()) if _may_use(job, it))
            hint = f"may use {choice}" if choice else "may use none"
            problem = f'There is no GryviaColony "{name}"; this namespace {hint}.'
            return Sighting(problem=problem, is_given_up=True)
        if not (job.status.colony or _may_use(job, link)):
            return Sighting(
                refusal=f'The namespace "{job.namespace}" may not use the colony {name}.'
                " Ask an administrator to add it to that GryviaColony's namespaces."
            )
        return link.sighting(job.uid)

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job = stored.job
        if not (name := job.spec.colony):
            return
        self._uids[name].add(job.uid)
        if link := self._links.get(name):
            link.visit_soon(job.uid)
        if gone:
            self._uids[name].discard(job.uid)

    def _job_of(self, name: str, uid: str) -> AIJob | None:
        """If the colony has business with it."""
        stored, link = self._jobs.get(uid), self._links.get(name)
        if not (stored and link and stored.job.spec.colony == name):
            return None
        return stored.job if stored.job.status.colony or _may_use(stored.job, link) else None

    async def _await_crd(self) -> None:
        while True:
            try:
                await self._kube.items(COLONY)
            except ApiError as error:
                is_missing = isinstance(error, NotFoundError)
                problem = NO_CRD if is_missing else f"Colonies cannot be read: {error.message}."
            else:
                return
            if problem != self._problem:
                log.warning("waiting for colonies", problem=problem)
                self._problem = problem
                self._wake_all()
            await asyncio.sleep(self._settings.colony_poll_seconds)

    async def _keep_links(self) -> None:
        """After any edit all start afresh, which is rare, and loses nothing."""
        await self._colonies.synced.wait()
        while True:
            self._links = {it.name: self._link_to(it) for it in self._colonies.values()}
            self._is_listed = True
            self._wake_all()
            runs = (link.run() for link in self._links.values())
            await run_together(self._until_edited(), *runs, until_first_ends=True)

    async def _until_edited(self) -> None:
        served = {_version(link.colony) for link in self._links.values()}
        while served == set(map(_version, self._colonies.values())):
            self._changed.clear()
            await self._changed.wait()

    def _link_to(self, colony: Colony) -> Link:
        uids, job_of = self._uids[colony.name], partial(self._job_of, colony.name)
        return Link(colony, self._kube, self._settings, uids, job_of, self._wake)

    def _wake_all(self) -> None:
        for uids in self._uids.values():
            for uid in uids:
                self._wake(uid)


def _may_use(job: AIJob, link: Link) -> bool:
    return job.namespace in link.colony.spec.namespaces


def _version(colony: Colony) -> tuple[str, int]:
    return colony.uid, colony.metadata.generation
