"""Loopback ports that stay the same for the life of a cluster."""

import random
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from gryvia.local.errors import LocalClusterError
from gryvia.local.state import LOOPBACK

# Below the kernel's ephemeral range, so that no outgoing connection takes a stopped server's
# port, and below 29500, where PyTorch meets.
_RANGE = range(12000, 29000)


def is_free(port: int) -> bool:
    """Whether a server could listen on `port` now."""
    with socket.socket() as probe:
        try:
            _bind_shared(probe, port)
        except OSError:
            return False
    return True


@contextmanager
def reserve(names: Iterable[str], taken: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Add a port to `taken` for each name that lacks one.

    Until the block ends, the idle ports stay bound without listening. That hides them from other
    clusters that are choosing ports, and still lets a server that sets SO_REUSEADDR have them.
    """
    ports = dict(taken)
    with ExitStack() as held:
        for name in names:
            holder = held.enter_context(socket.socket())
            if name in ports:
                with suppress(OSError):  # its server is running
                    _bind_shared(holder, ports[name])
            else:
                ports[name] = _bind_any(holder, avoid=set(ports.values()))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield ports


def _bind_shared(holder: socket.socket, port: int) -> None:
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, port))


def _bind_any(holder: socket.socket, avoid: set[int]) -> int:
    # Not the shared generator: parallel test workers may seed it alike.
    for port in random.SystemRandom().sample(_RANGE, 200):
        if port in avoid:
            continue
        try:
            holder.bind((LOOPBACK, port))
        except OSError:
            continue
        return port
    raise LocalClusterError(f"No port from {_RANGE.start} to {_RANGE.stop} is free on {LOOPBACK}.")
