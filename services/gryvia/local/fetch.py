"""Fetching programs without root, through the package managers' own clients."""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_CONDA_PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd>=3.4", "bubblewrap")
_APT_TIMEOUT = 300


class FetchError(Exception):
    """The package manager is missing or failed; the message is its own."""


@dataclass(frozen=True)
class Source:
    title: str
    contents: str
    folder: str
    install: Callable[[Path, Path, bool], None]
    """Given a target, a scratch folder and whether to draw progress, fills `target/bin`."""
    advice: str

    def fetch(self, target: Path, *, progress: bool) -> None:
        Console(stderr=True, quiet=not progress, highlight=False, soft_wrap=True).print(
            f"Fetching {self.contents} from {self.title} into {target}, once.", markup=False
        )
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetch-") as scratch:
            self.install(target, Path(scratch), progress)


def install_from_conda(
    packages: Sequence[str], target: Path, scratch: Path, progress: bool
) -> None:
    import rattler  # a large native module that a warm start does without

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, target, cache_dir=scratch / "packages", show_progress=progress
        )

    try:
        _complete(install())
    except Exception as error:  # rattler's errors share no narrower base
        raise FetchError(str(error).strip()) from error


def _complete(work: Coroutine[None, None, None]) -> None:
    """Also for a caller whose own loop is running, as a notebook's is."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(work)  # in this thread, where Ctrl-C ends it
    else:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, work).result()


def _install_from_debian(target: Path, scratch: Path, progress: bool) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise FetchError("this machine has no apt-get and dpkg-deb.")
    columns = (TextColumn("nats-server"), BarColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    hidden = not (progress and console.is_terminal)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        bar.add_task("", total=None)
        download = _run(scratch, "apt-get", "download", "nats-server")
        if download.returncode != 0:
            # The system's lists are empty or stale, and only root may renew them: keep our own.
            (scratch / "lists/partial").mkdir(parents=True)
            apt = ["apt-get", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
            _run(scratch, *apt, "update")  # fails if any source does; only one has to work
            download = _run(scratch, *apt, "download", "nats-server")
    package = next(scratch.glob("nats-server*.deb"), None)
    if package is None:
        raise FetchError(download.stderr.strip())
    unpack = _run(scratch, "dpkg-deb", "--extract", str(package), "unpacked")
    program = next(scratch.glob("unpacked/usr/*bin/nats-server"), None)
    if program is None:
        raise FetchError(unpack.stderr.strip() or f"{package.name} holds no nats-server.")
    (target / "bin").mkdir(parents=True)
    program.replace(target / "bin/nats-server")


def _run(folder: Path, *argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_APT_TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise FetchError(f"{argv[0]} did not finish in {_APT_TIMEOUT} s.") from error


CONDA = Source(
    title="conda-forge",
    contents="Kubernetes 1.34, etcd and bubblewrap (150 MB)",
    folder="kubernetes-1.34",
    install=partial(install_from_conda, _CONDA_PACKAGES),
    advice="They are in the Kubernetes and etcd release archives, and in the conda-forge "
    "packages kubernetes-server, kubernetes-client, etcd and bubblewrap.",
)
DEBIAN = Source(
    title="Debian's packages",
    contents="nats-server",
    folder="nats",
    install=_install_from_debian,
    advice="It is one file in the NATS project's release archives, and most distributions "
    "package it as nats-server.",
)
