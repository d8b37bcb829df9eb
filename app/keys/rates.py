"""Requests and tokens per minute, counted across workers."""

import math
import time
from functools import partial

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from app.batching import Batcher
from app.errors import ApiError
from app.keys.policy import Key
from app.storage.counters import Count, count_in_windows
from app.storage.database import patience
from app.storage.shared import Shared

_WINDOW_SECONDS = 60
_PATIENCE_SECONDS = 1
_AWAY_SECONDS = 5


class RateLimits:
    """Counts in Valkey where there is one, and otherwise in the database. With neither, requests pass."""

    def __init__(self, engine: Engine, shared: Shared) -> None:
        self._shared = shared
        self._away_until = 0.0
        self._counts = Batcher(partial(count_in_windows, engine, _WINDOW_SECONDS), patience(engine, _PATIENCE_SECONDS))

    async def admit(self, key: Key, tokens: int) -> None:
        policy = key.policy
        if policy.tokens_per_minute and tokens > policy.tokens_per_minute:
            message = (
                f"this request of about {tokens} tokens is larger than the key's {policy.tokens_per_minute} a minute"
            )
            raise ApiError(429, message, "rate_limit_exceeded", headers={"x-should-retry": "false"})
        for unit, amount, most in (
            ("requests", 1, policy.requests_per_minute),
            ("tokens", tokens, policy.tokens_per_minute),
        ):
            if most and (wait := await self._wait(f"{key.name}:{unit}", amount, most)):
                message = f"this key may send {most} {unit} a minute"
                raise ApiError(429, message, "rate_limit_exceeded", headers={"retry-after": str(math.ceil(wait))})

    async def _wait(self, name: str, amount: int, most: int) -> float:
        wait = await self._shared.count_in_window(name, amount, most, _WINDOW_SECONDS)
        if wait is not None or time.monotonic() < self._away_until:
            return wait or 0
        try:
            return await self._counts.submit(Count(name, amount, most))
        except (SQLAlchemyError, TimeoutError):
            self._away_until = time.monotonic() + _AWAY_SECONDS
            return 0
