"""Waiting on conditions, so that a slow machine makes a run longer and no different."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from inspect import isawaitable

PATIENCE = 600.0
"""Only against hangs."""


class StuckError(Exception):
    """The cluster did not get to where the run needs it."""


async def until(
    check: Callable[[], object | Awaitable[object]], what: str, patience: float = PATIENCE
) -> None:
    deadline = time.monotonic() + patience
    while not (await found if isawaitable(found := check()) else found):
        if time.monotonic() > deadline:
            raise StuckError(f"Waited {patience:.0f} s for {what}.")
        await asyncio.sleep(0.2)
