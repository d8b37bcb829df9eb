"""Decide which models a request goes to, and in what order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from app.chat.request import ChatRequest, read_weight
from app.errors import ApiError, invalid
from app.gateway.estimator import Estimator
from app.gateway.pins import ToolCallPins
from app.keys.narrowing import narrow
from app.keys.policy import OPERATOR, Key
from app.upstreams.deployment import Deployment, build_router, resolve_deployments
from config.settings import AUTO, Settings, is_auto
from models.learning.correction import Correction
from models.profile import Profile
from routers.eligibility import CONTEXT_LENGTH_EXCEEDED, RESTRICTED, Exclusion, check_limits, check_window
from routers.router import Candidate, Decision, Router

# Why the first option is first.
RANKED, NAMED, EXPLORED = "ranked", "named", "explored"
TOOL_LOOP, PREDICTION_FAILED = "tool_loop", "prediction_failed"


class Option(NamedTuple):
    deployment: Deployment
    # None for a named model that nothing was predicted for.
    prediction: Candidate | None


@dataclass(slots=True)
class Plan:
    options: list[Option]
    reason: str
    decision: Decision
    features: bytes | None = None
    # Graded answers behind each model's prediction.
    graded: Mapping[str, float] = field(default_factory=dict)
    # The chance that the first option was put first.
    probability: float = 1.0
    # The day and the dollars that an exploration has reserved.
    hold: tuple[str, float] | None = None
    # In observe mode, where a named request would have gone.
    would_choose: Candidate | None = None

    def prediction_for(self, model: str) -> Candidate | None:
        return next((option.prediction for option in self.options if option.deployment.name == model), None)


class Planner:
    """Never changed once built: new prices or a refit make a new one, and requests under way keep the old."""

    def __init__(
        self, settings: Settings, profile: Profile, pins: ToolCallPins, corrections: dict[str, Correction]
    ) -> None:
        self.settings = settings
        self.corrections = corrections
        self.deployments = resolve_deployments(settings, profile.description)
        self.router = build_router(self.deployments, profile)
        self._estimators = {OPERATOR: Estimator(self.router)} | {
            caller: Estimator(Router(profile, self.router.pool, correction))
            for caller, correction in corrections.items()
        }
        self._pins = pins
        strongest = self.router.pool[int(self.router.overall_record().quality.argmax())].name
        self.baseline = self.deployments[settings.ledger.baseline or strongest]

    async def plan(self, request: ChatRequest, key: Key) -> Plan:
        """The plan has no options when no model can take the request; `refusal` then says why."""
        target = self._resolve(request.model)
        in_name = read_weight(target.partition(":")[2], "model") if target != AUTO and is_auto(target) else None
        weight = key.weight(in_name if request.cost_weight is None else request.cost_weight, self.settings.cost_weight)
        if unknown := request.demand.allowed and sorted(request.demand.allowed - self.deployments.keys()):
            raise invalid("routing.models", f"there is no model {unknown[0][:100]!r}")
        if key.policy.models is not None and not is_auto(target) and target not in key.policy.models:
            raise ApiError(403, f"this key may not use {target}", "model_not_allowed", "model")
        narrow(request, key)
        estimator = self._estimators.get(key.name) or self._estimators[OPERATOR]
        if not is_auto(target):
            return await self._plan_named(request, self.deployments[target], weight, estimator)

        router, estimate = estimator.router, await estimator.estimate(request.demand.question)
        decision = router.decide(request.demand, estimate or router.overall_record(), weight)
        options = [Option(self.deployments[candidate.model.name], candidate) for candidate in decision.candidates]
        reason = RANKED if estimate else PREDICTION_FAILED
        if request.answered_calls and (maker := await self._pins.maker(request, [o.deployment.name for o in options])):
            options.sort(key=lambda option: option.deployment.name != maker)
            reason = TOOL_LOOP
        return Plan(options, reason, decision, estimate.features if estimate else None, router.graded)

    async def _plan_named(
        self, request: ChatRequest, deployment: Deployment, weight: float, estimator: Estimator
    ) -> Plan:
        """The caller chose, so the upstream judges what it can take. Only the caller's own limits apply here."""
        demand, name, router = request.demand, deployment.name, estimator.router
        limited = demand.max_cost is not None or demand.min_quality is not None
        estimate = None
        if self.settings.observe or (deployment.settings.routed and (limited or not estimator.slow)):
            estimate = await estimator.estimate(demand.question)
        unrestricted = replace(demand, needs=(), allowed=None, max_cost=None, min_quality=None)
        decision = router.decide(unrestricted, estimate or router.overall_record(), weight)
        prediction = next((c for c in decision.candidates if c.model.name == name), None) if estimate else None

        exclusion = check_window(deployment.traits, demand) if deployment.traits.truncates_silently else None
        if demand.allowed is not None and name not in demand.allowed:
            exclusion = Exclusion(RESTRICTED, "not allowed by routing.models or the key")
        elif limited and not exclusion:
            unknown = Exclusion(RESTRICTED, "has no prediction to hold against routing's limits")
            exclusion = check_limits(prediction.quality, prediction.cost, demand) if prediction else unknown
        if exclusion:
            return Plan([], NAMED, decision._replace(candidates=[], excluded={name: exclusion}))
        plan = Plan([Option(deployment, prediction)], NAMED, decision, estimate.features if estimate else None)
        if self.settings.observe and estimate:
            plan.would_choose = next(iter(router.decide(demand, estimate, weight).candidates), None)
        return plan

    def _resolve(self, name: str) -> str:
        if name in self.deployments or is_auto(name):
            return name
        aliases = self.settings.aliases
        target = aliases.get(name) or next(
            (to for alias, to in aliases.items() if fnmatchcase(name[:200], alias)), None
        )
        if target is None:
            message = f"there is no model {name[:100]!r}; use auto or one of {', '.join(self.deployments)}"
            raise ApiError(404, message, "model_not_found", "model")
        return target


def refusal(excluded: dict[str, Exclusion]) -> ApiError:
    codes = [exclusion.code for exclusion in excluded.values()]
    code = CONTEXT_LENGTH_EXCEEDED if CONTEXT_LENGTH_EXCEEDED in codes else max(codes, key=lambda c: c != RESTRICTED)
    reasons = "; ".join(f"{name}: {exclusion.reason}" for name, exclusion in excluded.items())
    return ApiError(400, f"no model can take this request ({reasons})", code)
