"""Says of each GryviaTemplate whether it is valid, and how many jobs were made of it."""

from contextlib import suppress
from operator import countOf

from pydantic import ValidationError

from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import Kube, NotFoundError
from gryvia.runtime.queue import WorkQueue
from gryvia.runtime.tasks import run_together
from gryvia.schema.base import describe
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import TEMPLATE, Json
from gryvia.schema.names import TEMPLATE_LABEL
from gryvia.schema.template import VALID, Template, TemplateCondition, TemplateStatus
from gryvia.schema.words import clipped

COUNT_DELAY_SECONDS = 2.0  # merges a sweep's jobs into a few writes


class Templates:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._templates: Cache[Json] = Cache(kube, TEMPLATE, lambda raw: raw)
        self._queue = WorkQueue("templates", self._report, workers=1)
        self._template_of: dict[str, str] = {}
        self._templates.listen(lambda raw, _gone: self._queue.add(raw["metadata"]["name"]))

    def track(self, job: AIJob, gone: bool) -> None:
        old = self._template_of.pop(job.uid, None)
        if new := None if gone else job.metadata.labels.get(TEMPLATE_LABEL):
            self._template_of[job.uid] = new
        if old != new:
            for name in filter(None, (old, new)):
                self._queue.add_after(name, COUNT_DELAY_SECONDS)

    async def run(self) -> None:
        """Once all jobs are known."""
        await run_together(self._templates.run(), self._queue.run())

    async def _report(self, name: str) -> None:
        for raw in [it for it in self._templates.values() if it["metadata"]["name"] == name]:
            stored = TemplateStatus.model_validate(raw.get("status", {}))
            generation = raw["metadata"]["generation"]
            is_current = stored.observed_generation == generation
            status = TemplateStatus(
                observed_generation=generation,
                instantiated_jobs=countOf(self._template_of.values(), name),
                conditions=stored.conditions if is_current else [_validity(raw, stored)],
            )
            if status != stored:
                with suppress(NotFoundError):
                    patch = {"status": status.to_json()}
                    written = await self._kube.patch(
                        TEMPLATE, None, name, patch, subresource="status"
                    )
                    self._templates.observe(written)


def _validity(raw: Json, stored: TemplateStatus) -> TemplateCondition:
    # Only a cluster that has templates pays the memory for the reader of job files.
    from gryvia.formats.parameters.templates import faults_of

    try:
        faults = "; ".join(faults_of(Template.model_validate(raw)))
    except ValidationError as error:
        faults = describe(error)
    unchanged = (it for it in stored.conditions if (it.status == "False") == bool(faults))
    return TemplateCondition(
        type=VALID,
        status="False" if faults else "True",
        reason="Invalid" if faults else VALID,
        message=clipped(faults) or "Jobs can be made of it.",
        last_transition_time=next((it.last_transition_time for it in unchanged), clock.now()),
    )
