"""Background work that repeats for as long as the gateway runs."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from app.errors import log_bug

Work = Callable[[], Awaitable[None]]
_QUIET_SECONDS = 60
_BATCH_PAUSE_SECONDS = 0.05


@asynccontextmanager
async def repeating(seconds_between: Mapping[Any, float]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(_repeat(work, seconds)) for work, seconds in seconds_between.items()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def in_batches(delete_batch: Callable[[], int]) -> None:
    """Go on until nothing is deleted, with pauses in which others can write."""
    while await asyncio.to_thread(delete_batch):
        await asyncio.sleep(_BATCH_PAUSE_SECONDS)


async def _repeat(work: Work, seconds: float) -> None:
    """Keep trying whatever goes wrong: requests are served with or without the database."""
    logged = -math.inf
    while True:
        await asyncio.sleep(seconds)
        try:
            await work()
        except Exception as error:
            if time.monotonic() - logged > _QUIET_SECONDS:
                logged = time.monotonic()
                log_bug(f"{work.__name__} failed and will be tried again", error)
