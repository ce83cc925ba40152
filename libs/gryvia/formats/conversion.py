"""What a job format gives the reader: how to recognise it, and how it becomes a GryviaAIJob."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gryvia.formats.documents import Document
from gryvia.formats.problems import FieldPath, Problem
from gryvia.schema.kinds import Json


@dataclass
class Conversion:
    manifest: Json
    """The job's `metadata` and `spec`. The reader checks them, as it does any GryviaAIJob."""
    origins: dict[FieldPath, FieldPath] = field(default_factory=dict)
    """Which field of the file each part of the job came from, so that a problem names that one.

    What lies below a part follows it. `metadata` comes from `metadata` unless this says otherwise.
    """
    companions: list[Json] = field(default_factory=list, repr=False)
    """From `schema.submission.companion`."""
    notices: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    name: str
    """Its kind, if it has one."""
    api_version: str | None
    convert: Callable[[Document], Conversion]
    """Raises a JobFileError with every problem.

    The document is a mapping, without status, the server's metadata or fields that are null.
    """
    is_verbatim: bool = False
    """Whether its commands and variables go through `verbatim`."""
    convert_pasted: Callable[[Document], Conversion] | None = None
    """Needed where `convert` can read this machine's files. It refuses what names one."""


@dataclass(kw_only=True)
class Converted(Document):
    """A converted job, whose problems are told in the terms of the file that it came from."""

    source: Document
    origins: dict[FieldPath, FieldPath]

    @classmethod
    def of(cls, source: Document, manifest: Json, conversion: Conversion) -> "Converted":
        origins: dict[FieldPath, FieldPath] = {("metadata",): ("metadata",), **conversion.origins}
        return cls(source.file, manifest, source=source, origins=origins)

    def problem(self, path: FieldPath, message: str) -> Problem:
        return self.source.problem(self._origin(path), message)

    def spelling(self, path: FieldPath) -> str | None:
        return self.source.spelling(self._origin(path))

    def _origin(self, path: FieldPath) -> FieldPath:
        for length in range(len(path), -1, -1):
            if (origin := self.origins.get(path[:length])) is not None:
                return origin + path[length:]
        return path
