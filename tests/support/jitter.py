"""Stalls some of a service's calls, as a busy machine would, to bring out tests that win a race."""

import asyncio
import random
from functools import wraps

from gryvia.runtime.bus import Bus
from gryvia.runtime.kube import Kube

SHARE_OF_CALLS = 0.2


def install(seconds):
    async def stall():
        if random.random() < SHARE_OF_CALLS:
            await asyncio.sleep(random.uniform(0, seconds))

    def stalling(call):
        @wraps(call)
        async def stalled(*args, **options):
            await stall()
            answer = await call(*args, **options)
            await stall()
            return answer

        return stalled

    def lagging(watch):
        @wraps(watch)
        async def lagged(*args, **options):
            async for change in watch(*args, **options):
                await stall()
                yield change

        return lagged

    Kube._write, Kube.get, Bus.publish = map(stalling, (Kube._write, Kube.get, Bus.publish))
    Kube.watch = lagging(Kube.watch)
