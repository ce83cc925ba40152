"""Files to and from a tar stream. A stream that is read comes from a pod, and is not trusted.

It is unpacked into an empty folder, with its links last, so no path can lead through a link. Only a
whole archive is then moved to where it belongs.
"""

import io
import os
import shutil
import stat
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Protocol, Self, cast

from gryvia.client.errors import Notify, TransferError

ITEM, SEAL = "item", "whole"
"""In an archive that is written: what is copied, and the last entry, which vouches for it."""
_CHUNK = 2**17
_MOST_HEADER_BYTES = 2**20

Advance = Callable[[int], None]
"""Is told of each further piece of the files' content, in bytes."""


class Source(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Entry(NamedTuple):
    header: tarfile.TarInfo
    parts: tuple[str, ...]
    """Of its path, which stays inside the archive."""
    content: "_Counted"


def size_of(path: Path) -> int:
    return sum(status.st_size for _, _, status in _walk(path) if stat.S_ISREG(status.st_mode))


def pack(path: Path, sink: Sink, advance: Advance, notify: Notify) -> None:
    """Links within a folder stay links. Owners are not kept."""
    with writing(sink) as tar:
        for name, file, status in _walk(path):
            entry = tarfile.TarInfo(name)
            entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
            if stat.S_ISREG(status.st_mode):
                entry.size = status.st_size
                with file.open("rb") as content:
                    try:
                        tar.addfile(entry, _Counted(content, advance))
                    finally:  # this also says better why tarfile found it too short
                        if os.fstat(content.fileno()).st_size != entry.size:
                            raise TransferError(f"{file} changed while it was read")
            elif stat.S_ISDIR(status.st_mode):
                entry.type, entry.mode = tarfile.DIRTYPE, entry.mode | 0o700
                tar.addfile(entry)
            elif stat.S_ISLNK(status.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(file.readlink())
                tar.addfile(entry)
            else:
                notify(f"{file} is left out: it is not a file, a folder or a link.")
            forget(tar)
        tar.addfile(tarfile.TarInfo(SEAL))


def pack_stream(content: Source, size: int, sink: Sink, advance: Advance) -> None:
    """One file, which is on no disk here."""
    with writing(sink) as tar:
        entry = tarfile.TarInfo(ITEM)
        entry.size, entry.mtime = size, int(time.time())
        tar.addfile(entry, _Counted(content, advance))
        tar.addfile(tarfile.TarInfo(SEAL))


def writing(sink: Sink) -> tarfile.TarFile:
    return tarfile.open(  # type: ignore[call-overload,no-any-return]
        fileobj=sink, mode="w|", bufsize=_CHUNK, copybufsize=_CHUNK, format=tarfile.GNU_FORMAT
    )


@contextmanager
def reading(source: Source, advance: Advance) -> Iterator[Iterator[Entry]]:
    """The entries up to the archive's end mark. It fails if there is none."""
    stream = _Rationed(source)

    def entries(tar: tarfile.TarFile) -> Iterator[Entry]:
        while header := tar.next():
            content = tar.extractfile(header) if header.isfile() else io.BytesIO()
            stream.ration += header.size if header.isfile() else 0
            yield Entry(header, inside(header.name), _Counted(cast(Source, content), advance))
            stream.ration = _MOST_HEADER_BYTES
            forget(tar)

    try:
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|", tarinfo=_Header) as tar:
            yield entries(tar)
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise TransferError(f"the archive is cut short or damaged ({error})") from error


def unpack(source: Source, folder: Path, advance: Advance, notify: Notify) -> None:
    """Into an empty folder."""
    links: dict[Path, str] = {}
    with reading(source, advance) as entries:
        for entry, parts, content in entries:
            path = folder.joinpath(*parts)
            (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.isfile():
                _write(path, entry, content)
            elif entry.islnk():
                _duplicate(folder.joinpath(*inside(entry.linkname)), path)
            elif entry.issym() and _stays_inside(entry.linkname, depth=len(parts) - 1):
                links[path] = entry.linkname
            elif entry.issym():
                where = f"a link to {entry.linkname}, which may lead outside the copy"
                notify(f"{'/'.join(parts)} is left out: it is {where}.")
            elif not entry.isdir():
                notify(f"{'/'.join(parts)} is left out: it is not a file, a folder or a link.")
    for path, target in links.items():
        path.symlink_to(target)


def settle(new: Path, place: Path) -> None:
    """Move a file or folder into place. Folders are merged, and a link there is never followed."""
    for _ in _moves(new, place):  # a conflict is found before anything has moved
        pass
    for source, target in _moves(new, place):
        source.replace(target)


def _moves(new: Path, place: Path) -> Iterator[tuple[Path, Path]]:
    if not os.path.lexists(place) or not (_is_folder(new) or _is_folder(place)):
        yield new, place
    elif _is_folder(new) and _is_folder(place):
        if not os.access(place, os.W_OK | os.X_OK):
            raise TransferError(f"the folder {place} may not be written to")
        for child in sorted(new.iterdir()):
            yield from _moves(child, place / child.name)
    else:
        there = "a link" if place.is_symlink() else "a folder" if place.is_dir() else "a file"
        ours = "a folder" if _is_folder(new) else "a file"
        raise TransferError(f"{place} is {there}, and the copy has {ours} there; move it away")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _walk(path: Path, name: str = ITEM) -> Iterator[tuple[str, Path, os.stat_result]]:
    status = path.stat(follow_symlinks=name == ITEM)
    yield name, path, status
    if stat.S_ISDIR(status.st_mode):
        for child in sorted(path.iterdir()):
            yield from _walk(child, f"{name}/{child.name}")


def inside(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise TransferError(f"the archive names {name}, which is outside the copy")
    return path.parts


def _stays_inside(target: str, depth: int) -> bool:
    """A `..` after a name is refused, because that name could be another link."""
    path = PurePosixPath(target)
    down = list(dropwhile("..".__eq__, path.parts))
    climbs = len(path.parts) - len(down)
    return bool(target) and not path.is_absolute() and ".." not in down and climbs <= depth


def _write(path: Path, entry: tarfile.TarInfo, content: "_Counted") -> None:
    mode = entry.mode & 0o777 | 0o600
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(content, file, _CHUNK)
    with suppress(OverflowError):
        os.utime(path, (entry.mtime, entry.mtime))


def _duplicate(original: Path, path: Path) -> None:
    try:
        path.hardlink_to(original)
    except PermissionError:  # a file system without hard links
        shutil.copy2(original, path)


def forget(tar: tarfile.TarFile) -> None:
    """tarfile keeps every header that has passed."""
    vars(tar)["members"].clear()


class _Header(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from error


class _Counted:
    def __init__(self, source: Source, advance: Advance) -> None:
        self._source, self._advance = source, advance

    def read(self, size: int = -1, /) -> bytes:
        data = self._source.read(size)
        self._advance(len(data))
        return data


class _Rationed:
    """tarfile reads a header into memory, however long it claims to be."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.ration = _MOST_HEADER_BYTES

    def read(self, size: int, /) -> bytes:
        if self.ration < 0:
            raise tarfile.ReadError("a header is too long")
        data = self._source.read(size)
        self.ration -= len(data)
        return data
