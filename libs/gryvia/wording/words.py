"""How numbers, times and money are put."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime, tzinfo
from decimal import Decimal

from gryvia.schema.gpus import gpu_count
from gryvia.schema.job import AIJob
from gryvia.schema.job_spec import JobSpec
from gryvia.schema.pod_sets import Demand
from gryvia.schema.units import format_duration
from gryvia.schema.words import count, figure

MOST_NAMED = 10
ZONE: ContextVar[tzinfo | None] = ContextVar("zone", default=None)
"""The reader's, where it is not this machine's."""


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def named(noun: str, names: Sequence[str]) -> str:
    """As in `the job a` or `2 jobs (a, b)`."""
    return (
        f"the {noun} {names[0]}"
        if len(names) == 1
        else f"{count(len(names), noun)} ({some(names)})"
    )


def money(costs: Mapping[str, Decimal], unpriced_hours: Decimal) -> str:
    """Currencies are never added up, and hours without a price are never shown as free."""
    parts = [f"{figure(amount)} {currency}" for currency, amount in sorted(costs.items())]
    if unpriced_hours:
        parts.append(f"{figure(unpriced_hours)} GPU-hours unpriced" if parts else "unpriced")
    return " + ".join(parts)


def cost_of(job: AIJob) -> str:
    if not (cost := job.status.charges):
        return ""
    priced = {cost.currency: cost.total} if cost.currency and cost.total is not None else {}
    return money(priced, cost.unpriced_gpu_hours)


def gpus(job: AIJob) -> str:
    """As they are charged: `8`, `0.25`, or `4x8` for four pods."""
    spec, attempts = job.spec, job.status.attempts
    if not (spec.roles or spec.gpu_share or spec.mig_profile):
        each: list[float] = [spec.gpus_per_pod] * spec.pods  # spares a long list the work below
    else:
        demand = Demand.of(job)
        gpu_type = attempts[-1].gpu_type if attempts else demand.gpu_type
        each = [pod_set.gpus_on(gpu_type) for pod_set in demand.ranks]
    is_even = len(each) > 1 and len(set(each)) == 1
    return f"{len(each)}x{each[0]}" if is_even else str(gpu_count(sum(each)))


def gpu_type(job: AIJob) -> str:
    """The type that the job got or, until then, those that it asks for."""
    attempts = job.status.attempts
    return (attempts[-1].gpu_type if attempts else None) or ",".join(job.spec.wanted_types)


def demand(job: AIJob) -> str:
    """As in `2 pods with 8 A100-80G GPUs each`."""
    spec = job.spec
    unit = f"{spec.mig_profile} MIG slice" if spec.mig_profile else "GPU"
    kind = f"{' or '.join(spec.wanted_types)} {unit}".lstrip()
    if spec.roles:
        return ", ".join(
            f"{role.replicas} × {role.name} with {count(role.gpus, kind)}" for role in spec.roles
        )
    if not spec.gpus_per_pod:
        return f"{count(spec.pods, 'pod')} without GPUs"
    each = " each" if spec.pods > 1 else ""
    return f"{count(spec.pods, 'pod')} with {_share(spec)}{count(spec.gpus_per_pod, kind)}{each}"


def _share(spec: JobSpec) -> str:
    if not (share := spec.gpu_share):
        return ""
    parts = (share.cores and f"{share.cores}%", share.memory and f"{share.memory} MiB")
    return f"{' and '.join(part for part in parts if part)} of "


def run_time(job: AIJob, now: datetime) -> str:
    """Over all attempts; empty if the job has never been placed."""
    status = job.status
    if not (status.attempts or (status.colony and status.colony.attempt)):
        return ""
    seconds = status.run_seconds
    if status.colony and status.colony.placed_at:
        seconds += (now - status.colony.placed_at).total_seconds()
    if active := status.active_attempt:
        seconds += (now - active.scheduled_at).total_seconds()
    return format_duration(seconds)


def age(then: datetime, now: datetime) -> str:
    return format_duration((now - then).total_seconds())


def local(time: datetime) -> datetime:
    return time.astimezone(ZONE.get())


def clock(time: datetime) -> str:
    return f"{local(time):%Y-%m-%d %H:%M:%S}"
