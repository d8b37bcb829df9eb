"""The headers that tell a caller where its request went, and why."""

from app.gateway.plan import Option
from app.gateway.records import Record


def attempt_headers(record: Record, option: Option, changes: list[str]) -> dict[str, str]:
    headers = {
        "x-carrot-request-id": record.id,
        "x-carrot-model": option.deployment.name,
        "x-carrot-reason": record.plan.reason,
    }
    if predicted := option.prediction:
        headers["x-carrot-predicted-quality"] = f"{predicted.quality:.4f}"
        headers["x-carrot-predicted-cost"] = dollars(predicted.cost)
        if predicted.assumed:
            headers["x-carrot-prediction"] = "assumed"
    if would_choose := record.plan.would_choose:
        headers["x-carrot-would-choose"] = would_choose.model.name
        headers["x-carrot-would-cost"] = dollars(would_choose.cost)
    if changes:
        headers["x-carrot-adjusted"] = ", ".join(changes)
    return headers


def dollars(amount: float) -> str:
    return f"{amount:.12f}".rstrip("0").rstrip(".")
