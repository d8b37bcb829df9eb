"""List prices and context windows, from the data bundled with genai-prices."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from models.prices import Price

_DATE_SUFFIX = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|latest)$")


class Listing(NamedTuple):
    # provider/model, as genai-prices names them.
    id: str
    # Whether the address is this provider's own, rather than the name alone being theirs.
    same_host: bool
    entry: Any

    @property
    def context_window(self) -> int | None:
        window: int | None = self.entry.context_window
        return window

    def price_now(self) -> Price | None:
        """Some prices change with the date or the hour."""
        listed = self.entry.get_prices(datetime.now(UTC))
        rates = (listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, listed.cache_write_mtok)
        if rates[1] is None and "embed" in self.id:
            rates = (rates[0], 0, *rates[2:])
        if rates[0] is None or rates[1] is None:
            return None
        starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
        long_context = tuple((start, Price(*(_rate_above(rate, start) for rate in rates))) for start in starts)
        fresh, output, cache_read, cache_write = (_rate_above(rate, -1) for rate in rates)
        return Price(fresh, output, cache_read, cache_write, long_context)


def find_listing(name: str, base_url: str, provider_id: str | None) -> Listing | None:
    from genai_prices.data_snapshot import get_snapshot  # a third of a second that a full configuration can skip

    snapshot = get_snapshot()
    name = name.lower().removeprefix("models/")
    by_host = [p for p in snapshot.providers if p.id == provider_id or re.match(p.api_pattern, base_url)]
    by_name = [p for p in snapshot.providers if p.model_match and p.model_match.is_match(name)]
    for provider in by_host or by_name:
        entry = provider.find_model(name, all_providers=snapshot.providers)
        if entry and _names_exactly(entry, name):
            return Listing(f"{provider.id}/{entry.id}", bool(by_host), entry)
    return None


def _names_exactly(entry: Any, name: str) -> bool:
    """genai-prices also matches by prefix, which would price `claude-sonnet-4-5-typo`. Accept only a dated release."""
    known = {entry.id.lower(), *_exact_names(entry.match)}
    return name in known or _DATE_SUFFIX.sub("", name) in known | {_DATE_SUFFIX.sub("", entry.id.lower())}


def _exact_names(clause: Any) -> list[str]:
    if hasattr(clause, "equals"):
        return [clause.equals.lower()]
    return [name for part in getattr(clause, "or_", ()) for name in _exact_names(part)]


def _rate_above(rate: Any, input_tokens: int) -> Any:
    if rate is None:
        return None
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= input_tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
