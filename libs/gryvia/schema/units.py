"""Kubernetes quantities such as `512Gi`, and durations such as `1d12h`."""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

QUANTITY_PATTERN = r"^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$"
DURATION_PATTERN = r"^([0-9]{1,7}(\.[0-9]+)?[dhms])+$"
LONGEST_DURATION_DAYS = 3650

_FACTORS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


@lru_cache(maxsize=1024)
def parse_quantity(quantity: str | int) -> Decimal:
    match = re.fullmatch(QUANTITY_PATTERN, str(quantity))
    if not match:
        raise ValueError(f'"{quantity}" is not a quantity; write it like 4, 500m, 512Mi or 100Gi')
    number, suffix = match.groups("")
    return Decimal(number) * _FACTORS[suffix] if suffix in _FACTORS else Decimal(number + suffix)


@lru_cache(maxsize=1024)
def seconds_in(duration: str) -> int:
    """Whole seconds, rounded up."""
    if not re.fullmatch(DURATION_PATTERN, duration):
        raise ValueError(f'"{duration}" is not a duration; write it like 45s, 90m, 24h or 1d12h')
    parts = re.findall(r"([0-9.]+)([dhms])", duration)
    return math.ceil(sum(Decimal(number) * _SECONDS[unit] for number, unit in parts))


def parse_duration(duration: str) -> int:
    seconds = seconds_in(duration)
    if not 0 < seconds <= LONGEST_DURATION_DAYS * _SECONDS["d"]:
        raise ValueError(f"a duration must be between 1s and {LONGEST_DURATION_DAYS}d")
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units, as in `1d12h` or `45s`."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, length in _SECONDS.items():
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def _as_quantity(value: object) -> str:
    parse_quantity(str(value))
    return str(value)


def _as_duration(value: str) -> str:
    parse_duration(value)
    return value


Quantity = Annotated[
    str,
    PlainValidator(_as_quantity),
    WithJsonSchema(
        {"x-kubernetes-int-or-string": True, "pattern": QUANTITY_PATTERN, "maxLength": 32}
    ),
]
Duration = Annotated[
    str,
    Field(max_length=32, json_schema_extra={"pattern": DURATION_PATTERN}),
    AfterValidator(_as_duration),
]
