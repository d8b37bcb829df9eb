"""A finished request as a ledger row."""

from typing import Any

import msgspec

from app.gateway.records import Record
from app.storage.ids import day_of, time_of
from app.upstreams.deployment import Deployment

_CANDIDATES_KEPT = 4


def row_of(record: Record, baseline: Deployment) -> dict[str, Any]:
    """Tokens and cost cover every attempt. The baseline is priced on the last attempt's tokens alone."""
    plan, attempts = record.plan, record.attempts
    model = attempts[-1].model if attempts else ""
    predicted = plan.prediction_for(model)
    usages = [attempt.usage for attempt in attempts if attempt.usage]
    detail = {
        "attempts": attempts,
        "candidates": [
            (each.model.name, round(each.quality, 4), round(each.cost, 9))
            for each in plan.decision.candidates[:_CANDIDATES_KEPT]
        ],
        "excluded": {name: exclusion.reason for name, exclusion in plan.decision.excluded.items()},
    }
    return {
        "id": record.id,
        "day": day_of(time_of(record.id)),
        "key": record.caller,
        "model": model,
        "status": record.status,
        "reason": plan.reason,
        "cost_weight": plan.decision.cost_weight,
        "predicted_quality": predicted and predicted.quality,
        "predicted_cost": predicted and predicted.cost,
        "input_tokens": sum([usage.input_tokens for usage in usages]),
        "output_tokens": sum([usage.output_tokens for usage in usages]),
        "cache_read_tokens": sum([usage.cache_read_tokens for usage in usages]),
        "cache_write_tokens": sum([usage.cache_write_tokens for usage in usages]),
        "reasoning_tokens": sum([usage.reasoning_tokens for usage in usages]),
        "cost": record.cost,
        "estimated": record.unpriced or any(usage.estimated for usage in usages),
        "baseline": baseline.name,
        "baseline_cost": baseline.price.charge(usages[-1]) if usages else 0.0,
        "seconds": record.seconds,
        "budget_period": record.budget_period,
        "detail": msgspec.json.encode(detail).decode(),
    }


def shown(row: Any) -> dict[str, Any]:
    """A stored row as the API returns it."""
    fields = row._asdict()
    detail = msgspec.json.decode(fields.pop("detail"))
    candidates = [dict(zip(("model", "quality", "cost"), each, strict=True)) for each in detail.get("candidates", ())]
    more = {"attempts": detail.get("attempts", []), "candidates": candidates, "excluded": detail.get("excluded", {})}
    return fields | {"time": time_of(row.id)} | more
