"""Waits on Microsoft's Philly trace, replayed on 80 nodes of 8 GPUs.

docs/figures.md has the method and the figures.
"""

import argparse
import sys
import time
from pathlib import Path

from gryvia.simulation import inputs, philly
from gryvia.simulation.replay import replay
from gryvia.simulation.report import Estimates, Outcome, summarize
from gryvia.simulation.scenario import Scenario
from gryvia.simulation.tables import TraceError
from gryvia.simulation.trace import Trace

DATA = Path(__file__).parents[2] / "shared/data/traces/philly"
NODES = "80x8:P100"
RUNS = ("no-limits", "limits", "guarantees")
HOUR = 3600


def measure(run: str, trace: Trace, options: argparse.Namespace) -> str:
    nodes, quotas = inputs.read_nodes([NODES]), []
    if run == "limits":
        trace = trace.with_limits(1, 4, options.seed)
    if run == "guarantees":
        gpus = sum(node.cards for node in nodes)
        quotas = philly.read_guarantees(options.data / "philly_vc.csv", gpus)
    scenario = Scenario(run, nodes, quotas, settings=inputs.read_settings(options.set))
    began = time.process_time()
    stories = replay(trace, scenario, estimate_every=options.estimate_every)
    seconds = time.process_time() - began
    outcome = summarize(scenario, stories).outcome
    return f"{run}: {_waits(outcome)}, {seconds:.0f} s of CPU{_errors(outcome.estimates)}"


def _waits(outcome: Outcome) -> str:
    total, large = outcome.total, next((it for it in outcome.sizes if it.name == "over 8"), None)
    figures = [
        f"mean wait {total.wait.mean / HOUR:.2f} h" if total.wait else None,
        f"p95 over 8 GPUs {large.wait.p95 / HOUR:.1f} h" if large and large.wait else None,
        f"{total.preemptions} preemptions",
        f"{total.lost_gpu_hours:.0f} GPU-hours lost",
        f"{total.timed_out} timed out",
        f"{total.unserved} unserved",
    ]
    return ", ".join(filter(None, figures))


def _errors(it: Estimates | None) -> str:
    if not (it and it.error and it.wait):
        return ""
    return (
        f"\n  estimates: {it.answered} of {it.asked} answered; error median"
        f" {it.error.median / HOUR:.2f} h, mean {it.error.mean / HOUR:.2f} h,"
        f" p95 {it.error.p95 / HOUR:.1f} h; real wait median {it.wait.median / HOUR:.2f} h,"
        f" mean {it.wait.mean / HOUR:.2f} h; {it.within_factor_two:.0%} within a factor of 2,"
        f" {it.started_later:.0%} started later"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="|".join(RUNS), help="default: all")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with philly.csv")
    parser.add_argument("--jobs", type=int, help="only the first so many, for profiling")
    parser.add_argument("--seed", type=int, default=0, help="of the time limits")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--estimate-every", type=int, metavar="N", help="of the jobs that wait")
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"there is no run {unknown.pop()}")
    if not options.data.exists():
        print(f"Skipped: there is no {options.data}. Name the trace's folder with --data.")
        return
    try:
        jobs = inputs.read_trace(options.data / "philly.csv").jobs
        trace = Trace(sorted(jobs, key=lambda job: job.submitted)[: options.jobs])
        for run in options.runs or RUNS:
            print(measure(run, trace, options), flush=True)
    except TraceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
