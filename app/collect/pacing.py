"""Keep a collection within its spending cap and each upstream's rate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.upstreams.deployment import Deployment
from app.upstreams.health import Health


class SpentOut(Exception):
    pass


class Budget:
    """A call starts only if its worst case fits beside those in flight."""

    def __init__(self, most: float, spent: float) -> None:
        self.spent = spent
        self._most = most
        self._held: list[float] = []
        self._released = asyncio.Event()

    @asynccontextmanager
    async def holding(self, dollars: float) -> AsyncIterator[None]:
        while dollars and self.spent + sum(self._held) + dollars > self._most:
            if not self._held:
                raise SpentOut
            self._released.clear()
            await self._released.wait()
        self._held.append(dollars)
        try:
            yield
        finally:
            self._held.remove(dollars)
            self._released.set()


class Pace:
    def __init__(self, requests_per_minute: float | None) -> None:
        self.health = Health()
        self._gap = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start: defaultdict[str, float] = defaultdict(float)

    async def turn(self, deployment: Deployment) -> None:
        quota = deployment.quota
        while (wait := max(self.health.rest_left(deployment), self._next_start[quota] - time.monotonic())) > 0:
            await asyncio.sleep(wait)
        self._next_start[quota] = time.monotonic() + self._gap
