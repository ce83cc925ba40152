"""Submit and cancel: over the bus where that works, otherwise through the Kubernetes API."""

import json
import time
from contextlib import suppress
from typing import Literal

from gryvia.client import errors
from gryvia.client.jobs import JobHandle, volume_of
from gryvia.client.link import Link
from gryvia.schema import commands, subjects
from gryvia.schema.base import Input
from gryvia.schema.commands import Refusal, Reply
from gryvia.schema.job import AIJob, Submitter
from gryvia.schema.job_status import Phase
from gryvia.schema.kinds import AI_JOB, Json

TERMINATING_SECONDS = 60
DETOUR_SECONDS = 30
"""How long the bus is left alone after a failure, so that many jobs share one time-out."""

_ERRORS: dict[Refusal | None, type[errors.GryviaError]] = {
    Refusal.INVALID: errors.InvalidError,
    Refusal.ALREADY_EXISTS: errors.ConflictError,
    Refusal.TERMINATING: errors.ConflictError,
    Refusal.NOT_FOUND: errors.NotFoundError,
    Refusal.FORBIDDEN: errors.ForbiddenError,
}


class Commands:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._detour_until = 0.0

    def submit(self, job: AIJob, namespace: str, key: str) -> JobHandle:
        body = self._body(job, namespace, key)
        if len(json.dumps(body, ensure_ascii=False).encode()) > commands.MAX_JOB_BYTES:
            raise errors.InvalidError(f"a job has at most {commands.MAX_JOB_BYTES // 1024} KiB")
        command = commands.Submit(key=key, job=job.to_json(), submitter=self._link.user_name)

        def send() -> Reply:
            return self._over_bus(namespace, "submit", command) or self._create(body, key)

        reply = send()
        if reply.error is Refusal.TERMINATING:
            self._link.notify(f"an earlier {reply.message}; waiting for it to go.")
            deadline = time.monotonic() + TERMINATING_SECONDS
            while reply.error is Refusal.TERMINATING and time.monotonic() < deadline:
                time.sleep(0.5)
                reply = send()
        return _stored(reply, body)

    def rehearse(self, job: AIJob, namespace: str, key: str) -> None:
        """Raise what storing the job would raise, as far as the API server will tell."""
        # Someone who may not create jobs through the API may still submit over the bus.
        with suppress(errors.ForbiddenError, errors.UnavailableError):
            reply = self._create(self._body(job, namespace, key), key, dry_run=True)
            if reply.error is not Refusal.TERMINATING:
                _raise_refusal(reply)

    def cancel(self, job: JobHandle) -> Phase:
        command = commands.Cancel(name=job.name, uid=job.uid)
        reply = self._over_bus(job.namespace, "cancel", command)
        if reply is None:
            patch = commands.cancellation(job.uid)
            reply = Reply.stored(self._link.api.patch(AI_JOB, job.namespace, job.name, patch))
        _raise_refusal(reply)
        return reply.phase or job.phase

    def _body(self, job: AIJob, namespace: str, key: str) -> Json:
        """For the API server, whose policy checks the submitter's name."""
        name = self._link.user_name
        by = Submitter(name=name, verified=True) if name else None
        return commands.submission(job, namespace, key, by)

    def _over_bus(
        self, namespace: str, verb: Literal["submit", "cancel"], command: Input
    ) -> Reply | None:
        """The ai-operator's answer, or None if the command has to go through the API."""
        if time.monotonic() < self._detour_until or not (bus := self._link.command_bus(namespace)):
            return None
        try:
            reply = bus.ask(subjects.command(namespace, verb), command)
            if reply.error is not Refusal.UNAVAILABLE:
                return reply
            problem = f"the ai-operator could not store the command: {reply.message}"
        except errors.UnavailableError as error:
            problem = str(error)
        self._detour_until = time.monotonic() + DETOUR_SECONDS
        self._link.notify(f"{problem}. Going through the Kubernetes API instead.")
        return None

    def _create(self, body: Json, key: str, *, dry_run: bool = False) -> Reply:
        api, metadata = self._link.api, body["metadata"]
        try:
            return Reply.stored(api.create(AI_JOB, body, dry_run=dry_run))
        except errors.ConflictError:
            pass
        try:
            existing = api.get(AI_JOB, metadata["namespace"], metadata["name"])
        except errors.NotFoundError:  # it went in between, so the next try will do
            message = f'job "{metadata["name"]}" is still being deleted'
            return Reply.refused(Refusal.TERMINATING, message)
        return commands.reply_for_existing(existing, key)


def _raise_refusal(reply: Reply) -> None:
    if not reply.ok:
        raise _ERRORS.get(reply.error, errors.GryviaError)(reply.message or "refused")


def _stored(reply: Reply, body: Json) -> JobHandle:
    _raise_refusal(reply)
    name = reply.name or body["metadata"]["name"]
    return JobHandle(
        namespace=body["metadata"]["namespace"],
        name=name,
        uid=reply.uid or "",
        phase=reply.phase or Phase.PENDING,
        volume=volume_of(name, body["spec"]),
        colony=body["spec"].get("colony"),
    )
