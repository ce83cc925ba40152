"""Starts a cluster's Python programs as forks of one process that has imported the libraries.

Their imports would otherwise be half of what a cluster costs. Each is still a process of its own,
with the module, arguments, environment, log and lock that `gryvia local up` gives it.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from gryvia.local.processes import Processes

_PYTHON = [sys.executable, "-P", "-m"]
# No service's own modules, whose metrics every other service would then export.
_LIBRARIES = (
    "gryvia.local.addons.main",
    "gryvia.local.node.main",
    "gryvia.runtime.consumer",
    "gryvia.runtime.inventory",
    "gryvia.runtime.service",
    "gryvia.runtime.slices",
    "gryvia.scheduling.planner",
)
_one_at_a_time = threading.Lock()


class ForkedProcesses(Processes):
    def _spawn(self, argv, env, lock, log):
        if argv[: len(_PYTHON)] != _PYTHON:
            return super()._spawn(argv, env, lock, log)
        order = {"argv": argv[len(_PYTHON) :], "env": env, "cwd": str(self._layout.root)}
        line = json.dumps(order).encode() + b"\n"
        with _one_at_a_time:
            parent = _parent()
            parent.sendall(line[socket.send_fds(parent, [line], [lock, log]) :])
            return int(parent.recv(32))


@cache
def _parent() -> socket.socket:
    """It ends when this process does."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return ours


def _fork_on_request():
    """Returns only in a child, with its order and its log. The lock stays open there."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=os.dup(0)) as tests:
        while True:
            line, descriptors, _, _ = socket.recv_fds(tests, 4096, 2)
            while not line.endswith(b"\n"):
                line += tests.recv(65536) or sys.exit()
            if not (pid := os.fork()):
                return json.loads(line), descriptors[1]
            for descriptor in descriptors:
                os.close(descriptor)
            tests.sendall(str(pid).encode())


def _reap(*_signal):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become(order, log):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    os.umask(0o077)
    os.chdir(order["cwd"])
    with open(os.devnull) as nothing:  # noqa: PTH123
        for stream, source in enumerate([nothing.fileno(), log, log]):
            os.dup2(source, stream)
    os.close(log)
    os.environ.clear()
    os.environ.update(order["env"])
    sys.argv = order["argv"]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for library in _LIBRARIES:
        importlib.import_module(library)
    if seconds := os.environ.get("TEST_JITTER_SECONDS"):
        importlib.import_module("tests.support.jitter").install(float(seconds))
    gc.freeze()
    _become(*_fork_on_request())
