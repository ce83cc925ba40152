"""Which jobs ask for Kueue, and which of those it can be given."""

from gryvia.schema import kueue
from gryvia.schema.job import AIJob
from gryvia.schema.kueue import HandOver
from gryvia.schema.pod_sets import pod_sets
from gryvia.schema.words import clipped

_INSTEAD = "or leave out the queue, so that Gryvia places the job"
_SWITCHED_OFF = "this installation does not hand jobs to Kueue (the chart's kueue.enabled)"


def queue_of(job: AIJob) -> str | None:
    """The LocalQueue that the job names, in whichever way. That of a colony is not home's."""
    if job.spec.colony:
        return None
    annotated = job.metadata.annotations.get(kueue.QUEUE_ANNOTATION)
    named = job.spec.queue_name or annotated or _label(job, kueue.QUEUE_LABEL)
    return clipped(named) if named else None


def priority_class_of(job: AIJob) -> str | None:
    """The WorkloadPriorityClass that the job names itself. A `spec.priority` overrules it."""
    return None if job.spec.priority or job.spec.colony else _label(job, kueue.PRIORITY_CLASS_LABEL)


def claimed(job: AIJob, *, enabled: bool) -> AIJob:
    """A new job as its first status will have it, so that no service takes it for a plain one."""
    if not (enabled and (queue := queue_of(job))) or job.status.history:
        return job
    status = job.status.model_copy(update={"kueue": HandOver(queue=queue)})
    return job.model_copy(update={"status": status})


def refusal(job: AIJob, *, enabled: bool) -> str | None:
    """Why a job must be rejected for the queue that it names."""
    if not enabled:
        is_explicit = job.spec.queue_name is not None and not job.spec.colony
        return f"spec.queueName is set, and {_SWITCHED_OFF}. Remove it." if is_explicit else None
    obstacle = _obstacle(job) if queue_of(job) else None
    return obstacle and f"It cannot be handed to Kueue: {obstacle}, {_INSTEAD}."


def unheeded(job: AIJob, *, enabled: bool) -> str | None:
    """What the owner is told of a label that files for other systems often have, and is in vain."""
    if queue := queue_of(job):
        told = f'It names the queue "{queue}", but {_SWITCHED_OFF}, so Gryvia places it.'
        return None if enabled else told
    if _label(job, kueue.PRIORITY_CLASS_LABEL):
        return f"It names no queue of Kueue, so {kueue.PRIORITY_CLASS_LABEL} has no effect."
    return None


def _obstacle(job: AIJob) -> str | None:
    spec = job.spec
    if spec.is_stateful:
        return "it runs as a StatefulSet. Set workloadKind: job"
    if spec.gpu_share:
        return "what gpuShare asks for depends on the node. Use whole GPUs or migProfile"
    if spec.topology:
        return "spec.topology is for Gryvia's placement. Use Kueue's annotations in podAnnotations"
    if spec.gang and spec.gang.elastic:
        return "Kueue admits it only at its full size. Remove distributed.elastic"
    if len(spec.roles) < 2:
        return None
    if not spec.kubeflow:
        return "each role would be admitted by itself, and not the gang. Use spec.distributed"
    first, *others = pod_sets(job)
    for other in others:
        pods = [
            (it.template["spec"], it.template["metadata"]["annotations"]) for it in (first, other)
        ]
        if pods[0] != pods[1]:
            differ = f"the pods of {first.name} and {other.name} differ"
            return f"{differ}, and a gang is admitted as one Job. Give them the same template"
    return None


def _label(job: AIJob, key: str) -> str | None:
    """The job's, or else that of a role's pods."""
    of_roles = (role.template.metadata for role in job.spec.roles)
    return next(filter(None, (it.labels.get(key) for it in (job.metadata, *of_roles) if it)), None)
