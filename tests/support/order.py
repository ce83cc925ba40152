"""Which tests stay together in one process, and which go first."""

from pathlib import PurePosixPath

from xdist.scheduler import LoadScopeScheduling

SHARE_A_CLUSTER = (
    "tests/integration/console",
    "tests/integration/events",
    "tests/integration/pods",
    "tests/integration/runtime",
    "tests/integration/services/lifecycle",
    "tests/integration/services/sharing",
)
# Whatever starts late and runs long leaves the other processes idle. Unit tests fill the end.
LONGEST_FIRST = (
    "tests/e2e",
    "tests/integration/services",
    "tests/integration/events",
    "tests/integration/cli",
    "tests/integration",
    "tests/deploy",
    "tests/unit/scheduling/test_invariants.py",
    "tests",
)


def batch_of(nodeid: str) -> str:
    """A test's file, or its folder if all of that has one cluster."""
    file = nodeid.partition("::")[0]
    folder = str(PurePosixPath(file).parent)
    return folder if folder in SHARE_A_CLUSTER else file


def turn_of(nodeid: str) -> int:
    return next((n for n, path in enumerate(LONGEST_FIRST) if nodeid.startswith(path)), 0)


class ByBatch(LoadScopeScheduling):
    def _split_scope(self, nodeid: str) -> str:
        return batch_of(nodeid)
