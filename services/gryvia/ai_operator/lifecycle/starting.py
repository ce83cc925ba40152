"""Ranks that have not started: what holds them up, and how long that is put up with."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gryvia.ai_operator.lifecycle.endings import Ending
from gryvia.ai_operator.lifecycle.facts import Facts, StartReport
from gryvia.ai_operator.settings import OperatorSettings
from gryvia.schema.attempt import Attempt, Failure, Outcome
from gryvia.schema.pod import Pod

# Warnings that waiting will not mend. Others, such as a slow disk attach, often pass.
_LASTING_WARNINGS = ("not found", "violates PodSecurity", "no PriorityClass")
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Delay:
    rank: int
    node: str
    cause: str | None
    """None if nothing is known to be wrong."""
    deadline: datetime | None
    outcome: Outcome

    @property
    def message(self) -> str:
        cause = self.cause or "it took too long, and Kubernetes gives no reason"
        where = f" on {self.node}" if self.node else ""
        return f"Rank {self.rank} has not started{where}: {cause.rstrip('.')}."

    def ending(self) -> Ending:
        failure = Failure(rank=self.rank, node=self.node or None, reason=self.outcome)
        return Ending(self.outcome, self.message, failure)


def unstarted(attempt: Attempt, facts: Facts) -> Iterator[tuple[int, Pod | None]]:
    """The ranks whose pod is pending, and those that have never had one.

    A pod is also pending while its init containers work, which may take as long as they need.
    """
    pending = (m for m in facts.members if m.is_live and m.pod.phase == "Pending")
    yield from ((m.rank, m.pod) for m in pending if m.pod.obstacle or not m.pod.started)
    had_pod = facts.workload.done_ranks | {member.rank for member in facts.members}
    yield from ((rank, None) for rank in range(len(attempt.nodes)) if rank not in had_pod)


def worst_delay(
    attempt: Attempt, facts: Facts, settings: OperatorSettings, *, withdraws: bool = True
) -> Delay | None:
    """The delay that will be given up on first. Only who has placed a gang `withdraws` it."""
    delays = []
    for rank, pod in unstarted(attempt, facts):
        cause, patience, outcome = _diagnose(pod, facts.workload.report, settings)
        created = max(attempt.scheduled_at, pod.created) if pod else attempt.scheduled_at
        # Patience starts over with every sign of progress, up to the limit for a pull.
        since = max(created, facts.workload.last_progress or created)
        deadline = min(
            since + timedelta(seconds=patience),
            created + timedelta(seconds=max(patience, settings.image_pull_seconds)),
        )
        due = deadline if withdraws or outcome is not Outcome.WITHDRAWN else None
        delays.append(Delay(rank, attempt.nodes[rank], cause, due, outcome))
    return min(
        delays, key=lambda it: (it.deadline or _NEVER, it.cause is None, it.rank), default=None
    )


def _diagnose(
    pod: Pod | None, report: StartReport, settings: OperatorSettings
) -> tuple[str | None, float, Outcome]:
    if pod and pod.obstacle:
        return pod.obstacle, settings.start_failure_seconds, Outcome.START_FAILED
    if pod and pod.unschedulable is not None:
        if "PersistentVolumeClaim" in pod.unschedulable:
            cause = "its PersistentVolumeClaim is not bound; check the claim's StorageClass"
            return cause, settings.start_timeout_seconds, Outcome.WITHDRAWN
        cause = f"kube-scheduler will not bind it ({pod.unschedulable.partition('. ')[0]})"
        return cause, settings.unschedulable_seconds, Outcome.WITHDRAWN
    if report.warning and any(words in report.warning for words in _LASTING_WARNINGS):
        return report.warning, settings.start_failure_seconds, Outcome.START_FAILED
    if report.pulling:
        return "the image is still being pulled", settings.image_pull_seconds, Outcome.WITHDRAWN
    return report.warning, settings.start_timeout_seconds, Outcome.WITHDRAWN
