"""Stand-ins for public images, assembled from real programs so that no test needs a registry.

Each is a root file system in the user's cache, and is loaded under a name of the tests' own. It
offers only programs that the image it stands for has too.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from gryvia.local import fetch, programs
from gryvia.local.files import locked
from tests.support.docker.engine import docker
from tests.support.programs import from_conda

ROOT = Path(__file__).parents[3]
_PYTHON = "3.12"
_COREUTILS = "sh cat chmod chown cp date echo env id ln ls mkdir mv rm sleep test touch true"
# What wheels and conda-forge's programs expect of a system, besides the loader.
_SYSTEM_LIBRARIES = (
    "c.so.6 dl.so.2 gcc_s.so.1 m.so.6 pthread.so.0 resolv.so.2 rt.so.1 stdc++.so.6 util.so.1"
)
_UNUSED = re.compile(r"/(include|share|conda-meta|__pycache__|config-3.*|libpython.*|.*\.a)$")


@dataclass(frozen=True)
class StandIn:
    title: str
    fill: Callable[[tarfile.TarFile], None]
    instructions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"gryvia-test/{self.title}:local"

    def files(self) -> Path:
        """The first call needs the network."""
        recipe = [Path(__file__), ROOT / "pyproject.toml", ROOT / "constraints.txt"]
        return cached_tar(f"{self.title}-files", recipe, self._write)

    def load(self) -> str:
        changes = ["ENV PATH=/usr/local/bin:/usr/bin:/bin", *self.instructions]
        docker("import", *(f"--change={change}" for change in changes), self.files(), self.name)
        return self.name

    def _write(self, path: Path) -> None:
        with tarfile.open(path, "w") as tar:
            self.fill(tar)


def obstacle() -> str | None:
    if sys.platform != "linux":
        return "the stand-in images are made from a Linux machine's programs"
    if not shutil.which("busybox"):
        return "the stand-in images need `apt-get install busybox-static`"
    return None


def cached_tar(title: str, inputs: Iterable[Path], write: Callable[[Path], None]) -> Path:
    """A file that `write` makes again whenever one of `inputs` has changed."""
    digest = hashlib.sha256()
    for file in sorted(inputs):
        digest.update(bytes(file.relative_to(ROOT)) + hashlib.sha256(file.read_bytes()).digest())
    folder = programs.cache_folder() / "images"
    folder.mkdir(parents=True, exist_ok=True)
    path, stamp = folder / f"{title}.tar", folder / f"{title}.inputs"
    with locked(folder / f"{title}.lock"):
        if not (path.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
            write(draft := path.with_suffix(".draft"))
            draft.replace(path)
            stamp.write_text(digest.hexdigest())
    return path


def _system(tar: tarfile.TarFile, applets: str) -> None:
    """The machine's glibc, and some of busybox."""
    linked = subprocess.check_output(["ldd", "/bin/sh"], text=True)
    loader = re.search(r"(/\S+/ld-linux\S+) \(", linked)[1]
    folder = Path(re.search(r"=> (\S+/libc\.so\.6)", linked)[1]).parent
    for library in [loader, *(folder / f"lib{name}" for name in _SYSTEM_LIBRARIES.split())]:
        _add(tar, Path(library).resolve(), library)
    _add(tar, Path(shutil.which("busybox")), "/bin/busybox")
    for applet in applets.split():
        _entry(tar, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    _entry(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)


def _python(tar: tarfile.TarFile) -> None:
    _system(tar, f"{_COREUTILS} find gzip head stat tar")
    prefix = from_conda(f"python={_PYTHON}")
    _add(tar, prefix / "lib", "/usr/local/lib")
    for name in ("python", "python3", f"python{_PYTHON}"):
        _add(tar, prefix / "bin" / name, f"/usr/local/bin/{name}")


def _builder(tar: tarfile.TarFile) -> None:
    """Python, with the wheels that the build would otherwise download."""
    _python(tar)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheels = programs.cache_folder() / "images" / "wheels"
    shutil.rmtree(wheels, ignore_errors=True)
    subprocess.run(
        [
            *(sys.executable, "-m", "pip", "download", "--quiet", f"--dest={wheels}"),
            *(f"--python-version={_PYTHON}", "--only-binary=:all:"),
            *(f"--constraint={ROOT / 'constraints.txt'}", *project["project"]["dependencies"]),
            *project["build-system"]["requires"],
        ],
        check=True,
    )
    _add(tar, wheels, "/wheels")


def _python_with_packages(tar: tarfile.TarFile) -> None:
    """Python, with the programs that the cluster's image would otherwise get from apt."""
    _python(tar)
    prefix = programs.cached(fetch.CONDA, progress=False)
    for file in ("bin/etcd", "bin/bwrap", "lib/libcap.so.2"):
        _add(tar, (prefix / file).resolve(), f"/usr/local/{file}")


def _kubernetes(tar: tarfile.TarFile) -> None:
    prefix = programs.cached(fetch.CONDA, progress=False)
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"):
        _add(tar, prefix / "bin" / name, f"/usr/local/bin/{name}")


def _nats(tar: tarfile.TarFile) -> None:
    _system(tar, f"{_COREUTILS} grep wget")
    server = programs.cached(fetch.DEBIAN, progress=False) / "bin/nats-server"
    _add(tar, server, "/usr/local/bin/nats-server")


def _prometheus(tar: tarfile.TarFile) -> None:
    _system(tar, f"{_COREUTILS} grep wget")
    _add(tar, from_conda("prometheus") / "bin/prometheus", "/bin/prometheus")
    _entry(tar, "prometheus", type=tarfile.DIRTYPE, mode=0o755, uid=65534, gid=65534)


def _add(tar: tarfile.TarFile, source: Path, target: Path | str) -> None:
    def as_packaged(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if _UNUSED.search(entry.name):
            return None
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    tar.add(source, str(target), filter=as_packaged)


def _entry(tar: tarfile.TarFile, name: str, **attributes: object) -> None:
    entry = tarfile.TarInfo(name)
    for attribute, value in attributes.items():
        setattr(entry, attribute, value)
    tar.addfile(entry)


PYTHON = StandIn("python", _python, ('CMD ["python3"]',))
PYTHON_WITH_PACKAGES = StandIn("python-with-packages", _python_with_packages)
KUBERNETES = StandIn("kubernetes", _kubernetes)
BUILDER = StandIn("builder", _builder, ("ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels",))
NATS = StandIn("nats", _nats, ('CMD ["nats-server"]',))
PROMETHEUS = StandIn(
    "prometheus", _prometheus, ("USER 65534", "WORKDIR /prometheus", 'ENTRYPOINT ["prometheus"]')
)
