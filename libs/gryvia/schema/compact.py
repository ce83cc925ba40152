"""Shrinks the models that a service keeps by the thousand. Copy one before changing it."""

from functools import lru_cache
from typing import TypeVar
from weakref import WeakValueDictionary

from gryvia.schema.base import Record
from gryvia.schema.pod_sets import Demand
from gryvia.schema.summary import JobSummary

R = TypeVar("R", bound=Record)
_PLAIN = frozenset({type(None), str, int, float, bool, dict})  # quicker than asking pydantic
_demands: WeakValueDictionary[tuple[str, int | None], Demand] = WeakValueDictionary()


def compact(record: R) -> R:
    """Each model holds the set of the fields that it was given, which is larger than their values.

    Models that were given the same fields can have one set between them.
    """
    given = _one_set(frozenset(record.model_fields_set))
    object.__setattr__(record, "__pydantic_fields_set__", given)
    for value in record.__dict__.values():
        if type(value) not in _PLAIN:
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
