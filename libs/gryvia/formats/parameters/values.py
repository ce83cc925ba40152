"""Gives a job its values: each key fills a placeholder or, if it has none, sets a field."""

import json
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from gryvia.formats.documents import Document
from gryvia.formats.fields import likely_field
from gryvia.formats.parameters.paths import PathError, is_field, set_field
from gryvia.formats.parameters.placeholders import Blanks, FillError
from gryvia.formats.problems import JobFileError, Problem, quoted

MAX_VALUE = 64 * 1024
Values = Mapping[str, str]


def parse_values(assignments: Iterable[str]) -> dict[str, str]:
    """As in `--set key=value`."""
    return {key: as_text(value) for key, value in pairs(assignments, "key=value")}


def pairs(assignments: Iterable[str], form: str, if_twice: str = "") -> Iterator[tuple[str, str]]:
    """Each key, and the text after its `=`. `form` and `if_twice` go into the complaints."""
    seen: set[str] = set()
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise ValueError(f"{quoted(assignment)} is not of the form {form}")
        if key in seen:
            raise ValueError(f"{quoted(key)} is given twice{if_twice}")
        seen.add(key)
        yield key, text


def as_text(value: object) -> str:
    """A Python value as it would be typed."""
    is_json = isinstance(value, bool | list | tuple | dict)
    text = "" if value is None else json.dumps(value) if is_json else str(value)
    if len(text) > MAX_VALUE:
        raise ValueError(f"a value has at most {MAX_VALUE // 1024} KiB")
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise ValueError(f"{quoted(text)} is not UTF-8 text without a NUL")
    return text


def is_path(key: str) -> bool:
    return "." in key or "[" in key or is_field(key)


def assigned(document: Document, values: Values, blanks: Blanks, *, fills: bool) -> Document:
    """A copy with the values in. With `fills`, every placeholder must have one."""
    manifest, names = deepcopy(document.value), blanks.names
    if not all(isinstance(manifest.get(part), dict) for part in ("metadata", "spec")):
        return document  # whose checks say so
    lacking = [name for name in names if name not in values and name not in blanks.earlier]
    if fills and lacking:
        raise JobFileError(
            document.problem(names[name], f"{{{{ .{name} }}}} has no value; add --set {name}=VALUE")
            for name in lacking
        )
    try:
        if fills and blanks.texts:
            blanks.fill(manifest, values)
    except FillError as error:
        raise JobFileError([document.problem(error.path, str(error))]) from None
    for key, text in values.items():
        if key not in names and is_path(key):
            try:
                set_field(manifest, key, text)
            except PathError as error:
                raise JobFileError([Problem(document.file, None, key, str(error))]) from None
    if "name" in manifest["metadata"] and "metadata.generateName" in values:
        del manifest["metadata"]["name"]
    return replace(document, value=manifest)


def stray(key: str, placeholders: Iterable[str]) -> str:
    """What to say of a key that has nowhere to go."""
    known = sorted(placeholders)
    close = next(iter(get_close_matches(key, known, n=1)), None) or likely_field(("spec", key))
    close = "metadata.name" if key == "name" else close
    others = f" It has {', '.join(known)}." if known else ""
    fix = f' Did you mean "{close}"?' if close else f"{others} For a variable, set env.{key}."
    return f"the job has no {{{{ .{key} }}}} and no such field.{fix}"


@dataclass
class Assignment:
    """Gives the same values to any number of jobs, as the reader's `edit`."""

    values: Values
    notices: list[Problem] = field(default_factory=list)
    _placeholders: set[str] | None = field(default=None, init=False)
    """Those of all jobs so far. None until there was one."""

    def __call__(self, document: Document) -> list[Document]:
        blanks = self._blanks_of(document)
        names = blanks.names
        # Other tools write {{ .name }} too, so a job that is given none of them is left as it is.
        fills = any(key in names or not is_path(key) for key in self.values)
        if not (fills or blanks.earlier):
            message = "{{{{ .{0} }}}} stays as it is written; to fill it, add --set {0}=VALUE"
            self.notices += [document.problem(at, message.format(it)) for it, at in names.items()]
        return [assigned(document, self.values, blanks, fills=fills) if self.values else document]

    def problems(self) -> list[Problem]:
        """Once all jobs have been read."""
        if (names := self._placeholders) is None:
            return []
        unused = (key for key in self.values if not (key in names or is_path(key)))
        return [Problem("--set", None, key, stray(key, names)) for key in unused]

    def _blanks_of(self, document: Document) -> Blanks:
        blanks = Blanks.of(document.value)
        self._placeholders = {*(self._placeholders or ()), *blanks.names}
        return blanks
