"""The way to one colony: its credentials, whether it is in reach, and its status."""

import asyncio
import base64
import json
import time
from collections.abc import Callable, Collection
from http import HTTPStatus

import structlog

from gryvia.ai_operator.colonies.kubeconfig import Access, KubeconfigError, read_kubeconfig
from gryvia.ai_operator.colonies.stay import Stay
from gryvia.ai_operator.colonies.troubles import UNREADABLE, cause_of, needs_mending
from gryvia.ai_operator.colonies.twins import Sighting
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.runtime import clock
from gryvia.runtime.kube import ApiError, Kube, NotFoundError, UnreachableError
from gryvia.runtime.tasks import run_together
from gryvia.schema.colony import Colony, ColonyPhase, ColonyStatus
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import API_VERSION, COLONY, NAMESPACE, SECRET
from gryvia.schema.words import clipped

log = structlog.get_logger()

PROBE_SECONDS = 5
POLLS_A_SURVEY = 20
"""How much less often the namespaces are checked than the link."""
_DENIALS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class MisconfiguredError(Exception):
    """Its text follows "The colony X"."""


class Link:
    """It serves one version of the GryviaColony's spec."""

    def __init__(
        self,
        colony: Colony,
        home: Kube,
        settings: OperatorSettings,
        uids: Collection[str],
        job_of: Callable[[str], AIJob | None],
        wake: Callable[[str], None],
    ) -> None:
        self.colony = colony
        self._home, self._settings = home, settings
        self._uids, self._job_of, self._wake = uids, job_of, wake
        self._status = self._stored_status = colony.status
        self._problem: str | None = None
        self._stay: Stay | None = None

    def sighting(self, uid: str) -> Sighting | None:
        if self._problem:
            return Sighting(problem=self._problem)
        return self._stay.sightings.get(uid) if self._stay else None

    def visit_soon(self, uid: str) -> None:
        if self._stay:
            self._stay.visit_soon(uid)

    async def run(self) -> None:
        while True:
            access = None
            try:
                if access := await self._access():
                    await self._stay_while_reached(access)
            except MisconfiguredError as error:
                await self._report_trouble(ColonyPhase.MISCONFIGURED, str(error), access)
            except (ApiError, *UNREADABLE) as error:
                is_lasting = needs_mending(error)
                phase = ColonyPhase.MISCONFIGURED if is_lasting else ColonyPhase.UNREACHABLE
                await self._report_trouble(phase, cause_of(error), access)
            await asyncio.sleep(self._settings.colony_poll_seconds)

    async def _access(self) -> Access | None:
        """None if it is home's own API server that fails."""
        source, namespace = self.colony.spec.kubeconfig, self._settings.system_namespace
        where = f'the key "{source.key}" of the Secret {namespace}/{source.secret}'
        try:
            secret = await self._home.get(SECRET, namespace, source.secret)
            return read_kubeconfig(base64.b64decode(secret["data"][source.key]))
        except (NotFoundError, KeyError):
            raise MisconfiguredError(f"has no kubeconfig: {where} is missing") from None
        except KubeconfigError as error:
            raise MisconfiguredError(f"has a kubeconfig that is refused: {error}") from None
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                return None
            raise MisconfiguredError(
                f"keeps its kubeconfig in the Secret {source.secret}, which the ai-operator may"
                " not read; add it to the chart's colonies.secrets"
            ) from None

    async def _stay_while_reached(self, access: Access) -> None:
        """Returns when the credentials or the open namespaces have changed."""
        colony, poll = self.colony, self._settings.colony_poll_seconds
        connection = self._home.toward(
            access.server, access.token, access.tls(), access.server_name
        )
        async with connection as there:
            await _probe(there)
            closed = await self._closed_namespaces(there)
            namespaces = [it for it in dict.fromkeys(colony.spec.namespaces) if it not in closed]
            stay = Stay(colony.name, self._home, there, namespaces, self._job_of, self._wake, poll)
            self._stay, self._problem = stay, None
            for uid in self._uids:
                stay.visit_soon(uid)
            try:
                watch = self._keep_watch(there, access, closed)
                await run_together(stay.run(), watch, until_first_ends=True)
            finally:
                self._stay = None

    async def _keep_watch(self, there: Kube, access: Access, closed: list[str]) -> None:
        poll = self._settings.colony_poll_seconds
        message = "It is in reach."
        if closed:
            message += f" It lacks these namespaces, or rights in them: {', '.join(closed)}."
        survey_at = time.monotonic() + poll * POLLS_A_SURVEY
        while True:
            await self._report(ColonyPhase.READY, message, access, closed)
            await asyncio.sleep(poll)
            if await self._access() not in (access, None):
                return
            await _probe(there)
            if time.monotonic() > survey_at:
                survey_at = time.monotonic() + poll * POLLS_A_SURVEY
                if await self._closed_namespaces(there) != closed:
                    return

    async def _closed_namespaces(self, there: Kube) -> list[str]:
        closed = []
        for name in dict.fromkeys(self.colony.spec.namespaces):
            try:
                await there.get(NAMESPACE, None, name)
            except ApiError as error:
                if error.status not in _DENIALS:
                    raise
                closed.append(name)
        return closed

    async def _report_trouble(self, phase: ColonyPhase, cause: str, access: Access | None) -> None:
        problem = f"The colony {self.colony.name} {cause}."
        if problem != self._problem:
            log.warning("colony out of reach", colony=self.colony.name, problem=problem)
            self._problem = problem
            for uid in self._uids:
                self._wake(uid)
        await self._report(phase, problem, access, [])

    async def _report(
        self, phase: ColonyPhase, message: str, access: Access | None, closed: list[str]
    ) -> None:
        old = self._status
        self._status = status = ColonyStatus(
            phase=phase,
            message=clipped(message),
            since=old.since if old and old.phase is phase else clock.now(),
            server=access and access.server,
            closed_namespaces=closed or None,
            observed_generation=self.colony.metadata.generation,
        )
        if status == self._stored_status:
            return
        patch = {"status": status.model_dump(mode="json")}
        try:
            await self._home.patch(COLONY, None, self.colony.name, patch, subresource="status")
            self._stored_status = status
        except ApiError as error:  # the next poll tries again
            log.warning("cannot write a colony's status", colony=self.colony.name, error=str(error))


async def _probe(there: Kube) -> None:
    """Twice if need be: a connection that was idle may have been closed on the way."""
    path = f"/apis/{API_VERSION}"
    try:
        try:
            answer = await there.read(path, {}, PROBE_SECONDS)
        except UnreachableError:
            answer = await there.read(path, {}, PROBE_SECONDS)
    except NotFoundError:
        raise MisconfiguredError("has no Gryvia: its CRDs are missing there") from None
    if json.loads(answer)["groupVersion"] != API_VERSION:
        raise MisconfiguredError("is not a Kubernetes API server")
