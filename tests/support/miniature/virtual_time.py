"""An event loop in which waiting takes no time, and every run goes the same way."""

import asyncio
import math
import selectors
from contextlib import contextmanager
from unittest import mock

from tests.support.world import at


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := selectors.SelectSelector())
        selector.select = self._skip
        self._milliseconds = 0

    def time(self):
        return self._milliseconds / 1000

    def now(self):
        return at(self.time())

    def run_for(self, seconds):
        self.run_until_complete(asyncio.sleep(seconds))

    def call_at(self, when, callback, *args, context=None):
        """In whole milliseconds, like the product's clock, so that no timer is early by that."""
        return super().call_at(
            math.ceil(when * 1000 - 1e-3) / 1000, callback, *args, context=context
        )

    @contextmanager
    def as_the_clock(self):
        with (
            mock.patch("gryvia.runtime.clock.now", self.now),
            mock.patch("time.perf_counter", self.time),
            mock.patch("gryvia.runtime.pace.time", monotonic=self.time, process_time=self.time),
        ):
            yield

    def _skip(self, seconds):
        self._milliseconds += round(seconds * 1000)
        return []
