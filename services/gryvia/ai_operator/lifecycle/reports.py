"""Tells a change that only reports from one that decides something."""

from gryvia.schema.job_status import JobStatus, Phase

_PASSING = (Phase.PENDING, Phase.QUEUED, Phase.SCHEDULING, Phase.RUNNING, Phase.PREEMPTED)
_REPORTING = ("phase", "message", "conditions", "history", "replicas_ready", "start_time")


def only_reports(old: JobStatus, new: JobStatus) -> bool:
    """Whether it says no more than why the job waits, or that its pods are running.

    No pod starts or stops by such a change, and a later one tells the same or makes it moot.
    """
    if old.phase not in _PASSING or new.phase not in _PASSING:
        return False
    as_before = {name: getattr(old, name) for name in _REPORTING}
    if (before := old.active_attempt) and (after := new.active_attempt):
        unstarted = after.model_copy(update={"started_at": before.started_at})
        as_before["attempts"] = [*new.attempts[:-1], unstarted]
    return new.model_copy(update=as_before) == old
