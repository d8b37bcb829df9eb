"""A finished request as a ledger row."""

from typing import Any

import msgspec

from app.gateway.records import Record
from app.storage.ids import day_of, time_of
from app.upstreams.deployment import Deployment
from models.prices import Usage

_CANDIDATES_KEPT = 4


def row_of(record: Record, baseline: Deployment) -> dict[str, Any]:
    """Tokens and cost cover every attempt. The baseline is priced on the last attempt's tokens alone."""
    plan, attempts = record.plan, record.attempts
    model = attempts[-1].model if attempts else ""
    predicted = plan.prediction_for(model)
    usages = [attempt.usage for attempt in attempts if attempt.usage]
    total = usages[0] if len(usages) == 1 else sum(usages, Usage(0, 0))
    detail = {
        "attempts": attempts,
        "candidates": [
            (each.model.name, round(1e4 * each.quality) / 1e4, round(1e9 * each.cost) / 1e9)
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
        "input_tokens": total.input_tokens,
        "output_tokens": total.output_tokens,
        "cache_read_tokens": total.cache_read_tokens,
        "cache_write_tokens": total.cache_write_tokens,
        "reasoning_tokens": total.reasoning_tokens,
        "cost": record.cost,
        "estimated": record.unpriced or total.estimated,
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
