"""How long the planner takes to decide, on a large full cluster with a long line.

docs/figures.md has the method and the figures.
"""

import argparse
import gc
import random
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from statistics import median, quantiles
from typing import TypeVar

from rich.console import Console
from rich.table import Table

from gryvia.scheduling.cluster import Cluster
from gryvia.scheduling.fair_share import FairShare
from gryvia.scheduling.ledger import Ledger
from gryvia.scheduling.moment import Moment
from gryvia.scheduling.nodes import Node
from gryvia.scheduling.planner import Planner
from gryvia.scheduling.policy import Policy
from gryvia.scheduling.victims import Preemption
from gryvia.schema import kinds
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.names import GPU_RESOURCE
from gryvia.schema.quota import Quota, Teams
from gryvia.schema.requests import amounts
from gryvia.schema.summary import JobSummary

T = TypeVar("T")
EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
TYPES = ("A100-80G", "H100", "H200", "L40S")
SIZES = (1, 1, 1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 16, 32, 64)
LIMITS = (None, 4, 12, 48)
OWNER, GANG = "owner", 512
ENDS, PLANS = 200, 12


@cache
def template(gpus: int, gpu_type: str | None, cpus_per_gpu: int, hours: int | None) -> JobSummary:
    per_pod = min(gpus, 8)
    spec: Json = {"type": "training", "image": "train", "gpus": per_pod, "gpuType": gpu_type}
    spec["resources"] = {"requests": {"cpu": per_pod * cpus_per_gpu, "memory": f"{per_pod * 64}Gi"}}
    spec["distributed"] = {"enabled": True, "nodes": gpus // 8} if gpus > 8 else None
    spec["timeout"] = hours and f"{hours}h"
    metadata = {"name": "job", "namespace": OWNER, "uid": OWNER, "creationTimestamp": EPOCH}
    given = {name: value for name, value in spec.items() if value}
    return JobSummary.of(AIJob.model_validate(kinds.AI_JOB.manifest(metadata, spec=given)))


def jobs(teams: int, sizes: Sequence[int], draw: random.Random) -> Iterator[JobSummary]:
    for number in count():
        size, gpu_type = draw.choice(sizes), draw.choice([*TYPES, None])
        like = template(size, gpu_type, draw.choice((6, 12)), draw.choice(LIMITS))
        name, team = f"job-{number}", f"team-{draw.randrange(teams)}"
        created, priority = EPOCH + timedelta(milliseconds=number), draw.choice((0, 0, 0, 10))
        own = {"name": name, "uid": name, "namespace": team, "created": created}
        yield like.model_copy(update=own | {"priority": priority})


def cluster_of(nodes: int, teams: int) -> Cluster:
    """The guarantees add up to half of it, and the caps to three times all of it."""

    def quota(team: str, guaranteed: int, most: int) -> Quota:
        limits = {"guaranteedGPUs": guaranteed, "maxGPUs": most}
        spec = {"team": team, "namespaces": [team], "gpuQuota": limits}
        return Quota.model_validate(kinds.QUOTA.manifest({"name": team}, spec=spec))

    room, part = amounts({GPU_RESOURCE: 8, "cpu": 96, "memory": "1Ti", "pods": 110}), 8 * nodes
    quotas = [quota(f"team-{it}", part // teams // 2, 3 * part // teams) for it in range(teams)]
    return Cluster(
        tuple(Node(f"node-{it}", {}, room, TYPES[it % len(TYPES)], ()) for it in range(nodes)),
        Teams([*quotas, quota(OWNER, GANG, GANG)]),
    )


class Trial:
    def __init__(
        self, nodes: int, waiting: int, teams: int, sizes: Sequence[int], seed: int
    ) -> None:
        cluster = cluster_of(nodes, teams)
        self.planner = Planner(Ledger(nodes=cluster.nodes), Policy())
        self.moment = Moment(cluster, FairShare(), EPOCH + timedelta(minutes=5))
        self._draw, self._waiting = random.Random(seed), waiting
        self._jobs = jobs(teams, sizes, self._draw)

    def top_up(self, minutes: float) -> None:
        self.moment = self.moment._replace(now=self.moment.now + timedelta(minutes=minutes))
        while len(self.planner.line) < self._waiting:
            self.planner.track(next(self._jobs))

    def end_a_job(self) -> Callable[[], int]:
        job = self._draw.choice(list(self.planner.runners)).job

        def decide() -> int:
            self.planner.forget(job)
            return len(self.planner.decide(self.moment).starts)

        return decide

    def submit_the_gang(self, gpu_type: str) -> Callable[[], Preemption]:
        self.planner.track(gang := template(GANG, gpu_type, 12, None))
        return lambda: next(self.planner.preemptions(self.moment, lambda job: job is gang))


def timed(seconds: list[float], step: Callable[[], T]) -> T:
    began = time.process_time()
    result = step()
    seconds.append(time.process_time() - began)
    return result


def measure(trial: Trial) -> Table:
    planner = trial.planner
    trial.top_up(0)
    planner.decide(trial.moment)
    trial.top_up(30)
    planner.decide(trial.moment)
    gc.freeze()
    shapes, running = len(list(planner.line)), len(list(planner.runners))

    ends: list[float] = []
    plans: list[float] = []
    starts, victims = [], []
    for _ in range(ENDS):
        trial.top_up(0.1)
        starts.append(timed(ends, trial.end_a_job()))
    for number in range(PLANS):
        plan = timed(plans, trial.submit_the_gang(TYPES[number % len(TYPES)]))
        victims.append(len(plan.victims))

    title = f"{running} jobs run, and {len(planner.line)} wait in {shapes} lanes"
    table = Table("CPU time of", "Median", "95th percentile", "Worst", title=title, box=None)
    for name, seconds in (
        (f"a decision after one end ({sum(starts)} starts in {ENDS})", ends),
        (f"a plan for {GANG} GPUs ({min(victims)}-{max(victims)} victims)", plans),
    ):
        figures = median(seconds), quantiles(seconds, n=20, method="inclusive")[-1], max(seconds)
        table.add_row(name, *(f"{1000 * figure:.0f} ms" for figure in figures))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="each has 8 GPUs")
    parser.add_argument("--waiting", type=int, default=100_000, help="jobs in line")
    parser.add_argument("--teams", type=int, default=100, help="each has a guarantee and a cap")
    parser.add_argument("--small", action="store_true", help="only jobs of one GPU")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (1000 <= options.nodes <= options.waiting / 10 and 1 <= options.teams <= options.nodes):
        parser.error("it needs 1000 nodes or more, ten times the jobs, and at most a team a node")
    sizes = [1] if options.small else SIZES
    trial = Trial(options.nodes, options.waiting, options.teams, sizes, options.seed)
    Console().print(measure(trial))


if __name__ == "__main__":
    main()
