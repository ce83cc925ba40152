"""A rank's log: from its pod, or from the tail that was saved when the pod was removed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain, islice

from gryvia.client.errors import NotFoundError, UnavailableError, UnreadableError
from gryvia.client.link import Link
from gryvia.client.pods import Pod, check_rank, containers_by_rank, pods_of, read_log, state_of
from gryvia.schema import names
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import CONFIG_MAP
from gryvia.schema.pod import is_no_log


@dataclass(frozen=True)
class Choice:
    """Which log of a rank, and how much of it."""

    attempt: int | None = None
    tail: int | None = None
    container: str | None = None


def read(link: Link, job: AIJob, rank: int, choice: Choice) -> Iterator[bytes]:
    """What the rank's newest pod of the attempt has written so far."""
    check(job, rank, choice)
    yield from read_among(link, job, pods_of(link.api, job, choice.container), rank, choice)


def read_among(
    link: Link, job: AIJob, pods: list[Pod], rank: int, choice: Choice, *, stamped: bool = False
) -> Iterator[bytes]:
    number = attempt_of(job, choice)
    pods = [pod for pod in pods if (pod.rank, pod.run.attempt) == (rank, number)]
    if started := [pod for pod in pods if pod.has_log]:
        try:
            lines = read_log(link.api, started[-1], choice.tail, stamped=stamped)
            first = list(islice(lines, 1))
            if not (started[-1].is_leaving and is_no_log(b"".join(first))):
                yield from chain(first, lines)
                return
        except NotFoundError:
            pass  # removed just now, and so saved
        except UnavailableError as error:  # the API server has just answered, and only relays logs
            raise UnavailableError(
                f"cannot read the log of replica {rank} of {job.name}; its node may be down."
                f" The cause given: {error}"
            ) from error
    saved = saved_tail(link, job, rank, replace(choice, attempt=number))
    if saved is None:
        raise NotFoundError(_no_log(job, rank, number, pods))
    yield from saved


def latest_attempt(job: AIJob) -> int:
    return job.status.attempts[-1].number if job.status.attempts else 0


def attempt_of(job: AIJob, choice: Choice) -> int:
    if not (number := choice.attempt or latest_attempt(job)):
        raise NotFoundError(_never_started(job))
    return number


def check(job: AIJob, rank: int, choice: Choice) -> None:
    check_rank(job, rank, choice.container)
    attempt, latest = choice.attempt, latest_attempt(job)
    if attempt is not None and not 1 <= attempt <= latest:
        has = f"its latest is {latest}" if latest else "it has not started"
        raise NotFoundError(f"{job.name} has no attempt {attempt}; {has}")
    chosen = next((it for it in job.status.attempts if it.number == (attempt or latest)), None)
    if chosen and rank >= len(chosen.nodes):
        size = f"{len(chosen.nodes)} of its {job.spec.pods} pods"
        raise NotFoundError(f"attempt {chosen.number} of {job.name} has only {size}")


def saved_tail(link: Link, job: AIJob, rank: int, choice: Choice) -> list[bytes] | None:
    attempt, tail = choice.attempt or 1, choice.tail
    if choice.container and choice.container != containers_by_rank(job)[rank][0]:
        return None  # only the main container's tail is saved
    try:
        saved = link.api.get(CONFIG_MAP, job.namespace, names.saved_logs(job.name, attempt))
    except NotFoundError:
        return None
    metadata = saved["metadata"]
    text = saved.get("data", {}).get(names.saved_log_key(rank))
    if text is None or metadata.get("labels", {}).get(names.JOB_UID_LABEL) != job.uid:
        return None
    if metadata.get("annotations", {}).get(names.FORMAT_ANNOTATION) != names.SAVED_LOGS_FORMAT:
        raise UnreadableError(f"the log of attempt {attempt} was saved by a newer Gryvia; upgrade")
    link.notify(f"the pod of attempt {attempt} is gone; this is the saved tail of its log.")
    lines = BytesIO(text.encode()).readlines()
    return lines if tail is None else lines[max(len(lines) - tail, 0) :]


def _never_started(job: AIJob) -> str:
    why = state_of(job)
    if job.status.phase.is_final:
        return f"{job.name} never ran, so it has no log. {why}"
    return f"{job.name} has no log yet; add -f to wait for it. {why}"


def _no_log(job: AIJob, rank: int, attempt: int, pods: list[Pod]) -> str:
    subject = f"replica {rank} of {job.name}"
    active = job.status.active_attempt
    earlier = f" --attempt {attempt - 1} shows the attempt before." if attempt > 1 else ""
    if active and active.number == attempt:
        why = f" ({pods[-1].waiting_for})" if pods and pods[-1].waiting_for else ""
        return f"{subject} has not started{why}. Add -f to wait for it.{earlier}"
    return f"no log is left of {subject} from attempt {attempt}.{earlier}"
