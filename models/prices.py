"""What tokens cost."""

from dataclasses import dataclass
from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

PER_MILLION = 1e-6


class Usage(Struct, frozen=True, gc=False):
    """Tokens of one call. Cache reads and writes are part of the input, and reasoning is part of the output."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False
    # The part of the cache writes that is kept for an hour, which Anthropic bills at twice the input rate.
    hour_cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return replace(Usage(*map(add, astuple(self), astuple(other))), estimated=self.estimated or other.estimated)


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens. Cache rates that are not known equal the input rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    # From this many input tokens on, the whole call is billed at the other price.
    long_context: "tuple[tuple[int, Price], ...]" = ()

    def at(self, input_tokens: float) -> "Price":
        for threshold, price in reversed(self.long_context):
            if input_tokens > threshold:
                return price
        return self

    def charge(self, usage: Usage) -> float:
        price = self.at(usage.input_tokens)
        fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return PER_MILLION * (
            fresh * price.input
            + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
            + usage.hour_cache_write_tokens * 2 * price.input
            + max(0, usage.cache_write_tokens - usage.hour_cache_write_tokens)
            * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        )
