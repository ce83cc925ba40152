"""Asks Kubernetes' Events why an attempt is slow to start.

A pod's status does not tell a long image pull from a Secret volume that is missing, and says
nothing at all when the pod could not be created.
"""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gryvia.ai_operator.lifecycle.facts import Member, StartReport
from gryvia.runtime.kube import Kube
from gryvia.schema.job_spec import JobSpec
from gryvia.schema.kinds import AI_JOB, EVENT, Json

_TELLING = f"involvedObject.kind!={AI_JOB.name},reason!=Scheduled"
READING_SHARE = 0.1
"""Of the time, for all namespaces together."""


class _Reading(NamedTuple):
    reports: dict[str, StartReport]
    """By uid, of the objects that something holds up."""
    ended: float
    took: float

    def on(self, uids: Collection[str]) -> StartReport:
        reports = [self.reports[uid] for uid in sorted(uids) if uid in self.reports]
        warning = next((report.warning for report in reports if report.warning), None)
        return StartReport(warning, pulling=any(report.pulling for report in reports))


class StartReports:
    """One reading of a namespace serves all its attempts for a while.

    The API server scans a namespace's Events whatever is asked for. A question from each slow
    attempt would slow it further, and so make more attempts slow. For the same reason, readings
    that take long serve longer, up to `longest_seconds`.
    """

    def __init__(self, kube: Kube, good_for_seconds: float, longest_seconds: float = 0) -> None:
        self._kube = kube
        self._good_for, self._longest = good_for_seconds, max(good_for_seconds, longest_seconds)
        self._readings: dict[str, _Reading] = {}
        self._one_at_a_time = asyncio.Lock()

    async def on(self, namespace: str, uids: Collection[str]) -> StartReport:
        """On these pods or workloads together."""
        if known := self._known(namespace, uids):
            return known
        async with self._one_at_a_time:
            if known := self._known(namespace, uids):
                return known
            reading = self._readings[namespace] = await self._read(namespace)
        return reading.on(uids)

    def _known(self, namespace: str, uids: Collection[str]) -> StartReport | None:
        now = time.monotonic()
        kept = {ns: it for ns, it in self._readings.items() if now - it.ended < self._longest}
        self._readings = kept
        if not (reading := kept.get(namespace)):
            return None
        report = reading.on(uids)
        # A warning can fail the attempt, so an old one is never relied on.
        rest = 0 if report.warning else sum(it.took for it in kept.values()) / READING_SHARE
        return report if now - reading.ended < max(self._good_for, rest) else None

    async def _read(self, namespace: str) -> _Reading:
        began = time.monotonic()
        latest: dict[str, tuple[int, StartReport]] = {}
        async for page in self._kube.pages(EVENT, namespace, fields=_TELLING):
            for event in page["items"]:
                uid = event["involvedObject"].get("uid", "")
                version = int(event["metadata"]["resourceVersion"])
                if uid not in latest or latest[uid][0] < version:
                    latest[uid] = version, report_of(event)
        reports = {uid: report for uid, (_, report) in latest.items() if report != StartReport()}
        ended = time.monotonic()
        return _Reading(reports, ended, took=ended - began)


def absent_scheduler(spec: JobSpec, members: Sequence[Member]) -> str | None:
    """A pod whose scheduler does not run has no Event and no condition to say so."""
    for member in members:
        pod, role = member.pod, spec.role_of(member.rank)
        name = role.template.spec.scheduler_name if role else None
        is_ignored = member.is_live and not (pod.node or pod.gated) and pod.unschedulable is None
        if is_ignored and name not in (None, "default-scheduler"):
            return (
                f'its scheduler "{name}" was not found at work; install it, or remove schedulerName'
            )
    return None


def report_of(latest: Json) -> StartReport:
    """Only an object's latest Event counts: a warning that progress has followed is past."""
    if latest.get("type") == "Warning" and latest.get("reason") != "FailedScheduling":
        return StartReport(warning=f"{latest.get('reason')}: {latest.get('message', '')}")
    return StartReport(pulling=latest.get("reason") == "Pulling")
