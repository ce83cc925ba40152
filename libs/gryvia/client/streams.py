"""Copies whose near end is a stream, such as a browser's request. Nothing is put on a disk here."""

import io
import tarfile
import time
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import PurePosixPath

from gryvia.client import archives, transfer_scripts
from gryvia.client.archives import Entry, Sink, Source
from gryvia.client.errors import InvalidError, TransferError
from gryvia.client.pods import Pod
from gryvia.client.transfers import Copied, Transfer, remote_path

LEFT_OUT = "LEFT-OUT-BY-GRYVIA.txt"
_CHUNK = 2**17
_MOST_LISTED = 1000

Open = Callable[[str, int | None], Sink]
"""Is given a name for what is coming, and its size if that is known."""


class StreamTransfer(Transfer):
    """`on_progress` can end a copy by raising. It is first called before anything has moved."""

    _has_begun = False

    def upload_stream(self, content: Source, size: int, folder: str, name: str) -> Copied:
        if name in ("", ".", "..") or "/" in name:
            raise InvalidError(f'"{name}" is not the name of a file')
        remote_path(folder)
        place = remote_path(f"{folder.rstrip('/')}/{name}")

        def copy(pod: Pod) -> Copied:
            self._refuse_repeat()
            self._begin(size)
            with self._script(pod, transfer_scripts.UNPACK, place, self._aside) as script:
                self._has_begun = True
                archives.pack_stream(content, size, script, self._advance)
            return self._end(str(place))

        return self._through_a_pod(place, copy)

    def download_stream(self, source: str, open_sink: Open) -> Copied:
        """A file as it is, or a folder as a tar archive. One that fails is never whole."""
        remote = remote_path(source)
        name = remote.name or "root"

        def copy(pod: Pod) -> Copied:
            self._refuse_repeat()
            is_file = self._measure(pod, remote) == b"file"
            with (
                self._script(pod, transfer_scripts.PACK, remote) as script,
                archives.reading(script, self._advance) as entries,
            ):
                first = next(entries, None)
                if not first or first.header.isfile() != is_file:
                    raise TransferError(f"the pod sent something other than {remote}")
                self._has_begun = True
                if is_file:
                    sink = _Lagging(open_sink(name, first.header.size))
                    while piece := first.content.read(_CHUNK):
                        sink.write(piece)
                else:
                    sink = _Lagging(open_sink(f"{name}.tar", None))
                    repack(chain([first], entries), name, sink)
            sink.flush()
            return self._end(str(remote))

        return self._through_a_pod(remote, copy)

    def _refuse_repeat(self) -> None:
        """A copy from a disk starts again on the job's volume. A stream cannot be wound back."""
        if self._has_begun:
            raise TransferError("the pod went away during the copy; try again")


def repack(entries: Iterable[Entry], folder: str, sink: Sink) -> None:
    """An archive that any tar can unpack safely: all in one folder, and without symbolic links.

    Through a link, a later entry could be written anywhere. What is left out is listed in a file.
    """
    folder = folder.replace("\\", "_")
    left_out: list[str] = []
    with archives.writing(sink) as tar:
        for given, parts, content in entries:
            entry = tarfile.TarInfo(str(PurePosixPath(folder, *parts)))
            entry.mode, entry.mtime = given.mode & 0o755 | 0o600, given.mtime
            is_plain = given.isfile() or given.isdir() or given.islnk()
            # On Windows, a backslash would divide a name.
            if not is_plain or "\\" in given.name + given.linkname:
                left_out += [given.name] if len(left_out) < _MOST_LISTED else []
                continue
            if given.isdir():
                entry.type, entry.mode = tarfile.DIRTYPE, entry.mode | 0o700
            elif given.islnk():
                entry.type = tarfile.LNKTYPE
                entry.linkname = str(PurePosixPath(folder, *archives.inside(given.linkname)))
            else:
                entry.size = given.size
            tar.addfile(entry, content)
            archives.forget(tar)
        if left_out:
            lines = ["Links and special files are left out. `gryvia cp` keeps links.", *left_out]
            note = "\n".join([*lines, ""]).encode(errors="backslashreplace")
            entry = tarfile.TarInfo(f"{folder}/{LEFT_OUT}")
            entry.size, entry.mtime = len(note), int(time.time())
            tar.addfile(entry, io.BytesIO(note))


class _Lagging:
    """Holds the last piece back until the pod has said that all went well."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._held = sink, b""

    def write(self, data: bytes, /) -> None:
        self.flush()
        self._held = data

    def flush(self) -> None:
        held, self._held = self._held, b""
        if held:
            self._sink.write(held)
