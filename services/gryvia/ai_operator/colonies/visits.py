"""One visit to a colony for one job: look, run the errand that is due, and fetch its logs."""

from contextlib import suppress
from dataclasses import replace

from gryvia.access import quota_policy
from gryvia.ai_operator.colonies import twins
from gryvia.ai_operator.colonies.log_relay import LogRelay
from gryvia.ai_operator.colonies.twins import Errand, Sighting, Twin
from gryvia.runtime.kube import ApiError, ConflictError, InvalidError, Kube, NotFoundError
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, CONFIG_MAP, NAMESPACE
from gryvia.schema.submission import companion, owned_by


class WorkdirError(Exception):
    """It cannot be read at home, as in the moment before `gryvia submit` has stored it."""


class Visits:
    def __init__(self, home: Kube, colony: Kube, logs: LogRelay) -> None:
        self._home, self._colony, self._logs = home, colony, logs

    async def pay(self, job: AIJob) -> Sighting:
        """The visits for one job must not overlap."""
        seen = await self._look(job)
        while errand := twins.errand_for(job, seen):
            try:
                await self._run(errand, job, seen.twin)
            except InvalidError as error:
                if errand is not Errand.CREATE:
                    raise
                why = quota_policy.plain(error.message)
                refusal = f"The colony {job.spec.colony} refuses it: {why}"
                return replace(seen, refusal=refusal, is_cleared=True)
            before, seen = seen, await self._look(job)
            if seen == before:
                raise ApiError(500, "it accepts a change to the job, and does not make it")
        if seen.twin and seen.twin.is_of(job):
            needs_none = job.is_deleting or twins.is_settled(job)
            return replace(seen, has_logs=needs_none or await self._logs.fetch(job, seen.twin))
        if seen.twin and job.status.colony and not seen.twin.is_deleting:
            refusal = (
                f'The colony {job.spec.colony} has another job named "{job.name}" in this'
                " namespace. Submit this one under another name."
            )
            return replace(seen, refusal=refusal, is_cleared=True)
        return replace(seen, is_cleared=twins.is_abandoned(job))

    async def _look(self, job: AIJob) -> Sighting:
        try:
            twin = Twin.of(await self._colony.get(AI_JOB, job.namespace, job.name))
        except NotFoundError as error:
            if f'"{job.name}" not found' not in error.message:
                raise  # the word of a proxy on the way, which says nothing of the job
            twin = None
        if twin and twin.is_of(job) and (posting := job.status.colony):
            return Sighting(posting.namespace_uid, twin)
        namespace = await self._colony.get(NAMESPACE, None, job.namespace)
        return Sighting(namespace["metadata"]["uid"], twin)

    async def _run(self, errand: Errand, job: AIJob, twin: Twin | None) -> None:
        if not twin:
            with suppress(ConflictError):  # by an earlier create, whose reply was lost
                await self._colony.create(AI_JOB, twins.manifest_for(job))
        elif errand is Errand.DELETE:
            await self._colony.delete(AI_JOB, job.namespace, job.name, uid=twin.uid)
        elif patch := twins.amendment(job, twin):
            if "suspend" in patch["spec"] and not job.spec.suspend:
                await self._send_workdir(job, twin)
            await self._colony.patch(AI_JOB, job.namespace, job.name, patch)

    async def _send_workdir(self, job: AIJob, twin: Twin) -> None:
        if not (source := job.spec.workdir_from):
            return
        with suppress(NotFoundError):
            await self._colony.get(CONFIG_MAP, job.namespace, twins.workdir_name(job))
            return
        try:
            stored = await self._home.get(CONFIG_MAP, job.namespace, source.name)
        except ApiError as error:
            raise WorkdirError(f"Its workdir cannot be sent: {error.message}.") from error
        content = {key: stored[key] for key in ("data", "binaryData") if key in stored}
        copy = companion(CONFIG_MAP, job.name, "workdir", **content)
        copy["metadata"]["name"] = twins.workdir_name(job)
        owner = AI_JOB.manifest({"namespace": job.namespace, "name": job.name, "uid": twin.uid})
        with suppress(ConflictError):
            await self._colony.create(CONFIG_MAP, owned_by(owner, copy))
