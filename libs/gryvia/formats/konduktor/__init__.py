"""Konduktor's task files: a bash script on each node of a gang."""

from functools import partial

from gryvia.formats.conversion import Format
from gryvia.formats.konduktor.convert import convert
from gryvia.formats.konduktor.task import is_object, is_task

FORMAT = Format(
    "Konduktor task",
    None,
    convert,
    is_verbatim=True,
    convert_pasted=partial(convert, is_pasted=True),
)

__all__ = ["FORMAT", "is_object", "is_task"]
