"""Shrinks the models that a service keeps by the thousand. Copy one before changing it."""

from datetime import datetime
from functools import lru_cache
from typing import TypeVar
from weakref import WeakValueDictionary

from gryvia.schema.base import Record
from gryvia.schema.pod_sets import Demand
from gryvia.schema.summary import JobSummary

R = TypeVar("R", bound=Record)
_PLAIN = frozenset({int, float, bool, dict, datetime})  # quicker than asking pydantic
_demands: WeakValueDictionary[tuple[str, int | None], Demand] = WeakValueDictionary()


def compact(record: R) -> R:
    """Each model holds the set of the fields that it was given, which is larger than their values.

    Models that were given the same fields can have one set between them, and likewise one text.
    """
    given = record.model_fields_set
    if given is (shared := _one_set(frozenset(given))):
        return record
    object.__setattr__(record, "__pydantic_fields_set__", shared)
    values = record.__dict__
    for name, value in values.items():
        if type(value) is str:
            values[name] = _one_text(value)
        elif value and type(value) not in _PLAIN:
            for item in value if type(value) is list else [value]:
                if isinstance(item, Record):
                    compact(item)
    return record


def compact_summary(job: JobSummary) -> JobSummary:
    """Many jobs make the same demand. They share one, and whatever has been derived from it."""
    demand = job.demand
    job.demand = _demands.setdefault((demand.shape, demand.time_limit_seconds), demand)
    return compact(job)


@lru_cache(maxsize=1024)
def _one_set(names: frozenset[str]) -> set[str]:
    return set(names)


@lru_cache(maxsize=4096)
def _one_text(text: str) -> str:
    return text
