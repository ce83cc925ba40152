"""Ways to break a cluster for the length of a block."""

from contextlib import contextmanager

from tests.support.clusters import eventually


@contextmanager
def without(cluster, kind, name, namespace=None):
    stored = cluster.api.get(kind, name, namespace)
    cluster.api.delete(kind, name, namespace)
    eventually(lambda: not cluster.api.find(kind, name, namespace))
    try:
        yield
    finally:
        del stored["metadata"]["resourceVersion"]
        cluster.api.create(stored)


@contextmanager
def edited(cluster, kind, name, path, value=None, namespace=None):
    """With the field at a JSON pointer replaced, or else removed."""

    def patch(**operation):
        cluster.api.patch(kind, name, [{"path": path, **operation}], namespace, patch_type="json")

    old = cluster.api.get(kind, name, namespace)
    for step in path.split("/")[1:]:
        old = old[int(step) if step.isdigit() else step.replace("~1", "/")]
    patch(op="remove") if value is None else patch(op="replace", value=value)
    try:
        yield
    finally:
        patch(op="add", value=old)
