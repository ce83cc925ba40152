"""The Jobs that were handed over, and those of their pods that belong to no attempt yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from gryvia.ai_operator.kueue.objects import NO_ATTEMPT
from gryvia.ai_operator.kueue.sights import DIGEST_LABEL, HandedJob
from gryvia.runtime.cache import Cache
from gryvia.runtime.kube import Kube, NotFoundError
from gryvia.schema.kinds import BATCH_JOB
from gryvia.schema.names import JOB_UID_LABEL
from gryvia.schema.pod import Pod

_CONTROLLER_LABEL = "batch.kubernetes.io/controller-uid"


class HandedJobs:
    """Everything is found by the uid of the GryviaAIJob."""

    def __init__(self, kube: Kube, pods: Cache[Pod], wake: Callable[[str], None]) -> None:
        self.cache = Cache(
            kube, BATCH_JOB, HandedJob.parse, labels=f"{DIGEST_LABEL},{JOB_UID_LABEL}"
        )
        self._kube, self._wake = kube, wake
        self._jobs: dict[str, HandedJob] = {}
        self._newcomers: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._checked: dict[str, set[str]] = {}
        self.cache.listen(self._on_job)
        pods.listen(self._on_pod)

    def get(self, uid: str) -> HandedJob | None:
        return self._jobs.get(uid)

    def newcomers(self, uid: str) -> list[Pod]:
        handed = self.get(uid)
        pods = self._newcomers.get(uid, {}).values()
        return [it for it in pods if handed and it.labels.get(_CONTROLLER_LABEL) == handed.uid]

    async def check(self, uid: str, casualties: Callable[[], Iterable[Pod]]) -> None:
        """Return when the Job, as known, is no older than the coming or going of any of its pods.

        Pods and Jobs are watched apart. Without this, an evicted pod could pass for a failed one,
        and a pod of the next admission for one of this.
        """
        while handed := self.get(uid):
            news = {f"{pod.uid} came" for pod in self.newcomers(uid)}
            news |= {f"{pod.uid} went" for pod in casualties()}
            if news <= self._checked.get(uid, set()):
                return
            with suppress(NotFoundError):
                self.cache.observe(await self._kube.get(BATCH_JOB, handed.namespace, handed.name))
            if uid in self._jobs:
                self._checked[uid] = news

    async def delete(self, uid: str) -> None:
        if handed := self.get(uid):
            await self._kube.delete(BATCH_JOB, handed.namespace, handed.name, uid=handed.uid)

    def _on_job(self, handed: HandedJob, gone: bool) -> None:
        uid = handed.job_uid
        if not gone:
            self._jobs[uid] = handed
        elif uid in self._jobs and self._jobs[uid].uid == handed.uid:
            del self._jobs[uid]
            self._checked.pop(uid, None)
        self._wake(uid)

    def _on_pod(self, pod: Pod, gone: bool) -> None:
        if not (uid := pod.job_uid):
            return
        if pod.attempt == NO_ATTEMPT and pod.gated and not (gone or pod.terminating):
            self._newcomers[uid][pod.uid] = pod
            self._wake(uid)
        elif uid in self._newcomers:
            self._newcomers[uid].pop(pod.uid, None)
            if not self._newcomers[uid]:
                del self._newcomers[uid]
