"""How an outlook and the queue read."""

import time

import click
import pytest

from gryvia.cli.views import outlook as views
from gryvia.schema.outlook import Edit, Outlook, Place, Price, Queue, Remedy, Start, Waiter
from gryvia.wording import outlook as wording
from tests.support.world import at, waiting

NOW = Start(time=at(0), basis="FreeRoom", message="There is room for it.")
ONE_NODE = Remedy(
    change="with 1 node", edits=[Edit(path=["spec", "distributed", "nodes"], value=1)], start=NOW
)


@pytest.fixture(autouse=True)
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def outlook(**fields):
    usual = {
        "namespace": "lab",
        "name": "train",
        "uid": "uid",
        "as_of": at(0),
        "phase": "Pending",
        "reason": "NoRoom",
        "message": "Waiting for 2 nodes with 8 free H100 GPUs; 1 is free.",
        "place": Place(position=2, waiting=5, in_team=1, waiting_in_team=1),
        "start": Start(time=at(51_630), basis="TimeLimits", message="By the timeouts."),
        "remedies": [ONE_NODE],
    }
    return Outlook(**usual | fields)


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "Second in line. Starts about 14:20, or now with 1 node."),
        ({"start": Start(message="No timeout.")}, "Second in line. Would start now with 1 node."),
        ({"start": Start(time=at(40), basis="Preemption"), "remedies": []}, "Starts in about 40s."),
        ({"start": Start(time=at(90_000), basis="History"), "remedies": []}, "about Wed 01:00."),
    ],
    ids=["both", "no estimate", "soon", "another day"],
)
def test_the_headline(fields, ending):
    assert wording.headline(outlook(**fields)).endswith(ending)


@pytest.mark.parametrize(
    ("fields", "how"),
    [
        (
            {},
            "kubectl patch gryviaaijob train -n lab --type merge"
            """ -p '{"spec":{"distributed":{"nodes":1}}}'""",
        ),
        ({"reason": "Suspended"}, "gryvia resume train -n lab"),
        ({"uid": None, "phase": None}, "In the job, set spec.distributed.nodes to 1."),
        (
            {"remedies": [ONE_NODE.model_copy(update={"resubmit": True})]},
            "Submit it as a new job, and set spec.distributed.nodes to 1.",
        ),
    ],
    ids=["stored", "suspended", "a dry run", "it has run"],
)
def test_a_remedy_comes_with_its_edit(fields, how):
    assert views.describe(outlook(**fields), " -n lab")[-1].strip() == how


def test_a_type_without_a_price_is_not_shown_as_free():
    assert wording.price(Price(gpus=0.5, gpu_type="T4")).startswith("Unpriced for 0.5 T4 GPUs")


def test_each_job_in_the_queue_is_one_line_with_its_columns_in_place():
    waiter = Waiter.of(waiting(gpuTypes=["A100", "H100"]), "NoRoom", "No\nroom\x1b[2J.")
    waiter.position, waiter.start = 3, at(90_000)

    _, row = views.queue(Queue(as_of=at(60), items=[waiter]), namespaces=False)

    assert click.unstyle(row).split() == [
        *("train", "Pending", "0", "1", "A100,H100", "1m", "3", "~Wed-01:00"),
        *("No", "room\\x1b[2J."),
    ]
