"""A job that Gryvia's planner does not place still takes room, and is still under the rules."""

import pytest

from gryvia.scheduling.admission import admit
from gryvia.scheduling.backfill import Start
from gryvia.schema.job_status import Wait
from tests.support.planning import schedule, victims
from tests.support.world import cluster, ledger, node, running, teams, waiting


def theirs(job):
    return job.model_copy(update={"placed_by": "Kueue"})


def test_it_is_never_placed_and_keeps_nobody_waiting():
    jobs = [theirs(waiting("old", gpus=8)), waiting("new", gpus=8, created=5)]
    verdicts = schedule(jobs, cluster(node("a")), ledger())
    assert list(verdicts) == ["uid-new"]
    assert isinstance(verdicts["uid-new"], Start)


def test_its_room_is_taken_and_it_is_no_victim():
    urgent, there = waiting("urgent", gpus=8, priority=90), running("x", "a", gpus=8)
    one_node = cluster(node("a"))
    assert (
        schedule([theirs(there), urgent], one_node, ledger())["uid-urgent"].reason is Wait.NO_ROOM
    )
    assert victims(urgent, one_node, there) == [there]
    assert victims(urgent, one_node, theirs(there)) == []


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        pytest.param(
            [running("r", "a", gpus=8), theirs(waiting("k", gpus=8))],
            {"k": "admitted"},
            id="it waits for no cap",
        ),
        pytest.param(
            [theirs(waiting("k", gpus=8)), waiting("own", gpus=8, created=5)],
            {"k": "admitted", "own": "admitted"},
            id="its ticket reserves nothing",
        ),
        pytest.param(
            [theirs(running("k", "a", gpus=8)), waiting("own")],
            {"own": "queued"},
            id="its GPUs count against the others",
        ),
        pytest.param([theirs(waiting("k", gpus=9))], {"k": "rejected"}, id="never allowed"),
    ],
)
def test_what_a_cap_of_8_means_for_it(jobs, expected):
    rulings = admit(jobs, teams(maxGPUs=8), {})
    assert {uid.removeprefix("uid-"): it.decision for uid, it in rulings.items()} == expected
