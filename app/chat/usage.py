"""Token counts: read in any upstream's spelling, estimated only where it gave none."""

from typing import Any

from app.chat.request import Json
from models.prices import Usage
from models.text import estimate_tokens


def read_usage(reported: Any, estimated_input: int, output: list[str]) -> Usage:
    counts = reported if isinstance(reported, dict) else {}
    details = counts.get("prompt_tokens_details")
    prompt = _count(counts, "prompt_tokens")
    read, written = _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens")
    # OpenAI's prompt_tokens includes the cache; Anthropic's input_tokens does not.
    input_tokens = prompt or _count(counts, "input_tokens") + read + written
    output_tokens = _count(counts, "completion_tokens") or _count(counts, "output_tokens")
    if prompt:  # Gemini may count its thinking only in the total
        output_tokens = max(output_tokens, _count(counts, "total_tokens") - input_tokens)
    return Usage(
        input_tokens or estimated_input,
        output_tokens or estimate_tokens("".join(output)),
        _count(details, "cached_tokens") or _count(counts, "prompt_cache_hit_tokens") or read,
        _count(details, "cache_write_tokens") or written,
        _count(counts.get("completion_tokens_details"), "reasoning_tokens"),
        estimated=not input_tokens or (not output_tokens and any(output)),
        hour_cache_write_tokens=_count(details, "hour_cache_write_tokens"),
    )


def usage_for_caller(reported: Any, usage: Usage) -> Json:
    """The upstream's own object, with OpenAI's fields filled in where it left them out."""
    shown = dict(reported) if isinstance(reported, dict) else {}
    shown["prompt_tokens"], shown["completion_tokens"] = usage.input_tokens, usage.output_tokens
    shown["total_tokens"] = usage.input_tokens + usage.output_tokens
    if (usage.cache_read_tokens or usage.cache_write_tokens) and not shown.get("prompt_tokens_details"):
        cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        shown["prompt_tokens_details"] = cache
    if usage.estimated:
        shown["estimated"] = True
    return shown


def _count(counts: Any, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if value and isinstance(value, int | float) and 0 < value < 2**31 else 0
