"""Copies to and from a job, as tar streams through `sh` and `tar` in its container.

Either way the files are first put aside, and take their places only once all have arrived.
"""

import io
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from gryvia.client import archives, transfer_scripts
from gryvia.client.copy_pods import copy_pod
from gryvia.client.errors import (
    ConflictError,
    ExecError,
    GryviaError,
    InvalidError,
    NotFoundError,
    TransferError,
    UnavailableError,
)
from gryvia.client.link import Link
from gryvia.client.pods import Pod, check_rank, live_pods, state_of
from gryvia.client.remote import RemoteCommand
from gryvia.schema.copies import lasting_paths
from gryvia.schema.job import AIJob

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

T = TypeVar("T")

QUIET_SECONDS = 300
_KILLED, _NO_PROGRAM = 137, 127
_COMPLAINT_BYTES = 1000
_ASIDE = ".gryvia-cp-"

OnProgress = Callable[[int, int], None]
"""Is told the bytes that are done, and those that there are in all."""


@dataclass(frozen=True)
class Copied:
    path: str
    """Where the file or folder now is."""
    size: int
    """In bytes."""


class Transfer:
    """One copy. It uses the replica's pod while that runs, and otherwise a pod of its own."""

    def __init__(
        self, link: Link, job: AIJob, rank: int, container: str | None, on_progress: OnProgress
    ) -> None:
        check_rank(job, rank, container)
        self._link, self._job, self._rank, self._container = link, job, rank, container
        self._on_progress = on_progress
        self._done = self._total = 0
        self._aside = f"{_ASIDE}{secrets.token_hex(4)}"

    def download(self, source: str, destination: str) -> Copied:
        remote = remote_path(source)
        return self._through_a_pod(
            remote, lambda pod: self._download(pod, remote, _name_of(source), destination)
        )

    def upload(self, source: str, destination: str) -> Copied:
        local, remote = Path(source), remote_path(destination)
        if not (source and (local.is_file() or local.is_dir())):
            raise NotFoundError(f'there is no file or folder "{source}"')
        name, into = _name_of(source), destination.endswith("/")
        return self._through_a_pod(remote, lambda pod: self._upload(pod, local, name, remote, into))

    def _through_a_pod(self, path: PurePosixPath, copy: Callable[[Pod], T]) -> T:
        link, job = self._link, self._job
        volumes = lasting_paths(job)
        lasts = any(path.is_relative_to(volume) for volume in volumes)
        live = live_pods(link.api, job, self._container)
        try:
            if pod := next((pod for pod in live if pod.rank == self._rank), None):
                try:
                    return copy(pod)
                except (UnavailableError, ExecError) as error:  # the job may just have ended
                    if not lasts:
                        raise
                    link.notify(f"{str(error).rstrip('.')}. Starting again on the job's volume.")
            elif not lasts:
                left = f"only its volumes are left: {', '.join(volumes)}"
                raise ConflictError(
                    f"replica {self._rank} of {job.name} is not running, and"
                    f" {left if volumes else 'it has no volume, which spec.storage would give it'}."
                    f" {state_of(job)}"
                )
            with copy_pod(link, job) as pod:
                return copy(pod)
        except OSError as error:
            about = f"{error.filename}: " if error.filename else ""
            raise TransferError(f"the copy failed: {about}{error.strerror or error}") from error

    def _measure(self, pod: Pod, remote: PurePosixPath) -> bytes:
        """Begins the count, and says whether that is a `file` or a `folder`."""
        with self._script(pod, transfer_scripts.MEASURE, remote) as script:
            lines = io.BufferedReader(script)
            kind = lines.readline(100).strip()
            self._begin(sum(int(line) for line in lines if line.strip().isdigit()))
        if kind not in (b"file", b"folder"):
            raise NotFoundError(f"{self._job.name} has no file or folder {remote}")
        return kind

    def _download(self, pod: Pod, remote: PurePosixPath, name: str, destination: str) -> Copied:
        kind = self._measure(pod, remote)
        given = Path(destination).resolve()
        place = given / name if given.is_dir() or destination.endswith("/") else given
        # Inside a folder that exists, which may be a file system of its own.
        near = place if place.is_dir() and not place.is_symlink() else place.parent
        near.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_ASIDE, dir=near) as aside:
            (new := Path(aside, archives.ITEM)).mkdir()
            with self._script(pod, transfer_scripts.PACK, remote) as script:
                archives.unpack(script, new, self._advance, self._link.notify)
            if kind == b"file" and not _is_file(new := new / remote.name):
                raise TransferError(f"the pod sent something other than the file {remote}")
            archives.settle(new, place)
        return self._end(str(place))

    def _upload(
        self, pod: Pod, local: Path, name: str, remote: PurePosixPath, into: bool
    ) -> Copied:
        with self._script(pod, transfer_scripts.IS_FOLDER, remote) as script:
            place = remote / name if script.read(1) or into else remote
        self._begin(archives.size_of(local))
        with self._script(pod, transfer_scripts.UNPACK, place, self._aside) as script:
            archives.pack(local, script, self._advance, self._link.notify)
        return self._end(str(place))

    @contextmanager
    def _script(self, pod: Pod, text: str, *arguments: object) -> Iterator["_Script"]:
        argv = ["sh", "-c", text, "sh", *map(str, arguments)]
        with RemoteCommand(self._link, pod, argv, quiet_seconds=QUIET_SECONDS) as command:
            script = _Script(command)
            try:
                yield script
            except BaseException:
                if script.has_written:  # it removes what it has put aside, if it is given the time
                    script.abandon()
                raise
            script.finish()

    def _begin(self, total: int) -> None:
        self._done, self._total = 0, total
        self._advance(0)

    def _advance(self, size: int) -> None:
        self._done += size
        self._on_progress(self._done, max(self._total, self._done))

    def _end(self, path: str) -> Copied:
        self._on_progress(self._done, self._done)
        return Copied(path, self._done)


