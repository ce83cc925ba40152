"""Takes from a manifest what Kubernetes would not count, or what belongs to an earlier life."""

from collections.abc import Mapping
from typing import Any

from gryvia.formats.checks import section
from gryvia.formats.documents import Document
from gryvia.formats.problems import FieldPath, JobFileError, Problem
from gryvia.schema import names
from gryvia.schema.kinds import Json

_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
    "managedFields",
)
_LEFT_BY_TOOLS = (names.SUBMIT_KEY_ANNOTATION, "kubectl.kubernetes.io/last-applied-configuration")
_UNREAD_ANNOTATIONS = ("gryvia.io/budget-alert",)
# Their keys are the user's own, so an empty value there is a slip and not an absent field.
_FREE_MAPS = (
    "labels",
    "annotations",
    "nodeSelector",
    "podAnnotations",
    "requests",
    "limits",
    "envs",
    "accelerators",
    "file_mounts",
)
_OFTEN_EMPTY = ("emptyDir", "creationTimestamp")


def clean(document: Document) -> list[Problem]:
    """Replace the document's value with a clean copy, and return the notices."""
    emptied: list[FieldPath] = []
    document.value = _without_nulls(document.value, (), emptied)
    if glued := [path for path in emptied if ":" in str(path[-1])]:
        # As in {gpus:8}. The value is not repeated, since it may be a secret.
        paths = ((*path[:-1], str(path[-1]).partition(":")[0]) for path in glued)
        raise JobFileError(document.problem(p, "put a space after the colon") for p in paths)
    notices = [
        document.problem(path, "has no value, so it counts as not given")
        for path in emptied
        if path[0] not in ("status", "metadata") and path[-1] not in _OFTEN_EMPTY
    ]
    return notices + _drop_history(document)


def _without_nulls(value: Any, path: FieldPath, emptied: list[FieldPath]) -> Any:
    """A copy in which fields without a value are absent, as Kubernetes takes them."""
    if isinstance(value, list | tuple):
        return [_without_nulls(item, (*path, index), emptied) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    if path and path[-1] in _FREE_MAPS:
        return dict(value)
    emptied += [(*path, key) for key, item in value.items() if item is None]
    given = {key: item for key, item in value.items() if item is not None}
    return {key: _without_nulls(item, (*path, key), emptied) for key, item in given.items()}


def _drop_history(document: Document) -> list[Problem]:
    """Remove what an exported job carries from its earlier life, and return the notices."""
    manifest: Json = document.value
    manifest.pop("status", None)
    metadata = section(manifest, "metadata")
    annotations = section(metadata, "annotations")
    notices = _drop_ties(document, metadata) if metadata.get("uid") else []
    for key in _SET_BY_SERVER:
        metadata.pop(key, None)
    for key in _LEFT_BY_TOOLS:
        annotations.pop(key, None)
    if metadata.get("namespace") == "":
        del metadata["namespace"]

    told = {
        key: "nothing reads this annotation" for key in _UNREAD_ANNOTATIONS if key in annotations
    }
    if annotations.pop(names.CANCEL_ANNOTATION, None) is not None:
        told[names.CANCEL_ANNOTATION] = "left out, because it would cancel the new job at once"
    place = ("metadata", "annotations")
    return notices + [document.problem((*place, key), text) for key, text in told.items()]


def _drop_ties(document: Document, metadata: Json) -> list[Problem]:
    """Those that controllers gave the stored object. They would delete the new job, or hold it."""
    metadata.pop("finalizers", None)
    if not metadata.pop("ownerReferences", None):
        return []
    message = "left out, because the new job would be deleted with the exported one's owner"
    return [document.problem(("metadata", "ownerReferences"), message)]
