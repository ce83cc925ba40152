"""Makes scenarios of the options of `gryvia simulate`, and runs them under a progress bar."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from gryvia.cli import options
from gryvia.cli.terminal import Failure, notice, plain
from gryvia.scheduling.nodes import Node
from gryvia.schema.cost import GpuSku
from gryvia.schema.quota import Quota
from gryvia.schema.units import parse_duration
from gryvia.schema.words import count
from gryvia.simulation import inputs
from gryvia.simulation.replay import replay
from gryvia.simulation.report import Result, summarize
from gryvia.simulation.scenario import DEFAULT_CHECKPOINT, Scenario
from gryvia.simulation.tables import TraceError
from gryvia.simulation.trace import Trace, namespace_of
from gryvia.wording.words import some

CLUSTER, NONE, AS_TRACED = "cluster", "none", "trace"
MOST_REASONS = 3
Time = datetime | timedelta | None


@dataclass(frozen=True)
class Flags:
    """One scenario, as the command line states it."""

    name: str = "base"
    nodes: tuple[str, ...] = ()
    quotas: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    time_limits: str = AS_TRACED
    checkpoint: str | None = None
    load: str = "1"

    def varied(self, settings: tuple[str, ...] = (), **changes: Any) -> Self:
        """Settings add to these. Any other option takes the place of its like."""
        return replace(self, settings=self.settings + settings, **changes)


class Simulation:
    def __init__(self, source: str, since: Time, until: Time) -> None:
        self._is_own = source == CLUSTER
        if self._is_own:
            with options.connect() as client:
                whole = client.past().trace(options.chosen("namespace"))
            if not whole.jobs:
                raise Failure("no job has run there yet, so there is nothing to replay.")
            end = datetime.now(UTC)
        else:
            whole = inputs.read_trace(Path("/dev/stdin" if source == "-" else source))
            end = max(job.submitted for job in whole.jobs)
        since, until = (end - it if isinstance(it, timedelta) else it for it in (since, until))
        self._trace = whole.between(since, until)
        if not self._trace.jobs:
            times = [job.submitted for job in whole.jobs]
            raise TraceError(
                "No job is within --since and --until. They were submitted from"
                f" {min(times):%Y-%m-%dT%H:%M} to {max(times):%Y-%m-%dT%H:%M} UTC."
            )
        self._notes = list(whole.notes)

    def run(self, wanted: Sequence[Flags], seed: int, estimate_every: int | None) -> list[Result]:
        """Every scenario is checked before the first is run."""
        names = [flags.name for flags in wanted]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise TraceError(f'Two scenarios are called "{twice}". Give one a --name in its --vs.')
        runs = [(self._trace_for(flags, seed), self._scenario(flags)) for flags in wanted]
        for note in dict.fromkeys(self._notes):
            notice(note)
        results = []
        with _progress_bars() as bars:
            tasks = [bars.add_task(plain(it), False, len(self._trace.jobs)) for it in names]
            for task, (trace, scenario) in zip(tasks, runs, strict=True):
                bars.start_task(task)
                stories = replay(
                    trace,
                    scenario,
                    lambda done, task=task: bars.update(task, completed=done),  # type: ignore[misc]
                    estimate_every,
                )
                results.append(summarize(scenario, stories))
        for outcome, _ in results:
            for reason, jobs in list(outcome.unserved.items())[:MOST_REASONS]:
                notice(f"{outcome.name}: {count(jobs, 'job')} unserved. {reason}")
        return results

    def _trace_for(self, flags: Flags, seed: int) -> Trace:
        trace, limits = self._trace, flags.time_limits
        if not 0.01 <= (load := _number(flags.load)) <= 1000:
            raise TraceError(f'--load "{flags.load}" is not a number from 0.01 to 1000.')
        if load != 1:
            trace = trace.at_load(load)
        if limits in (AS_TRACED, NONE):
            return trace.without_limits() if limits == NONE else trace
        low, is_range, high = limits.partition("-")
        least, most = _number(low), _number(high if is_range else low)
        if not 1 <= least <= most <= 100:
            raise TraceError(
                f'--time-limits "{limits}" is not none, trace, or factors from 1 to 100,'
                " such as 2 or 1-4."
            )
        return trace.with_limits(least, most, seed)

    def _scenario(self, flags: Flags) -> Scenario:
        own = (CLUSTER,) if self._is_own else ()
        sources = flags.nodes or own or (self._guessed_nodes,)
        nodes = inputs.read_nodes(self._cluster_nodes if it == CLUSTER else it for it in sources)
        if not nodes:
            raise TraceError("The cluster has no nodes. Describe some, as in --nodes 4x8:H100.")
        rules = inputs.Rules()
        if self._is_own or CLUSTER in flags.quotas:
            rules.add(self._cluster_prices)
        for source in flags.quotas or own:
            if source == CLUSTER:
                rules.add(self._cluster_quotas)
            elif source != NONE:
                rules.read(source, sum(node.gpus for node in nodes))
        quotas, prices = list(rules.quotas.values()), list(rules.prices.values())
        self._notes += [*rules.notes, *self._without_effect(quotas)]
        settings, checkpoint = inputs.read_settings(flags.settings), _interval(flags.checkpoint)
        return Scenario(flags.name, nodes, quotas, prices, settings, checkpoint)

    def _without_effect(self, quotas: Sequence[Quota]) -> list[str]:
        namespaces = {namespace_of(job.namespace) for job in self._trace.jobs}
        notes = []
        if idle := [it.name for it in quotas if namespaces.isdisjoint(it.spec.namespaces)]:
            notes.append(
                f"no job is in the namespaces of these quotas: {some(idle)}."
                f" The jobs are in {some(sorted(namespaces))}."
            )
        if budgeted := [it.name for it in quotas if it.spec.budget]:
            notes.append(f"budgets are not simulated, and these quotas have one: {some(budgeted)}.")
        return notes

    @cached_property
    def _guessed_nodes(self) -> str:
        guess = inputs.guess_nodes(self._trace)
        self._notes.append(f"without --nodes, the nodes are {guess}.")
        return guess

    @cached_property
    def _cluster_nodes(self) -> list[Node]:
        with options.connect() as client:
            return client.past().nodes()

    @cached_property
    def _cluster_quotas(self) -> list[Quota]:
        with options.connect() as client:
            return client.past().quotas()

    @cached_property
    def _cluster_prices(self) -> list[GpuSku]:
        with options.connect() as client:
            return client.past().prices()


def _number(text: str) -> float:
    """One that is within no range, if it is none."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def _interval(text: str | None) -> timedelta | None:
    if text is None:
        return DEFAULT_CHECKPOINT
    try:
        return None if text == NONE else timedelta(seconds=parse_duration(text))
    except ValueError as error:
        raise TraceError(f"--checkpoint: {error}, or none.") from None


def _progress_bars() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        "jobs",
        TimeRemainingColumn(),
        console=console,
        refresh_per_second=4,
        transient=True,
        disable=not console.is_terminal,
    )
