"""How quickly each model answers, learned from this worker's traffic."""

import math
import time

from routers.eligibility import Speed

_MEMORY = 0.95
# A model that was too slow gets no traffic that could show it has recovered, so its record lapses.
_LAPSE_SECONDS = 600
# Where answers of one length cannot tell the wait from the speed, most of the time is put down to the tokens.
_WAIT_PENALTY = 0.001


class Speeds:
    """A running least-squares line of seconds against output tokens. A stream's first output is a point at zero."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, ...]] = {}
        self._seen: dict[str, float] = {}

    def observe(self, model: str, tokens: float, seconds: float) -> None:
        now = time.monotonic()
        recent = now - self._seen.get(model, -math.inf) < _LAPSE_SECONDS
        count, all_tokens, squares, all_seconds, products = self._sums[model] if recent else (0.0,) * 5
        self._sums[model] = (
            _MEMORY * count + 1,
            _MEMORY * all_tokens + tokens,
            _MEMORY * squares + tokens * tokens,
            _MEMORY * all_seconds + seconds,
            _MEMORY * products + tokens * seconds,
        )
        self._seen[model] = now

    def current(self) -> dict[str, Speed]:
        now = time.monotonic()
        return {model: _line(*self._sums[model]) for model, seen in self._seen.items() if now - seen < _LAPSE_SECONDS}


def _line(count: float, tokens: float, squares: float, seconds: float, products: float) -> Speed:
    weight = count * (1 + _WAIT_PENALTY)
    per_token = max(0.0, (weight * products - tokens * seconds) / (weight * squares - tokens * tokens + 1e-9))
    return Speed(max(0.0, (seconds - per_token * tokens) / count), per_token)
