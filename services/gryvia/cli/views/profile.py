"""A job's profile."""

from collections.abc import Iterator
from decimal import Decimal

from gryvia.accounting.reports import Spend
from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, fields, table
from gryvia.insight.advice import LEAST_SAMPLES, has_enough_samples, place_of
from gryvia.insight.gpu_use import mean
from gryvia.insight.profile import SLOW_FACTOR, Comparison, Profile, Rank, Steps
from gryvia.schema.words import count, figure
from gryvia.wording import words
from gryvia.wording.costs import WORK

MISSING = "?"


def describe(profile: Profile) -> list[str]:
    headers = ["RANK", "NODE", ">GPUS", ">USE", ">LEAST-USE", ">TENSOR", ">PEAK-MEMORY", ">STEP"]
    parts = [
        fields(_facts(profile)),
        table(headers, map(_rank, profile.ranks)),
        list(_advice(profile)),
    ]
    return [line for part in parts for line in ("", *part)][1:]


def _facts(profile: Profile) -> list[tuple[str, Cell]]:
    steps, spend, window = profile.steps, profile.cost, profile.window
    length = words.age(window.start, window.end)
    return [
        ("Job", f"{profile.job} ({profile.phase})"),
        ("Attempt", f"{profile.attempt} ({profile.outcome or 'running'})"),
        ("Size", f"{_gpus(profile.gpus, profile.gpu_type)} in {count(len(profile.ranks), 'pod')}"),
        ("Window", f"{length} up to {words.clock(window.end)}"),
        ("GPU use", _use(profile)),
        (
            "Steps",
            _steps(steps) if steps else "unknown: none is reported through gryvia.checkpoint",
        ),
        ("Slowest", _slowest(steps) if steps else None),
        ("Cost", _cost(spend) if spend else _unmetered(profile)),
        ("Spent on", _work(spend) if spend else None),
        ("1000 steps", words.money(steps.cost_per_thousand, Decimal(0)) if steps else None),
        ("Compared", _comparison(profile.comparison) if profile.comparison else None),
    ]


def _gpus(number: float, gpu_type: str | None) -> str:
    return count(number, f"{gpu_type} GPU" if gpu_type else "GPU")


def _use(profile: Profile) -> str:
    if profile.metrics.problem:
        return f"no metrics. {profile.metrics.problem}"
    if profile.use_percent is None:
        return "unknown: DCGM reports only other figures for these GPUs"
    measured = sum(gpu.use_percent is not None for gpu in profile.measured)
    devices = profile.devices
    some = f" over the {measured} of {devices} GPUs with metrics" * (measured < devices)
    return f"{profile.use_percent:.0f}%{some}, from {profile.metrics.url}"


def _steps(steps: Steps) -> str:
    parts = [f"at {steps.step}"]
    if steps.resumed_from:
        parts.append(f"resumed from {steps.resumed_from}")
    if steps.committed_step:
        parts.append(f"saved at {steps.committed_step}")
    if rate := steps.per_second:
        parts.append(f"{rate:.2f} a second" if rate >= 1 else f"one every {1 / rate:.2f}s")
    return ", ".join(parts)


def _slowest(steps: Steps) -> str | None:
    if slowest := steps.slowest:
        times = f"{_seconds(slowest.step_seconds)} against {_seconds(slowest.others_seconds)}"
        return f"{place_of(slowest)}, {times}"
    if steps.timed_processes < 2:
        return None
    return (
        f"none by {SLOW_FACTOR - 1:.0%} or more. Ranks that wait for each other look alike, unless"
        " should_save is given seconds="
    )


def _cost(spend: Spend) -> str:
    money = words.money(spend.cost, spend.unpriced_gpu_hours) or "nothing"
    remarks = [count(spend.attempts, "attempt")]
    remarks += ["so far"] * spend.running + ["estimated"] * spend.estimated
    return f"{money} for {figure(spend.gpu_hours)} GPU-hours ({', '.join(remarks)})"


def _unmetered(profile: Profile) -> str:
    return "unknown: the job has no usage record" + ("" if profile.outcome else " yet")


def _work(spend: Spend) -> str:
    parts = spend.work.items() if spend.gpu_hours else ()
    return ", ".join(f"{WORK[kind]} {it.gpu_hours / spend.gpu_hours:.0%}" for kind, it in parts)


def _comparison(other: Comparison) -> str:
    parts = ["no price is known"]
    if other.hourly_cost is not None:
        parts = [f"{figure(other.hourly_cost)} {other.currency} an hour"]
    if other.cost is not None:
        parts.append(f"{figure(other.cost)} {other.currency} for the same run time")
    if other.fits_memory is not None:
        parts.append(f"the peak memory {'fits' if other.fits_memory else 'does not fit'}")
    return f"on {_gpus(other.gpus, other.gpu_type)}: {', '.join(parts)}"


def _rank(rank: Rank) -> list[Cell]:
    gpus = rank.devices
    step = None if rank.step_seconds is None else _seconds(rank.step_seconds)
    if not gpus:
        return [rank.rank, rank.node, 0, None, None, None, None, step]
    uses = [gpu.use_percent for gpu in rank.gpus if gpu.use_percent is not None]
    return [
        rank.rank,
        rank.node,
        f"{len(rank.gpus)}/{gpus}" if 0 < len(rank.gpus) < gpus else gpus,
        _percent(rank.use_percent),
        _percent(min(uses, default=None)),
        _percent(mean(gpu.tensor_percent for gpu in rank.gpus)),
        _memory(rank),
        step,
    ]


def _memory(rank: Rank) -> str:
    fullest = max(rank.gpus, key=lambda gpu: gpu.peak_memory_mib or -1, default=None)
    if fullest is None or fullest.peak_memory_mib is None:
        return MISSING
    size = f"{fullest.memory_mib / 1024:.1f}" if fullest.memory_mib else MISSING
    return f"{fullest.peak_memory_mib / 1024:.1f}/{size}Gi"


def _percent(figure: float | None) -> str:
    return MISSING if figure is None else f"{figure:.0f}%"


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f}s" if seconds >= 1 else f"{seconds * 1000:.3g}ms"


def _advice(profile: Profile) -> Iterator[str]:
    if profile.advice:
        yield "Advice:"
    for advice in profile.advice:
        yield from marks.point(advice.finding, advice.action)
    if profile.gpus and not has_enough_samples(profile):
        yield f"Advice on the GPUs needs at least {LEAST_SAMPLES} samples of each one's use."
    elif not profile.advice:
        yield "No advice: these figures meet none of the rules."
