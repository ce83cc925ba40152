"""The time and the memory that `gryvia cp` takes. docs/figures.md has the figures."""

import argparse
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gryvia.client import Client, Phase
from gryvia.local.cluster import LocalCluster
from gryvia.local.options import UpOptions

MEGABYTE = 10**6
SPEC = {"type": "training", "image": "none", "gpus": 0, "storage": "standard"}
# Linux counts the memory that a child had before its `exec`, so its parent must be small.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def copy(source: object, destination: object, env: dict[str, str]) -> str:
    command = [sys.executable, "-m", "gryvia.cli", "cp", "-q", str(source), str(destination)]
    began = time.perf_counter()
    cpu, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=env).split()
    seconds = time.perf_counter() - began
    return f"{seconds:.1f} s, {float(cpu):.1f} s of CPU, {int(peak) / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 200, 1000])
    sizes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        cluster, sent, back = LocalCluster(Path(folder)), Path(folder, "sent"), Path(folder, "back")
        cluster.up(UpOptions(nodes=["1x1:H100"]))
        try:
            env = os.environ | cluster.env()
            with Client(kubeconfig=env["KUBECONFIG"]) as client:
                manifest = {"metadata": {"name": "done"}, "spec": SPEC | {"command": ["true"]}}
                assert client.wait(client.submit(manifest)).status.phase is Phase.SUCCEEDED
            for megabytes in sizes:
                with sent.open("wb") as file:
                    file.writelines(os.urandom(MEGABYTE) for _ in range(megabytes))
                print(f"{megabytes} MB in:  {copy(sent, 'done:/data/file', env)}")
                print(f"{megabytes} MB out: {copy('done:/data/file', back, env)}")
                assert filecmp.cmp(sent, back, shallow=False)
        finally:
            cluster.down(purge=True)


if __name__ == "__main__":
    main()
