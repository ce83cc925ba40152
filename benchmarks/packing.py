"""How much of a cluster's GPUs each policy allocates on Alibaba's trace.

docs/figures.md has the method and the figures.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.progress import track
from rich.table import Table

from gryvia.simulation import alibaba
from gryvia.simulation.packing import Packing, pack
from gryvia.simulation.tables import TraceError

DATA = Path(__file__).parents[2] / "shared/data/traces/alibaba-gpu-2023"
NODES = DATA / "openb_node_list_gpu_node.csv"
PODS = [DATA / f"openb_pod_list_{name}.csv" for name in ("default", "gpuspec33")]


def measure(node_list: Path, pod_lists: list[Path], seeds: int) -> Table:
    nodes = alibaba.read_nodes(node_list)
    table = Table("Pods", "Policy", "Allocated", "Least", "Most", "CPU a pod", box=None)
    for path in pod_lists:
        pods, name = alibaba.read_pods(path), path.stem.removeprefix("openb_pod_list_")
        for packing in Packing:
            began = time.process_time()
            steps = track(range(seeds), f"{name}, {packing}", console=Console(stderr=True))
            runs = [pack(nodes, pods, seed, packing) for seed in steps]
            seconds = (time.process_time() - began) / sum(it.placed + it.dropped for it in runs)
            ends = [run.in_the_end for run in runs]
            figures = (f"{figure:.2%}" for figure in (fmean(ends), min(ends), max(ends)))
            table.add_row(name, packing, *figures, f"{1000 * seconds:.2f} ms")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pods", nargs="*", type=Path, help="pod lists")
    parser.add_argument("--nodes", type=Path, default=NODES, help="the node list")
    parser.add_argument("--seeds", type=int, default=10, choices=range(1, 101), metavar="1-100")
    options = parser.parse_args()
    if not (options.pods or DATA.exists()):
        print(f"Skipped: there is no {DATA}. Name a pod list and --nodes.")
        return
    try:
        Console().print(measure(options.nodes, options.pods or PODS, options.seeds))
    except TraceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
