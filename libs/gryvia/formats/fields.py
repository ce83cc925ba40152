"""What to say about a field that a job does not have."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args, get_origin

from gryvia.formats.problems import FieldPath, dotted, quoted
from gryvia.schema.base import Input
from gryvia.schema.job import AIJob

_RETRIES = "use spec.retryLimit, the number of failures that are retried"
_PER_POD = "CPU and memory are given per pod, in spec.resources.requests"
_ONE_CONTAINER = "put the image, command and env directly under spec, or use spec.roles"
_NODES = "set spec.distributed.enabled and spec.distributed.nodes"

# Fields that people bring from older guides and other systems, by name in lower case.
_INSTEAD = {
    "checkpointing": "write checkpoints to a volume, such as spec.storage;"
    " a GryviaCheckpointGuard sets their directory and interval",
    "restartpolicy": _RETRIES,
    "backofflimit": _RETRIES,
    "retries": _RETRIES,
    "maxretries": _RETRIES,
    "activedeadlineseconds": "use spec.timeout, such as 90m",
    "preemptible": "use spec.priority; any job yields to a teammate's of higher priority",
    "spot": "to run on spot nodes, use spec.nodeSelector and spec.tolerations",
    "strategy": "your command line chooses DDP, FSDP or DeepSpeed;"
    " spec.distributed.framework chooses the launcher's variables",
    "gpuselector": "use spec.gpuType, or spec.nodeSelector with your own node labels",
    "envfrom": "list each variable in spec.env with valueFrom.secretKeyRef, or mount the Secret",
    "cpupergpu": _PER_POD,
    "cpuspergpu": _PER_POD,
    "memorypergpu": _PER_POD,
    "mempergpu": _PER_POD,
    "pergpu": _PER_POD,
    "cpu": _PER_POD,
    "cpus": _PER_POD,
    "memory": _PER_POD,
    "gpucount": "use spec.gpus",
    "replicas": _NODES,
    "numnodes": _NODES,
    "containers": _ONE_CONTAINER,
    "template": _ONE_CONTAINER,
}


def explain_unknown(path: FieldPath, root: type[Input]) -> str:
    name = str(path[-1])
    if name != name.strip() or not name.isprintable():
        return f"{quoted(name)} holds a character that only looks like a space; type it again"
    if root is AIJob and (advice := _INSTEAD.get(_folded(name))):
        return f"no such field; {advice}"
    if (close := likely_field(path, root)) and _folded(close) == _folded(name):
        return f'no such field. Did you mean "{close}"?'
    if home := _home_of(path, root):
        return f"this field belongs {home}; move it there, or check its indentation"
    if close:
        return f'no such field. Did you mean "{close}"?'
    known = _layout(root).get(_shape(path[:-1]), [])
    return (
        f"no such field; there are {', '.join(known)}" if 0 < len(known) <= 8 else "no such field"
    )


def likely_field(path: FieldPath, root: type[Input] = AIJob) -> str | None:
    """The field beside it that this one looks like a misspelling of."""
    known = {_folded(name): name for name in _layout(root).get(_shape(path[:-1]), [])}
    close = get_close_matches(_folded(str(path[-1]))[:64], known, n=1, cutoff=0.7)
    return known[close[0]] if close else None


def _home_of(path: FieldPath, root: type[Input]) -> str | None:
    """The nearest place that has a field of this name."""
    here = _shape(path[:-1])

    def distance(place: FieldPath) -> tuple[int, int]:
        shared = next((i for i in range(len(place), 0, -1) if place[:i] == here[:i]), 0)
        return len(here) + len(place) - 2 * shared, len(place)

    homes = [place for place, names in _layout(root).items() if path[-1] in names]
    if not homes or distance(home := min(homes, key=distance))[0] > 3:
        return None
    return f"under {dotted(home).replace('[0]', '[]')}" if home else "at the top level"


def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _shape(path: FieldPath) -> FieldPath:
    return tuple(0 if isinstance(part, int) else part for part in path)


@cache
def _layout(root: type[Input]) -> dict[FieldPath, list[str]]:
    """The fields that each place in a job has. Index 0 stands for any item of a list."""
    return dict(_walk(root, ()))


def _walk(annotation: Any, path: FieldPath) -> Iterator[tuple[FieldPath, list[str]]]:
    if isinstance(annotation, type) and issubclass(annotation, Input):
        fields = {info.alias or name: info for name, info in annotation.model_fields.items()}
        yield path, list(fields)
        for name, info in fields.items():
            yield from _walk(info.annotation, (*path, name))
    else:
        for inner in get_args(annotation):
            yield from _walk(inner, (*path, 0) if get_origin(annotation) is list else path)
