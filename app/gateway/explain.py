"""A decision as `POST /v1/route` and `carrot route --json` show it."""

from typing import Any

from routers.router import Decision


def explain(decision: Decision, model: str | None, reason: str) -> dict[str, Any]:
    return {
        "model": model,
        "cost_weight": decision.cost_weight,
        "candidates": [
            {
                "model": candidate.model.name,
                "quality": round(candidate.quality, 5),
                "cost": float(f"{candidate.cost:.6g}"),
                "output_tokens": round(candidate.output_tokens, 1),
                "assumed": candidate.assumed,
                "basis": candidate.basis,
                "evidence": round(candidate.evidence, 2),
            }
            for candidate in decision.candidates
        ],
        "excluded": [{"model": name, **exclusion._asdict()} for name, exclusion in decision.excluded.items()],
        "familiarity": round(decision.familiarity, 3),
        "reason": reason,
    }
