"""Answers commands and queries on the bus. The namespace is always the one in the subject."""

from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg
from pydantic import ValidationError

from gryvia.access import quota_policy
from gryvia.ai_operator.replay import replay
from gryvia.runtime.kube import ApiError, ConflictError, InvalidError, NotFoundError
from gryvia.runtime.responder import Responder, objection
from gryvia.runtime.service import Context
from gryvia.schema import commands, subjects
from gryvia.schema.base import describe
from gryvia.schema.commands import Refusal, Reply
from gryvia.schema.job import AIJob, Submitter
from gryvia.schema.kinds import AI_JOB
from gryvia.schema.names import NOT_SERVED, Service
from gryvia.schema.words import clipped

REQUESTS_AT_ONCE = 64


class Desk:
    def __init__(self, context: Context) -> None:
        self._kube = context.kube
        self._bus = context.bus
        self._responder = Responder(self._bus, Service.AI_OPERATOR, self._handle, REQUESTS_AT_ONCE)
        self._handlers: dict[str, Callable[[str, bytes], Awaitable[Reply]]] = {
            subjects.command(subjects.ANY, "submit"): self._submit,
            subjects.command(subjects.ANY, "cancel"): self._cancel,
            subjects.query(subjects.ANY, "replay"): self._replay,
        }

    @property
    def is_open(self) -> bool:
        return self._responder.is_open

    async def run(self) -> None:
        await self._responder.run(self._handlers)

    async def _handle(self, request: Msg) -> Reply:
        root, group, namespace, verb = request.subject.split(".")
        if refusal := objection(namespace, request.data):
            return Reply.refused(*refusal)
        handle = self._handlers[f"{root}.{group}.{subjects.ANY}.{verb}"]
        try:
            return await handle(namespace, request.data)
        except ValidationError as error:
            return Reply.refused(Refusal.INVALID, describe(error))
        except ApiError as error:
            message = clipped(quota_policy.plain(error.message))
            return Reply.refused(commands.refusal_for(error.status), message)
        except ConnectionError as error:
            return Reply.refused(Refusal.UNAVAILABLE, str(error))

    async def _submit(self, namespace: str, body: bytes) -> Reply:
        if not self._kube.serves(namespace):
            return Reply.refused(Refusal.FORBIDDEN, NOT_SERVED)
        command = commands.Submit.model_validate_json(body)
        job = AIJob.model_validate(command.job)
        if job.namespace not in ("", namespace):
            problem = f'metadata.namespace is "{job.namespace}", but it was sent to "{namespace}"'
            return Reply.refused(Refusal.INVALID, problem)
        claimed = Submitter(name=command.submitter, verified=False) if command.submitter else None
        manifest = commands.submission(job, namespace, command.key, claimed)
        try:
            return Reply.stored(await self._kube.create(AI_JOB, manifest))
        except ConflictError:
            name = manifest["metadata"]["name"]
        try:
            existing = await self._kube.get(AI_JOB, namespace, name)
        except NotFoundError:
            return Reply.refused(Refusal.TERMINATING, f'job "{name}" was just being deleted')
        return commands.reply_for_existing(existing, command.key)

    async def _cancel(self, namespace: str, body: bytes) -> Reply:
        command = commands.Cancel.model_validate_json(body)
        patch = commands.cancellation(command.uid)
        try:
            return Reply.stored(await self._kube.patch(AI_JOB, namespace, command.name, patch))
        except (NotFoundError, ConflictError, InvalidError):  # the last two: another uid
            problem = f'there is no such job "{command.name}" in namespace "{namespace}"'
            return Reply.refused(Refusal.NOT_FOUND, problem)

    async def _replay(self, namespace: str, body: bytes) -> Reply:
        return await replay(self._bus, namespace, commands.Replay.model_validate_json(body))
