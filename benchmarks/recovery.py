"""How long a two-node PyTorch job takes to come back after one of its nodes is killed.

The node dies just after a heartbeat, which is the worst moment. docs/figures.md has the method and
the figures.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from rich.console import Console
from rich.table import Table

from gryvia.local.api import AdminApi
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import SERVICES, UpOptions
from gryvia.schema import kinds, names
from gryvia.schema.attempt import Outcome
from gryvia.schema.history import EventType
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.names import NODE_LEASE_NAMESPACE
from gryvia.schema.pod import Pod

T = TypeVar("T")
ROOT = Path(__file__).parents[1]
NAMESPACE, NAME = "default", "train"
POLL_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 300

JOB = kinds.AI_JOB.manifest(
    {"name": NAME},
    spec={
        "type": "training",
        "image": "pytorch",
        "gpus": 1,
        "distributed": {"enabled": True, "nodes": 2, "backend": "gloo"},
        "command": ["torchrun", "examples/programs/pytorch_ddp.py", "--steps=100000000"],
        "storage": "standard",
    },
)
GUARD = kinds.CHECKPOINT_GUARD.manifest(
    {"name": "all"},
    spec={"checkpointPolicy": {"everySteps": 500}, "restore": {"nodeLossGraceSeconds": 15}},
)


@dataclass(frozen=True)
class Case:
    name: str
    guarded: bool
    target_seconds: int
    """From the kill until the new attempt's pods run."""


CASES = (Case("guarded", True, 30), Case("unguarded", False, 75))


@dataclass(frozen=True)
class Figures:
    detection: float
    reaction: float
    pods_run: float
    trains_again: float


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting for {what} after {LONGEST_WAIT_SECONDS} s.")
        time.sleep(POLL_SECONDS)
    return found


class Trial:
    def __init__(self, cluster: LocalCluster) -> None:
        self._cluster = cluster
        self._api = AdminApi(cluster.layout, cluster.state())

    def run(self, case: Case) -> Figures:
        for manifest in [GUARD, JOB] if case.guarded else [JOB]:
            self._api.create_if_absent(kinds.kind_of(manifest).path(NAMESPACE), manifest)
        wait_for("training to begin", lambda: self._is_training(1))
        node = self._job().status.attempts[0].nodes[1]
        before = self._lease(node)
        wait_for("a heartbeat", lambda: self._lease(node) != before)

        killed = time.time()
        self._cluster.stop(node, kill=True)
        wait_for("the new pods", lambda: len(self._running(2)) == 2)
        running = time.time()
        wait_for("training to go on", lambda: self._is_training(2))
        training = time.time()

        detected = self._detected()
        return Figures(detected - killed, running - detected, running - killed, training - killed)

    def _detected(self) -> float:
        """When the node was first called lost, by either service."""
        status = self._job().status
        if (outcome := status.attempts[0].outcome) is not Outcome.LOST or status.retries:
            raise SystemExit(f"The attempt ended as {outcome}, with {status.retries} retries used.")
        entries = [*status.history, *(status.checkpoint.history if status.checkpoint else ())]
        verdicts = (it for it in entries if it.type == EventType.LOST or it.reason == Outcome.LOST)
        return min(entry.time for entry in verdicts).timestamp()

    def _job(self) -> AIJob:
        return AIJob.model_validate(self._api.get(kinds.AI_JOB.path(NAMESPACE, NAME)))

    def _lease(self, node: str) -> Json:
        return self._api.get(kinds.LEASE.path(NODE_LEASE_NAMESPACE, node))

    def _running(self, attempt: int) -> list[Pod]:
        pods = map(Pod.parse, self._api.get(kinds.POD.path(NAMESPACE))["items"])
        return [pod for pod in pods if pod.attempt == attempt and pod.phase == "Running"]

    def _is_training(self, attempt: int) -> bool:
        paths = (kinds.POD.path(NAMESPACE, pod.name, "log") for pod in self._running(attempt))
        logs = (self._api.send("GET", p, query={"container": names.MAIN_CONTAINER}) for p in paths)
        return any(re.search(rb"step \d+ loss", log) for log in logs)


def measure(case: Case) -> Figures:
    services = [it for it in SERVICES if case.guarded or it != names.Service.CHECKPOINT_GUARD]
    with tempfile.TemporaryDirectory() as home:
        cluster = LocalCluster(Path(home))
        try:
            cluster.up(UpOptions(nodes=["3x1:H100"], services=services, workdir=ROOT))
            return Trial(cluster).run(case)
        finally:
            cluster.down(purge=True)


def report(results: dict[Case, list[Figures]]) -> Table:
    table = Table("", "detection", "reaction", "pods run", "trains again", "target", box=None)
    for case, runs in results.items():
        columns = zip(*map(astuple, runs), strict=True)
        cells = (f"{median(it):.1f} s (at most {max(it):.1f})" for it in columns)
        table.add_row(case.name, *cells, f"{case.target_seconds} s")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="the figures are medians of these")
    parser.add_argument("--only", choices=[case.name for case in CASES], help="leave the other out")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    results: dict[Case, list[Figures]] = {it: [] for it in CASES if options.only in (None, it.name)}
    for run in range(1, options.runs + 1):
        for case, runs in results.items():
            runs.append(measure(case))
            load = os.getloadavg()[0]
            print(f"run {run}, {case.name}, load {load:.1f}: {runs[-1]}", file=sys.stderr)
    Console(width=140).print(report(results))
    if any(it.pods_run > case.target_seconds for case, runs in results.items() for it in runs):
        raise SystemExit("A run missed its target.")


if __name__ == "__main__":
    main()
