"""Runs a pod on a job's volumes for as long as a copy asks for one: see `gryvia.schema.copies`."""

from collections import defaultdict
from contextlib import suppress

from gryvia.ai_operator.stored import Stored
from gryvia.ai_operator.workload.objects import owned_by
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import ConflictError, Kube, NotFoundError
from gryvia.runtime.queue import WorkQueue
from gryvia.schema import copies, names
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, BATCH_JOB, Json
from gryvia.schema.pod_sets import pick, pod_sets

MOST_AT_ONCE = 8
"""For one job. Further copies wait."""
LONGEST_SECONDS = 86_400
_LABEL = "gryvia.io/copy-of"
_POD_FIELDS = (
    "securityContext",
    "serviceAccountName",
    "imagePullSecrets",
    "nodeSelector",
    "tolerations",
)
_CONTAINER_FIELDS = ("image", "imagePullPolicy", "securityContext")
_RESOURCES = {
    "requests": {"cpu": "10m", "memory": "32Mi"},
    "limits": {"cpu": "1", "memory": "512Mi"},
}


class CopyPods:
    """An annotation is removed only after its workload, so a restart loses track of none."""

    def __init__(self, kube: Kube, jobs: Cache[Stored]) -> None:
        self._kube, self._jobs = kube, jobs
        self._queue = WorkQueue("copies", self._reconcile, workers=2)
        self._started: dict[str, set[str]] = defaultdict(set)
        jobs.listen(self._on_job)

    async def run(self) -> None:
        await self._queue.run()

    def _on_job(self, stored: Stored, gone: bool) -> None:
        job = stored.job
        if gone:  # its workloads go with it
            self._started.pop(job.uid, None)
        elif job.uid in self._started or copies.requests_of(job):
            self._queue.add(job.uid)

    async def _reconcile(self, uid: str) -> None:
        if not (stored := self._jobs.get(uid)) or stored.problem or stored.job.spec.colony:
            return
        job, now, started = stored.job, clock.now(), self._started[uid]
        requests = copies.requests_of(job)
        wanted = {key for key, until in requests.items() if until > now and not job.is_deleting}
        for request in (started | requests.keys()) - wanted:
            await self._kube.delete(BATCH_JOB, job.namespace, copies.workload_name(job, request))
            started.discard(request)
        for request in sorted(wanted - started)[: MOST_AT_ONCE - len(started)]:
            with suppress(ConflictError):
                await self._kube.create(BATCH_JOB, workload(job, request))
            started.add(request)
        if over := requests.keys() - wanted:
            gone = {copies.ANNOTATION_PREFIX + request: None for request in over}
            patch = {"metadata": {"uid": uid, "annotations": gone}}
            with suppress(ConflictError, NotFoundError):
                await self._kube.patch(AI_JOB, job.namespace, job.name, patch)
        if wanted:
            self._queue.add_after(uid, (min(requests[key] for key in wanted) - now).total_seconds())
        else:
            self._started.pop(uid, None)


def workload(job: AIJob, request: str) -> Json:
    """It runs as the job did, so it may use the same files and passes the same Pod Security."""
    own = pod_sets(job)[0].template["spec"]
    volumes, mounts = copies.lasting_mounts(job)
    container = pick(own["containers"][0], _CONTAINER_FIELDS) | {
        "name": copies.CONTAINER,
        "command": ["sh", "-c", f"trap exit TERM; sleep {LONGEST_SECONDS} & wait"],
        # CUDA images ask for every GPU of the node, and NVIDIA's runtime would oblige.
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": _RESOURCES,
        "volumeMounts": mounts,
    }
    pod = pick(own, _POD_FIELDS) | {
        "containers": [container],
        "volumes": volumes,
        "affinity": _affinity(job),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
    }
    labels = {_LABEL: job.name}
    spec = {
        "backoffLimit": 0,
        # In case the ai-operator never comes back to it.
        "activeDeadlineSeconds": LONGEST_SECONDS,
        "ttlSecondsAfterFinished": 60,
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    # Without the labels of a job's own workloads, which would make its pod a rank.
    metadata = owned_by(job, copies.workload_name(job, request)) | {"labels": labels}
    return BATCH_JOB.manifest(metadata, spec=spec)


def _affinity(job: AIJob) -> Json:
    """Best beside a pod that has the volume attached; else where the image already is."""
    beside = [
        {"labelSelector": {"matchLabels": {key: job.name}}, "topologyKey": names.HOST_NAME_LABEL}
        for key in (_LABEL, names.JOB_LABEL)
    ]
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    affinity: Json = {
        "podAffinity": {preferred: [{"weight": 100, "podAffinityTerm": term} for term in beside]}
    }
    if attempts := job.status.attempts:
        last = {"key": "metadata.name", "operator": "In", "values": attempts[-1].nodes[:1]}
        affinity["nodeAffinity"] = {
            preferred: [{"weight": 100, "preference": {"matchFields": [last]}}]
        }
    return affinity