class _Script(io.RawIOBase):
    """A command's input and output as a file. Its failure is raised in place of the file's end."""

    def __init__(self, command: RemoteCommand) -> None:
        self.has_written = False
        self._command = command
        self._unread = memoryview(b"")
        self._complaint = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._unread = self._unread or memoryview(self._next())
        room = memoryview(buffer)
        size = min(len(room), len(self._unread))
        room[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def write(self, data: "ReadableBuffer") -> int:
        self.has_written = True
        if not self._command.write(whole := bytes(data)):
            self.finish()
            raise TransferError("the pod stopped reading before the end of the copy")
        return len(whole)

    def finish(self) -> None:
        self._command.close_input()
        while self._next():
            pass

    def abandon(self) -> None:
        self._command.quiet_seconds = 5
        with suppress(GryviaError):
            self.finish()

    def _next(self) -> bytes:
        for stream, data in self._command:
            if stream == "stdout":
                return data
            self._complaint = (self._complaint + data)[:_COMPLAINT_BYTES]
        code, said = self._command.exit_code, self._complaint.decode(errors="replace").strip()
        if code == _KILLED:
            raise UnavailableError("the container ended during the copy")
        if code == _NO_PROGRAM:
            raise TransferError(f"a copy needs sh and tar in the job's image: {said}")
        if code:
            raise TransferError(f"the copy failed in the pod: {said or f'exit code {code}'}")
        return b""


def remote_path(text: str) -> PurePosixPath:
    path = PurePosixPath(text)
    if not path.is_absolute() or ".." in path.parts or "\0" in text:
        raise InvalidError(f'"{text}" must be an absolute path without "..", such as /data/out')
    return path


def _name_of(source: str) -> str:
    """As for `cp -r`, `folder/.` has none, and stands for what the folder holds."""
    name = source.rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") else name


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
