"""What the tests of sharing do again and again."""

from gryvia.schema import kinds
from tests.support.manifests import job
from tests.support.spaces import FOREVER, wait_of

A100 = {"gpuType": "A100-80G"}


def blocked(space, name, reason):
    return space.until(name, check=lambda status: wait_of(status) == reason)


def run(space, name, **spec):
    space.create(job(name, command=FOREVER, **spec))
    return space.until(name, "Running")


def nothing_exists_for(space, name):
    children = (kinds.POD, kinds.BATCH_JOB, kinds.SERVICE, kinds.VOLUME_CLAIM)
    return not any(space.list(kind, labels=f"gryvia.io/job={name}") for kind in children)
