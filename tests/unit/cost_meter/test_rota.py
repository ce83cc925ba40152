from collections import Counter

import pytest

from gryvia.cost_meter.rota import A_ROUND, Rota
from tests.support.world import at


def turns(running, minutes):
    rota, started = Rota(), {f"job-{number}": at(0) for number in range(running)}
    times = (at(60 * minute) for minute in range(1, minutes + 1))
    return Counter(key for now in times for key in rota.due(started, now))


@pytest.mark.parametrize(("running", "each"), [(1, 30), (A_ROUND, 30), (10 * A_ROUND, 3)])
def test_all_take_equal_turns(running, each):
    assert list(turns(running, minutes=30).values()) == [each] * running


def test_none_waits_over_an_hour_however_many_run():
    assert len(turns(100 * A_ROUND, minutes=59)) == 59 * A_ROUND
    assert len(turns(100 * A_ROUND, minutes=60)) == 100 * A_ROUND
