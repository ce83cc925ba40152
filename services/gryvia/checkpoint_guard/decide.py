"""The guard's decisions: a job's next slice, and how soon it is worth a write."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gryvia.checkpoint_guard.silence import Witnessed
from gryvia.checkpoint_guard.variables import variables_of
from gryvia.schema.attempt import Attempt
from gryvia.schema.checkpoint import KEPT_PROGRESS, CheckpointSlice, Finding, Progress, Verdict
from gryvia.schema.guard import CheckpointGuard, GuardSpec
from gryvia.schema.history import EventType, extended
from gryvia.schema.words import clipped

COMMIT_DELAY = timedelta(seconds=5)
STATE_DELAY = timedelta(seconds=1)
"""Also the least time between the writes that a trainer can cause at will."""


@dataclass(frozen=True)
class Trainer:
    """The latest attempt's, as last heard."""

    progress: Progress
    moved_at: datetime
    """When it was last seen to step, commit or begin, or its stall restarts to be paused."""
    stopped: bool = False

    def has_not_moved_by(self, later: Progress) -> bool:
        moving = ("step", "committed_step", "training")
        return all(getattr(self.progress, name) == getattr(later, name) for name in moving)


def with_settings(
    stored: CheckpointSlice | None, guard: CheckpointGuard, now: datetime
) -> CheckpointSlice:
    settings = CheckpointSlice(
        guard=guard.name,
        variables=variables_of(guard.spec),
        grace_seconds=guard.spec.checkpoint_policy.grace_seconds,
        node_loss_grace_seconds=guard.spec.restore.node_loss_grace_seconds,
    )
    fields = {name: getattr(settings, name) for name in settings.model_fields_set}
    wanted = stored.model_copy(update=fields) if stored else settings
    if wanted != stored:
        message = f"Guard {guard.name} applies from the next attempt."
        wanted.history = extended(wanted.history, EventType.GUARDED, now, message)
    return wanted


def with_progress(state: CheckpointSlice, progress: Progress) -> CheckpointSlice:
    earlier = [
        record.model_copy(update={"step_seconds": []})
        for record in state.progress
        if record.attempt < progress.attempt
    ]
    committed = progress.committed_step
    if committed is None:
        committed = progress.resumed_from or None  # less than before, if a commit was damaged
    records = [*earlier, progress][-KEPT_PROGRESS:]
    return state.model_copy(update={"progress": records, "last_committed_step": committed})


def with_verdict(state: CheckpointSlice, verdict: Verdict) -> CheckpointSlice:
    history = extended(
        state.history,
        EventType(verdict.finding),
        verdict.time,
        verdict.message,
        attempt=verdict.attempt,
    )
    return state.model_copy(update={"verdict": verdict, "history": history})


def judge(
    attempt: Attempt,
    earlier: Verdict | None,
    spec: GuardSpec | None,
    trainer: Trainer | None,
    nodes: Witnessed,
    *,
    calm_since: datetime,
    now: datetime,
) -> Verdict | None:
    """A new verdict on the active attempt, if one is due. Without a guard, nothing is dead."""

    def verdict(finding: Finding, message: str, lost: list[str] | None = None) -> Verdict:
        return Verdict(
            attempt=attempt.number,
            finding=finding,
            time=now,
            message=clipped(message),
            nodes=lost or [],
        )

    if spec and not (earlier and earlier.finding is Finding.LOST):
        seconds = spec.restore.node_loss_grace_seconds
        grace = timedelta(seconds=seconds)
        bound = filter(None, attempt.nodes)
        if lost := sorted({n for n in bound if nodes.is_lost(n, grace, calm_since, now)}):
            return verdict(
                Finding.LOST, f"No heartbeat for {seconds} s from {', '.join(lost)}.", lost
            )
    if earlier or not trainer:
        return None
    progress = trainer.progress
    if attempt.outcome:
        saved = f"Step {progress.committed_step} is committed."
        return verdict(Finding.CHECKPOINTED, saved) if trainer.stopped else None
    limit = spec.checkpoint_policy.stall_seconds if spec and progress.training else None
    if limit and now - max(trainer.moved_at, calm_since) >= timedelta(seconds=limit):
        step = progress.resumed_from if progress.step is None else progress.step
        return verdict(Finding.STALLED, f"No step has ended for {limit} s, after step {step}.")
    return None


def write_delay(
    stored: CheckpointSlice | None, wanted: CheckpointSlice, usual: timedelta, *, ending: bool
) -> timedelta:
    """How long after the last write this change is due."""
    if not stored or stored.revision != wanted.revision or ending:
        return timedelta(0)
    new = wanted.progress[-1]
    old = stored.progress_of(new.attempt)
    if not old or (old.step is None) != (new.step is None):
        return timedelta(0)
    if (old.training, old.listening) != (new.training, new.listening):
        return STATE_DELAY
    is_news = (old.committed_step, old.problem) != (new.committed_step, new.problem)
    return min(COMMIT_DELAY, usual) if is_news else usual
