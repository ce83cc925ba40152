"""Makes a sweep of a job: one job for each combination of values."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gryvia.formats.checks import section
from gryvia.formats.documents import Document
from gryvia.formats.parameters.paths import is_field
from gryvia.formats.parameters.values import Assignment, as_text, assigned, is_path, pairs
from gryvia.formats.problems import JobFileError, quoted
from gryvia.schema.flow import (
    MAX_SWEEP_JOBS,
    MAX_SWEPT,
    MAX_SWEPT_VALUE,
    PARAMETER_NAME,
    digest_of,
    variable_of,
)
from gryvia.schema.job import GENERATED_SUFFIX
from gryvia.schema.kinds import Json
from gryvia.schema.names import SWEEP_LABEL

_RANGE = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.([0-9]{1,18}))?")
_NEARLY_RANGE = re.compile(r"-?[0-9][-+0-9.e]*\.\.[-+0-9.e]*")
_TOO_MANY = f"a sweep has at most {MAX_SWEEP_JOBS} jobs"


def parse_axes(assignments: Iterable[str]) -> dict[str, list[str]]:
    """As in `--sweep lr=1e-4,3e-4` or `--sweep seed=1..100`. `\\,` is a comma in a value."""
    axes: dict[str, list[str]] = {}
    form, if_twice = "lr=0.1,0.2 or seed=1..10", "; list its values once, with commas"
    for key, listed in pairs(assignments, form, if_twice):
        items = (item.replace("\\,", ",") for item in re.split(r"(?<!\\),", listed))
        axes[key] = checked_axis(key, itertools.chain.from_iterable(map(_expanded, items)))
    return axes


def checked_axis(key: str, values: Iterable[object]) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{quoted(key)} needs a list of values")
    texts = [as_text(value) for value in itertools.islice(values, MAX_SWEEP_JOBS + 1)]
    if not (is_path(key) or re.fullmatch(PARAMETER_NAME, key)):
        raise ValueError(f"{quoted(key)} is no name of letters, digits, _ and -, and no path")
    if key.startswith(("metadata.name", "metadata.generateName")):
        raise ValueError(f"{key} cannot be swept: a sweep's jobs are numbered, in one namespace")
    if not texts or "" in texts:
        raise ValueError(f"{key} has an empty value")
    if len(texts) > MAX_SWEEP_JOBS:
        raise ValueError(f"{key} has too many values; {_TOO_MANY}")
    if max(map(len, texts)) > MAX_SWEPT_VALUE:
        raise ValueError(f"{key} has a value of more than {MAX_SWEPT_VALUE} characters")
    if twice := next((text for i, text in enumerate(texts) if text in texts[:i]), None):
        raise ValueError(f"{key} has {quoted(twice)} twice; to repeat a run, sweep a seed")
    return texts


def _expanded(item: str) -> Iterable[str]:
    if not (match := _RANGE.fullmatch(item)):
        if _NEARLY_RANGE.fullmatch(item):
            raise ValueError(f"{quoted(item)} is no range of whole numbers; list the values")
        return [item]
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if first > last or not step:
        raise ValueError(f"{quoted(item)} is empty; write FIRST..LAST or FIRST..LAST..STEP, upward")
    width = len(match[1]) if match[1].startswith("0") else 0
    return (f"{number:0{width}}" for number in range(first, last + 1, step))


@dataclass(kw_only=True)
class Sweeping(Assignment):
    """The reader's `edit` for a sweep. `values` are the same in all its jobs."""

    axes: Mapping[str, Sequence[str]]
    max_parallel: int | None = None
    _has_job: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not 0 < len(self.axes) <= MAX_SWEPT:
            raise ValueError(f"a sweep has 1 to {MAX_SWEPT} parameters")
        if self.size > MAX_SWEEP_JOBS:
            raise ValueError(f"these values make {self.size:,} jobs, and {_TOO_MANY}")
        if both := self.axes.keys() & self.values.keys():
            raise ValueError(f"{min(both)} is both swept and set; drop one of them")
        if len({variable_of(key) for key in self.axes}) < len(self.axes):
            raise ValueError("two parameters differ only in case or punctuation; rename one")
        if self.max_parallel is not None and self.max_parallel < 1:
            raise ValueError("at least one job must be able to run at a time")

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def __call__(self, document: Document) -> list[Document]:
        if self._has_job:
            message = "a sweep is made of one job, and this is a second; submit it by itself"
            raise JobFileError([document.problem((), message)])
        self._has_job = True
        blanks = self._blanks_of(document)
        names = blanks.names
        self.notices += [
            document.problem(
                (), f"the job has no {{{{ .{key} }}}}, so it gets {key} only as ${variable_of(key)}"
            )
            for key in self.axes
            if not (key in names or is_path(key) or variable_of(key) in str(document.value))
        ]
        jobs, sweeps = [], set()
        for index, combination in enumerate(itertools.product(*self.axes.values()), 1):
            point = dict(zip(self.axes, combination, strict=True))
            job = assigned(document, {**self.values, **point}, blanks, fills=True)
            if job is document:
                return [document]  # it is malformed, as its checks will say
            shown = {
                f"spec.{key}" if key not in names and is_field(key) else key: value
                for key, value in point.items()
            }
            sweeps.add(self._enrol(job.value, self._name(document, job), index, shown))
            jobs.append(job)
        if len(sweeps) > 1:
            message = "this names the sweep, whose jobs are numbered; take the swept value out"
            raise JobFileError([document.problem(("metadata", "name"), message)])
        return jobs

    def _name(self, source: Document, job: Document) -> str:
        metadata = job.value["metadata"]
        prefix = metadata.pop("generateName", None)
        if prefix and not metadata.get("name"):
            # Not random, so that a repeated submit finds its sweep again.
            content = [source.value, self.values, list(self.axes.items())]
            return f"{prefix}{digest_of(content)[:GENERATED_SUFFIX]}"
        return str(metadata.get("name", ""))

    def _enrol(self, manifest: Json, sweep: str, index: int, point: dict[str, str]) -> str:
        metadata, spec = manifest["metadata"], manifest["spec"]
        if not sweep:
            return sweep
        metadata["name"] = f"{sweep}-{index:0{len(str(self.size))}}"
        if isinstance(labels := metadata.setdefault("labels", {}), dict):
            labels[SWEEP_LABEL] = sweep
        spec["sweep"] = {"name": sweep, "index": index, "size": self.size, "parameters": point}
        if self.max_parallel:
            spec["sweep"]["maxParallel"] = min(self.max_parallel, MAX_SWEEP_JOBS)
        if not (section(spec, "distributed").get("enabled") or spec.get("roles")):
            spec.setdefault("headlessService", False)
        return sweep
