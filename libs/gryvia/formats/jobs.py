"""Reads the jobs of a file, whichever format they are in."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gryvia.formats import documents, exports, known, kueue
from gryvia.formats.checks import section, validated
from gryvia.formats.conversion import Converted, Format
from gryvia.formats.documents import Document
from gryvia.formats.problems import MAX_PROBLEMS, FieldPath, JobFileError, Problem, quoted
from gryvia.formats.slips import slips
from gryvia.formats.text import file_bytes
from gryvia.schema import gpu_types
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import AI_JOB, API_VERSION, Json
from gryvia.schema.submission import SOURCE_ANNOTATION, Submission

OfferedTypes = Callable[[], Collection[str] | None]
"""Gives the GPU types that nodes have, or None if unknown. Asked only if a job names a type."""
Edit = Callable[[Document], Iterable[Document]]
"""Makes any number of jobs of one, after it is converted and before it is checked."""
Take = Callable[[Document], bool]
"""Is offered each object that is no job, and says whether it has dealt with it."""


@dataclass
class JobFile:
    submissions: list[Submission] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)
    """What does not stop the jobs from being submitted, but may not be what was meant."""
    others: list[Json] = field(default_factory=list, repr=False)
    """The objects that are no jobs, as they were written. Each has a notice."""

    @property
    def jobs(self) -> list[AIJob]:
        return [submission.job for submission in self.submissions]


def load_jobs(path: str | os.PathLike[str]) -> JobFile:
    """Read a file from disk, as `read_jobs` does."""
    file = os.fspath(path)
    return read_jobs(file_bytes(file), file)


def read_jobs(
    data: bytes,
    file: str,
    *,
    namespace: str | None = None,
    offered_types: OfferedTypes = lambda: None,
    is_pasted: bool = False,
) -> JobFile:
    """Every job in YAML or JSON, or a JobFileError with every problem.

    With `namespace`, a job that names another one is a problem. Text that `is_pasted` comes from
    someone on another machine, and cannot make this one's files part of a job.
    """
    parsed = documents.parse(data, file)
    return with_a_job(read_documents(parsed, namespace, offered_types, is_pasted=is_pasted), file)


def read_mapping(manifest: Mapping[str, Any], edit: Edit = lambda job: [job]) -> JobFile:
    """Python values, read as a file is. A GryviaAIJob may leave out `apiVersion` and `kind`."""
    is_bare = "spec" in manifest and manifest.get("kind", AI_JOB.name) == AI_JOB.name
    implied = {"apiVersion": API_VERSION, "kind": AI_JOB.name} if is_bare else {}
    return with_a_job(read_documents([Document("", {**implied, **manifest})], edit=edit), "")


def job_from_mapping(manifest: Mapping[str, Any]) -> AIJob:
    """The job alone, for a format that has no companions."""
    return read_mapping(manifest).jobs[0]


def read_documents(
    parsed: Iterable[Document],
    namespace: str | None = None,
    offered_types: OfferedTypes = lambda: None,
    edit: Edit = lambda document: [document],
    take: Take = lambda document: False,
    *,
    is_pasted: bool = False,
) -> JobFile:
    """There may be no job among them."""
    reader = _Reader(namespace, cache(offered_types), edit, take, is_pasted)
    for document in parsed:
        reader.problems += document.problems
        for manifest in _manifests(document):
            if len(reader.problems) >= MAX_PROBLEMS:
                stop = manifest.problem((), "not checked from here on; mend the problems above")
                raise JobFileError([*reader.problems, stop])
            reader.read(manifest)
    if reader.problems:
        raise JobFileError(reader.problems)
    reader.result.notices = list(dict.fromkeys(reader.result.notices))
    return reader.result


def with_a_job(result: JobFile, file: str) -> JobFile:
    if result.submissions:
        return result
    kinds = ", ".join(dict.fromkeys(quoted(other["kind"]) for other in result.others))
    fix = f", only {kinds}. Use kubectl apply for those." if kinds else "."
    raise JobFileError.at(file, None, f"there is no job in it{fix} Gryvia runs {known.any_job()}.")


def _manifests(document: Document) -> list[Document]:
    match document.value:
        case {"kind": str(kind), "items": list()} if kind.endswith("List"):
            return [each for item in document.items() for each in _manifests(item)]
        case _:
            return [document]


class _Reader:
    def __init__(
        self,
        namespace: str | None,
        offered_types: OfferedTypes,
        edit: Edit,
        take: Take,
        is_pasted: bool,
    ) -> None:
        self._namespace = namespace
        self._offered_types = offered_types
        self._edit = edit
        self._take = take
        self._is_pasted = is_pasted
        self._lines_by_name: dict[tuple[str, str], int | None] = {}
        self.result = JobFile()
        self.problems: list[Problem] = []

    def read(self, document: Document) -> None:
        try:
            if found := known.format_of(document):
                self._read_job(document, found)
            elif not self._take(document):
                self._set_aside(document)
        except JobFileError as error:
            self.problems += error.problems

    def _read_job(self, source: Document, found: Format) -> None:
        notices = exports.clean(source)
        convert = (self._is_pasted and found.convert_pasted) or found.convert
        conversion = convert(source)
        manifest = {"apiVersion": API_VERSION, "kind": AI_JOB.name} | conversion.manifest
        notices += conversion.notices
        converted = Converted.of(source, manifest, conversion)
        if found is not known.NATIVE:
            notices += kueue.notices(converted)
        for document in self._edit(converted):
            self._check_place(document)
            self._check_gpu_types(document)
            job = validated(document)
            if found is not known.NATIVE:
                job.metadata.annotations |= {SOURCE_ANNOTATION: found.name}
            self.result.submissions.append(Submission(job).joined_by(conversion.companions))
            notices += slips(document, job.spec, is_verbatim=found.is_verbatim)
        self.result.notices += notices

    def _set_aside(self, document: Document) -> None:
        manifest = document.value
        name = section(manifest, "metadata").get("name", "")
        message = (
            f"the {quoted(manifest['kind'])[1:-1]} {quoted(name)} is no job, so Gryvia does not"
            " create it; use kubectl apply if the job needs it"
        )
        self.result.others.append(manifest)
        self.result.notices.append(document.problem(("kind",), message))

    def _check_place(self, document: Document) -> None:
        metadata = section(document.value, "metadata")
        name, namespace = metadata.get("name"), metadata.get("namespace")
        if namespace and self._namespace and namespace != self._namespace:
            chosen = "the chosen" if self._is_pasted else "-n"
            message = (
                f'{quoted(namespace)} differs from {chosen} "{self._namespace}"; drop one of them'
            )
            self.problems.append(document.problem(("metadata", "namespace"), message))
        if not name:
            return
        key, path = (str(namespace or self._namespace), str(name)), ("metadata", "name")
        if key in self._lines_by_name:
            message = f"the job on line {self._lines_by_name[key]} has this name too; rename one"
            self.problems.append(document.problem(path, message))
        self._lines_by_name.setdefault(key, document.problem(path, "").line)

    def _check_gpu_types(self, document: Document) -> None:
        """A typo is refused only if it leaves the job no type to run on."""
        wanted = _wanted_types(spec := section(document.value, "spec"))
        offered = self._offered_types() if wanted and not spec.get("colony") else None
        if offered is None:
            return
        lacking = {
            path: name
            for path, name in wanted.items()
            if not any(gpu_types.matches(name, each) for each in offered)
        }
        must_wait = len(lacking) == len(wanted)
        typos = [
            document.problem(path, f'no node has {quoted(name)}. Did you mean "{meant}"?')
            for path, name in lacking.items()
            if (meant := gpu_types.likely_meant(name, offered))
        ]
        (self.problems if must_wait else self.result.notices).extend(typos)
        if must_wait and not typos:
            names = " or ".join(map(quoted, lacking.values()))
            others = f" Nodes have {', '.join(sorted(offered))}." if offered else ""
            message = f"no node has {names}, so the job will wait for one.{others}"
            self.result.notices.append(document.problem(next(iter(lacking))[:2], message))


def _wanted_types(spec: Json) -> dict[FieldPath, str]:
    """Empty if any will do. The spec has not been checked yet."""
    several = spec["gpuTypes"] if isinstance(spec.get("gpuTypes"), list) else []
    given: dict[FieldPath, object] = {("spec", "gpuType"): spec.get("gpuType")}
    given |= {("spec", "gpuTypes", index): name for index, name in enumerate(several[:64])}
    wanted = {path: name for path, name in given.items() if isinstance(name, str)}
    return {} if any(map(gpu_types.is_any, wanted.values())) else wanted
