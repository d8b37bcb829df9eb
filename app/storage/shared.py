"""Short-lived state that replicas share through Valkey. Without it, or while it is away, every answer is None."""

import asyncio
import time
from typing import Any

from app.errors import log
from config.errors import InputError

_PATIENCE_SECONDS, _AWAY_SECONDS = 0.5, 5
_COUNT_IN_WINDOW = """
if tonumber(redis.call('GET', KEYS[1]) or '0') + ARGV[1] > tonumber(ARGV[2]) then
    return math.max(1, redis.call('PTTL', KEYS[1]))
end
redis.call('INCRBY', KEYS[1], ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[3], 'NX')
return 0
"""


class Shared:
    def __init__(self, url: str | None) -> None:
        self._client: Any = None
        self._away_until = 0.0
        if url:
            try:
                from valkey.asyncio import Valkey

                self._client = Valkey.from_url(url)
            except ImportError:
                raise InputError('Valkey needs the replicas extra: pip install ".[replicas]" in the checkout') from None
            except ValueError:
                raise InputError("valkey_url must look like valkey://HOST:6379") from None

    async def count_in_window(self, name: str, amount: int, most: int, seconds: int) -> float | None:
        """Count `amount` and return 0, or return the seconds until the full window ends."""
        wait = await self._command("EVAL", _COUNT_IN_WINDOW, 1, f"carrot:rate:{name}", amount, most, seconds)
        return None if wait is None else wait / 1000

    async def remember(self, name: str, value: bytes, seconds: int) -> None:
        await self._command("SET", f"carrot:{name}", value, "EX", seconds)

    async def recall(self, names: list[str]) -> list[bytes | None]:
        return await self._command("MGET", *(f"carrot:{name}" for name in names)) or [None] * len(names)

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def _command(self, *arguments: object) -> Any:
        if self._client is None or time.monotonic() < self._away_until:
            return None
        try:
            return await asyncio.wait_for(self._client.execute_command(*arguments), _PATIENCE_SECONDS)
        except Exception as error:  # nothing kept here is worth failing a request for
            self._away_until = time.monotonic() + _AWAY_SECONDS
            log.warning("Valkey is away (%s)", type(error).__name__)
            return None
