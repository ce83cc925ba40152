"""A base for what is known from several caches."""

from typing import Any

from gryvia.runtime.cache import Cache
from gryvia.runtime.tasks import run_together


class CacheGroup:
    def __init__(self, *caches: Cache[Any]) -> None:
        self._caches = caches

    async def synced(self) -> None:
        for cache in self._caches:
            await cache.synced.wait()

    async def run(self) -> None:
        await run_together(*(cache.run() for cache in self._caches))
