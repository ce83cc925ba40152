from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gryvia.scheduling.grid import GPU
from gryvia.scheduling.ledger import owner_of
from gryvia.schema.gpus import Share
from tests.support.world import cluster, gpus_held, ledger, node, pod, running

JOB = running("train", "a", gpus=4)
ITS_POD = pod("train-0", "a", 4, job_uid=JOB.uid, attempt=1)


def free(books, name="a", without=()):
    return books.usage(without).free(node(name))["nvidia.com/gpu"]


@pytest.mark.parametrize(
    ("occupants", "expected"),
    [
        ([JOB], 4),
        ([JOB, ITS_POD], 4),
        ([ITS_POD], 4),
        ([replace(ITS_POD, terminating=True)], 4),
        ([replace(ITS_POD, phase="Succeeded")], 8),
        ([JOB, pod("theirs", "a", 3)], 1),
        ([pod("unbound", None, 3)], 8),
        ([JOB, pod("impostor", "a", 4, job_uid=JOB.uid, namespace="other")], 0),
    ],
    ids=["plan", "once", "pod", "terminating", "finished", "foreign", "unbound", "impostor"],
)
def test_what_takes_room(occupants, expected):
    assert free(ledger(*occupants)) == expected


def test_a_what_if_changes_nothing():
    books = ledger(JOB, ITS_POD)

    assert free(books, without=[owner_of(JOB)]) == 8
    assert free(books) == 4
    assert gpus_held(books) == 4


OCCUPANTS = [JOB, ITS_POD, running("other", "b", gpus=2), pod("x", "a", 1), pod("y", "b", 3)]


@given(st.lists(st.tuples(st.integers(0, len(OCCUPANTS) - 1), st.booleans(), st.booleans())))
def test_the_books_depend_only_on_what_is_there_now(changes):
    books, present = ledger(), set()
    for index, gone, look in changes:
        occupant = OCCUPANTS[index]
        (books.track_job if hasattr(occupant, "demand") else books.track_pod)(occupant, gone)
        (present.discard if gone else present.add)(index)
        if look:
            books.usage()

    assert figures(books) == figures(ledger(*(OCCUPANTS[index] for index in present)))


def figures(books):
    usage = books.usage()
    return [usage.free(node(name)) for name in "ab"], gpus_held(books)


def test_a_copy_goes_its_own_way():
    books = ledger(JOB, ITS_POD)
    twin = books.copy()

    twin.track_job(JOB, gone=True)
    twin.track_pod(ITS_POD, gone=True)
    books.track_pod(pod("theirs", "a", 1))

    assert (free(twin), gpus_held(twin)) == (8, 0)
    assert (free(books), gpus_held(books)) == (3, 5)


def test_nodes_can_come_and_go_for_ever():
    books = ledger(pod("stays", "a", 3))
    for number in range(40):
        name = f"n{number}"
        books.track_pod(passing := pod("passes", name, 2))
        grid = cluster(node(name), node("z")).grid
        assert books.usage().free_on(grid)[GPU].tolist() == [6, 8]
        books.track_pod(passing, gone=True)

    assert free(books) == 5


def test_a_pod_that_was_bound_with_an_absurd_request_leaves_no_trace():
    absurd = pod("absurd", "a", 10**30)
    books = ledger(JOB, pod("part", "b", share=Share(memory_percent=25)), absurd)
    assert free(books) == 0

    books.track_pod(absurd, gone=True)

    assert (free(books), gpus_held(books)) == (4, 4.25)
