"""Programs, ports, processes and state: what `up` needs before any server runs."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from gryvia.local import ports
from gryvia.local.cluster import LocalCluster
from gryvia.local.commands import local
from gryvia.local.errors import LocalClusterError
from gryvia.local.fetch import DEBIAN, FetchError, install_from_conda
from gryvia.local.options import UpOptions
from gryvia.local.processes import Processes
from gryvia.local.programs import REQUIRED, Program, locate
from gryvia.local.state import Layout
from tests.support.clusters import eventually

PROGRAMS = {program.name: program for program in REQUIRED}


def script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty PATH and an empty cache."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def tool(install) -> Program:
    return Program("gryvia-tool", replace(DEBIAN, install=install), r"v(\d+)\.(\d+)", (2, 9))


@pytest.mark.parametrize(
    ("name", "output", "usable"),
    [
        ("kube-apiserver", "Kubernetes v1.34.3\n", True),
        ("kube-apiserver", "Kubernetes v1.33.0\n", False),
        ("kubectl", "Client Version: v1.35.1\nKustomize Version: v5.7.1\n", True),
        ("kubectl", "Client Version: v1.34.5+rke2r1\n", True),
        ("kubectl", "Client Version: v1.34.4-dispatcher\n", False),
        ("nats-server", "nats-server: v2.14.5\n", True),
        ("nats-server", "nats-server: v2.8.4\n", False),
        ("etcd", "", False),
    ],
)
def test_versions(name: str, output: str, usable: bool):
    assert PROGRAMS[name].accepts(output) is usable


def test_a_usable_program_on_path_is_taken(machine: Path):
    found = script(machine / "bin/gryvia-tool", "echo v2.10")
    assert locate([tool(install=None)], progress=False) == {"gryvia-tool": found}


def test_an_old_program_is_fetched_once_however_many_ask(machine: Path):
    script(machine / "bin/gryvia-tool", "echo v2.8")
    fetched = []
    wanted = tool(lambda target, *_: fetched.append(script(target / "bin/gryvia-tool", "")))
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: locate([wanted], progress=False), range(4)))
    [only] = fetched
    assert answers == [{"gryvia-tool": only}] * 4


def test_a_failed_fetch_says_what_to_install_and_is_tried_again(machine: Path):
    def fail(target: Path, *_: object) -> None:
        (target / "bin").mkdir(parents=True)
        raise FetchError("no route")

    for _ in range(2):
        with pytest.raises(LocalClusterError, match=r"no route\n.*gryvia-tool 2\.9 or later"):
            locate([tool(fail)], progress=False)


async def test_a_caller_with_a_running_loop_can_fetch(tmp_path: Path):
    # The solver turns this down itself, before it would ask a server.
    with pytest.raises(FetchError, match="unable to parse"):
        install_from_conda(["no!name"], tmp_path / "target", tmp_path, progress=False)


def test_a_component_that_exits_is_named_and_the_rest_are_stopped(
    machine: Path, monkeypatch: pytest.MonkeyPatch
):
    broken = script(machine / "broken", "echo disk on fire; exit 1")
    idle = script(machine / "idle", "exec /bin/sleep 60")
    found = dict.fromkeys(PROGRAMS, idle) | {"etcd": broken}
    monkeypatch.setattr("gryvia.local.programs.locate", lambda *_, **__: found)
    cluster = LocalCluster(machine / "home")
    with pytest.raises(LocalClusterError, match=r"etcd exited while starting.*\n.*disk on fire"):
        cluster.up(UpOptions(nodes=["none"]))
    assert not any(component.running for component in cluster.status())


def test_a_reserved_port_is_kept_from_other_clusters_but_not_from_its_server():
    with ports.reserve(["old", "new"], {"old": 1}) as chosen:
        assert chosen["old"] == 1
        with socket.socket() as rival, pytest.raises(OSError, match="in use"):
            rival.bind(("127.0.0.1", chosen["new"]))
        with socket.create_server(("127.0.0.1", chosen["new"])):
            assert not ports.is_free(chosen["new"])


def test_a_port_from_an_earlier_start_is_kept_too_until_its_server_is_back():
    with ports.reserve(["running"], {}) as earlier:
        server = socket.create_server(("127.0.0.1", earlier["running"]))
    with ports.reserve(["running"], earlier) as chosen, server:
        assert chosen == earlier
    with ports.reserve(["running"], earlier), socket.socket() as rival:
        with pytest.raises(OSError, match="in use"):
            rival.bind(("127.0.0.1", earlier["running"]))
        socket.create_server(("127.0.0.1", earlier["running"])).close()


def test_a_process_that_ignores_sigterm_is_killed(tmp_path: Path):
    processes = Processes(Layout(tmp_path))
    processes.start("deaf", ["sh", "-c", "trap '' TERM; : > deaf; exec sleep 60"], os.environ)
    eventually((tmp_path / "deaf").exists)
    assert processes.running() == ["deaf"]
    processes.stop(["deaf"], grace=0.1)
    assert processes.running() == []


def test_a_pid_file_from_before_a_reboot_names_no_process(tmp_path: Path):
    layout = Layout(tmp_path)
    layout.run.mkdir()
    (layout.run / "etcd.pid").write_text(str(os.getpid()))
    assert Processes(layout).pid("etcd") is None


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 2}', "has format 2"), ("{", "damaged"), ("[]", "damaged")]
)
def test_unreadable_state_is_explained_and_can_be_purged(
    tmp_path: Path, content: str, message: str
):
    cluster = LocalCluster(tmp_path)
    cluster.layout.root.mkdir()
    cluster.layout.state.write_text(content)
    with pytest.raises(LocalClusterError, match=f"{message}.*down --purge"):
        cluster.status()
    cluster.down(purge=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["up", "--nodes", "2"], 2, "COUNTxGPUS:TYPE"),
        (["up", "--service", "meter"], 2, 'no service "meter"'),
        (["env"], 1, "gryvia local up"),
        (["stop", "nats"], 1, "gryvia local up"),
        (["status", "-o", "json"], 0, '"components": []'),
        (["down"], 0, "no local cluster"),
    ],
)
def test_commands_without_a_cluster(tmp_path: Path, args: list[str], code: int, message: str):
    result = CliRunner().invoke(local, args, env={"GRYVIA_HOME": str(tmp_path)})
    assert (result.exit_code, message in result.output) == (code, True), result.output
    assert list(tmp_path.iterdir()) == []


def test_the_commands_import_nothing_heavy_or_linux_only():
    source = "import sys, gryvia.local.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"fcntl", "pydantic", "aiohttp", "cryptography", "rich"} & set(loaded)
