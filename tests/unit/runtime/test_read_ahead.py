import asyncio

import pytest

from gryvia.runtime.tasks import read_ahead


async def pages(log, count, then=None):
    for number in range(count):
        log.append(f"ask {number}")
        await asyncio.sleep(0)
        yield number
    if then:
        raise then


async def test_each_page_is_taken_in_order_once_the_next_has_been_asked_for():
    log = []

    await read_ahead(pages(log, 3), lambda number: log.append(f"take {number}"))

    assert log == ["ask 0", "ask 1", "take 0", "ask 2", "take 1", "take 2"]


async def test_a_failure_at_either_end_is_raised():
    with pytest.raises(ConnectionError):
        await read_ahead(pages([], 2, then=ConnectionError()), [].append)
    with pytest.raises(ZeroDivisionError):
        await read_ahead(pages([], 5), lambda number: 1 / number)
