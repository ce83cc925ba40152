"""Data as YAML for people to read: keys in their order, and text of several lines as a block."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(data: object, *, explicit_start: bool = False, width: int | None = None) -> str:
    return yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        explicit_start=explicit_start,
        width=width,
    )
