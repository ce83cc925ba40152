"""Reads the job files that a command line names."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import click

from gryvia.cli.options import chosen
from gryvia.cli.terminal import Exit, Failure, notice, plain, tell
from gryvia.client import Client, GryviaError, Submission
from gryvia.formats import MAX_FILE_BYTES, JobFile, JobFileError, Problem, documents
from gryvia.formats.documents import Document
from gryvia.formats.jobs import Edit, read_documents, with_a_job
from gryvia.formats.text import file_bytes
from gryvia.formats.workdir import WorkdirError, pack
from gryvia.schema import kinds, workdir
from gryvia.schema.submission import SOURCE_ANNOTATION
from gryvia.schema.words import count
from gryvia.wording.words import demand

STDIN = "<stdin>"
SUFFIXES = (".yaml", ".yml", ".json")
MOST_PROBLEMS_SHOWN = 100


@dataclass
class Reading(JobFile):
    summaries: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return f"found {count(len(self.problems), 'problem')}"

    def report(self) -> None:
        for each in self.notices:
            notice(each)
        for problem in self.problems[:MOST_PROBLEMS_SHOWN]:
            tell(plain(problem))

    def accepted(self, otherwise: str) -> list[Submission]:
        """Report, and end the command if there was a problem."""
        self.report()
        if self.problems:
            raise Failure(f"{self.verdict}; {otherwise}.", Exit.USAGE)
        return self.submissions

    def add(self, file: str, read: Callable[[], JobFile]) -> None:
        """Take in what `read` gives, or its problems."""
        try:
            found = read()
        except JobFileError as error:
            self.problems += error.problems
            return
        self.submissions += found.submissions
        self.notices += found.notices
        self.others += found.others
        for job in found.jobs:
            name = job.name or f"{job.metadata.generate_name}*"
            kind = job.metadata.annotations.get(SOURCE_ANNOTATION, job.spec.type)
            self.summaries.append(f"{file}: {name} is valid ({kind}, {demand(job)}).")

    def take_template(self, document: Document) -> bool:
        if document.value["kind"] != kinds.TEMPLATE.name:
            return False
        from gryvia.formats.parameters.templates import read_template

        template = read_template(document)
        what = f"{kinds.TEMPLATE.name}, {count(len(template.spec.parameters), 'parameter')}"
        self.summaries.append(f"{document.file}: {template.name} is valid ({what}).")
        return True


def read(
    paths: Sequence[str],
    edit: Edit = lambda job: [job],
    *,
    ask_nodes: bool = True,
    templates: bool = False,
) -> Reading:
    """Files, folders of files, and `-` for standard input. `templates` has those checked too."""
    if not paths:
        raise click.UsageError("Name a file, or - for standard input.")
    reading, types = Reading(), cache(offered_types) if ask_nodes else lambda: None
    take = reading.take_template if templates else lambda _: False

    def read_one(path: str, *, alone: bool) -> None:
        def jobs() -> JobFile:
            before = len(reading.summaries)
            found = read_documents(parse(path), chosen("namespace"), types, edit, take)
            needs_a_job = alone and len(reading.summaries) == before
            return with_a_job(found, shown(path)) if needs_a_job else found

        reading.add(shown(path), jobs)

    for path in dict.fromkeys(paths):
        if path == "-" or not Path(path).is_dir():
            read_one(path, alone=True)
            continue
        before = len(reading.summaries), len(reading.problems)
        for file in _files_in(Path(path), reading):
            read_one(file, alone=False)
        if before == (len(reading.summaries), len(reading.problems)):
            message = f"there is no job in this folder's {', '.join(SUFFIXES)} files"
            reading.problems.append(Problem(path, None, "", message))
    return reading


def with_workdir(submissions: list[Submission], folder: str | None) -> list[Submission]:
    if folder is None:
        return submissions
    if any(each.job.spec.mounts(workdir.PATH) for each in submissions):
        raise click.UsageError(
            f"--workdir goes to {workdir.PATH}; mount the job's volume elsewhere."
        )
    try:
        archive = pack(folder)
    except WorkdirError as error:
        raise Failure(f"--workdir: {error}. Nothing was submitted.", Exit.USAGE) from None
    for message in (*archive.left_out, f"travels with the job: {archive}"):
        notice(f"--workdir: {message}")
    if any(each.job.spec.working_dir not in (None, workdir.PATH) for each in submissions):
        notice(f"the folder is at {workdir.PATH}, but the job starts in its spec.workingDir.")
    return [archive.added_to(each) for each in submissions]


def shown(path: str) -> str:
    return STDIN if path == "-" else path


def parse(path: str) -> list[Document]:
    if path != "-":
        return documents.parse(file_bytes(path), path)
    if sys.stdin is None:
        raise JobFileError.at(STDIN, None, "standard input is closed")
    if sys.stdin.isatty():
        notice("reading the job from the terminal; end it with Ctrl-D.")
    return documents.parse(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), STDIN)


def offered_types() -> set[str] | None:
    try:
        with Client(context=chosen("context")) as client:
            return client.gpu_types()
    except GryviaError:
        return None


def _files_in(folder: Path, reading: Reading) -> list[str]:
    """As kubectl takes a folder: by name, and without the folders in it."""
    files = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            message = "a folder in a folder is not read; name it too if it holds jobs"
            reading.notices.append(Problem(str(entry), None, "", message))
        elif entry.suffix.lower() in SUFFIXES:
            files.append(str(entry))
    return files
