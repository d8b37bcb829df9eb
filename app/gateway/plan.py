"""Which models a request goes to, in what order, and why."""

from collections.abc import Mapping

from msgspec import Struct

from app.errors import ApiError
from app.upstreams.deployment import Deployment
from routers.eligibility import CONTEXT_LENGTH_EXCEEDED, RESTRICTED, Exclusion
from routers.router import Candidate, Decision

# Why the first option is first.
RANKED, NAMED, EXPLORED = "ranked", "named", "explored"
TOOL_LOOP, PREDICTION_FAILED = "tool_loop", "prediction_failed"
SIGNED_REASONING, PREVIOUS_RESPONSE = "signed_reasoning", "previous_response"


class Option(Struct, frozen=True, gc=False):
    deployment: Deployment
    # None for a named model that nothing was predicted for.
    prediction: Candidate | None


class Plan(Struct):
    options: list[Option]
    reason: str
    decision: Decision
    features: bytes | None = None
    # Graded answers behind each model's prediction.
    graded: Mapping[str, float] = {}
    # The chance that the first option was put first.
    probability: float = 1.0
    # The day and the dollars that an exploration has reserved.
    hold: tuple[str, float] | None = None
    # In observe mode, where a named request would have gone.
    would_choose: Candidate | None = None
    # Among a model's deployments, the one that this conversation has been using.
    preferred: Deployment | None = None

    def prediction_for(self, model: str) -> Candidate | None:
        for option in self.options:
            if option.deployment.name == model:
                return option.prediction
        return None


def refusal(excluded: dict[str, Exclusion]) -> ApiError:
    codes = [exclusion.code for exclusion in excluded.values()]
    code = CONTEXT_LENGTH_EXCEEDED if CONTEXT_LENGTH_EXCEEDED in codes else max(codes, key=lambda c: c != RESTRICTED)
    reasons = "; ".join(f"{name}: {exclusion.reason}" for name, exclusion in excluded.items())
    return ApiError(400, f"no model can take this request ({reasons})", code)
