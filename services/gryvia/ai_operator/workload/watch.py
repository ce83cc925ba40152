"""What has been seen of each job's pods and workloads."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from gryvia.ai_operator.lifecycle.facts import Member
from gryvia.runtime import clock
from gryvia.runtime.cache import Cache
from gryvia.runtime.cache_group import CacheGroup
from gryvia.runtime.kube import Kube
from gryvia.schema import kinds, names
from gryvia.schema.kinds import Json
from gryvia.schema.pod import Pod
from gryvia.schema.summary import JobSummary

AttemptKey = tuple[str, str, int]
"""A namespace, a job's uid and an attempt's number."""


@dataclass(frozen=True, slots=True)
class Workload:
    """A batch Job or a StatefulSet."""

    key: AttemptKey
    uid: str
    pod_set: str
    done_indexes: tuple[int, ...]
    ended: datetime | None
    failed_pods: int
    complete: bool
    failure: str | None

    @classmethod
    def parse(cls, raw: Json) -> Self:
        metadata, status = raw["metadata"], raw.get("status", {})
        labels = metadata["labels"]
        true = {c["type"]: c for c in status.get("conditions", []) if c["status"] == "True"}
        failure = true.get("FailureTarget") or true.get("Failed") or {}
        end = true.get("Complete") or true.get("Failed")
        return cls(
            key=(
                metadata["namespace"],
                labels[names.JOB_UID_LABEL],
                int(labels[names.ATTEMPT_LABEL]),
            ),
            uid=metadata["uid"],
            pod_set=labels[names.POD_SET_LABEL],
            done_indexes=_indexes(status.get("completedIndexes", "")),
            ended=datetime.fromisoformat(end["lastTransitionTime"]) if end else None,
            failed_pods=status.get("failed", 0),
            complete="Complete" in true,
            failure=failure.get("reason"),
        )


def _indexes(text: str) -> tuple[int, ...]:
    """From a list such as `0,3-5`."""
    spans = (span.split("-") for span in text.split(",") if span)
    return tuple(i for span in spans for i in range(int(span[0]), int(span[-1]) + 1))


def without_doubles(members: list[Member]) -> list[Member]:
    """A second pod of a rank stays behind its gate until its Job removes it, which is no failure.

    Of two that are both gated neither counts, since either may be the one that is removed.
    """
    has_pod = Counter(it.rank for it in members if it.has_succeeded or _is_staying(it))
    was_ungated = {it.rank for it in members if not it.pod.gated}

    def is_double(member: Member) -> bool:
        if member.was_deleted:
            return member.rank in was_ungated or has_pod[member.rank] > 0
        return member.is_live and has_pod[member.rank] > 1

    return [member for member in members if not (member.pod.gated and is_double(member))]


def _is_staying(member: Member) -> bool:
    return member.is_live and not member.was_deleted


class Sightings(CacheGroup):
    """A pod or workload that goes is remembered for as long as its attempt is active."""

    def __init__(
        self,
        kube: Kube,
        pods: Cache[Pod],
        is_active: Callable[[AttemptKey], bool],
        on_change: Callable[[str], None],
    ) -> None:
        self._is_active = is_active
        self._on_change = on_change
        self._pods: dict[AttemptKey, dict[str, Member]] = defaultdict(dict)
        self._workloads: dict[AttemptKey, dict[str, Workload]] = defaultdict(dict)
        self._vanished: set[AttemptKey] = set()
        caches = [
            Cache(kube, kind, Workload.parse, labels=names.JOB_UID_LABEL)
            for kind in (kinds.BATCH_JOB, kinds.STATEFUL_SET)
        ]
        pods.listen(self._on_pod)
        for cache in caches:
            cache.listen(self._on_workload)
        super().__init__(*caches)

    def members(self, job: JobSummary, key: AttemptKey) -> list[Member]:
        ranks = job.demand.ranks_by_set
        return without_doubles(
            [
                Member(ranks[it.pod.pod_set][it.pod.index], it.pod, it.seen, it.gone)
                for it in self._pods.get(key, {}).values()
                if it.pod.index < len(ranks.get(it.pod.pod_set, ()))
            ]
        )

    def workloads(self, key: AttemptKey) -> list[Workload]:
        return list(self._workloads.get(key, {}).values())

    def has_vanished(self, key: AttemptKey) -> bool:
        return key in self._vanished

    def forget(self, key: AttemptKey) -> None:
        self._pods.pop(key, None)
        self._workloads.pop(key, None)
        self._vanished.discard(key)

    def _on_pod(self, pod: Pod, gone: bool) -> None:
        key = (pod.namespace, pod.job_uid or "", pod.attempt)
        if not self._is_active(key):
            return
        known = self._pods[key].get(pod.uid)
        if known and known.pod.is_finished:
            # How it ended is settled, whatever is done to the object afterwards.
            self._pods[key][pod.uid] = Member(pod.index, known.pod, known.seen, gone)
        else:
            self._pods[key][pod.uid] = Member(pod.index, pod, clock.now(), gone)
        self._on_change(key[1])

    def _on_workload(self, workload: Workload, gone: bool) -> None:
        if self._is_active(workload.key):
            self._workloads[workload.key][workload.uid] = workload
            if gone:
                self._vanished.add(workload.key)
            self._on_change(workload.key[1])
