"""What the processes of a local cluster use, as Linux counts it."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from gryvia.local.cluster import LocalCluster


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def mebibytes(pid: int, measure: str) -> float:
    """`Rss` is all that is resident. `Pss` splits each shared page among those who share it."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(rf"^{measure}: +(\d+) kB", rollup, re.MULTILINE))) / 1024


def pids(cluster: LocalCluster) -> dict[str, int]:
    return {it.name: it.pid for it in cluster.status() if it.pid}


def cpu_of(pids: Mapping[str, int]) -> Counter[str]:
    """In milliseconds so far. Subtract an earlier reading."""
    return Counter({name: round(cpu_seconds(pid) * 1000) for name, pid in pids.items()})
