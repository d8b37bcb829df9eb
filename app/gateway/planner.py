"""Decide which models a request goes to, and in what order."""

from fnmatch import fnmatchcase

from app.chat.from_caller import read_weight
from app.chat.request import CHAT, ChatRequest
from app.errors import ApiError, invalid
from app.gateway.conversations import NO_PAST, Conversations, Recollection, by_mark
from app.gateway.estimator import Estimator
from app.gateway.plan import (
    NAMED,
    PREDICTION_FAILED,
    PREVIOUS_RESPONSE,
    RANKED,
    SIGNED_REASONING,
    TOOL_LOOP,
    Option,
    Plan,
)
from app.keys.narrowing import narrow
from app.keys.policy import OPERATOR, Key
from app.protocols.dialects import EMBEDDINGS
from app.protocols.outgoing import obstacles
from app.upstreams.deployment import Deployment, build_router, resolve_deployments
from app.upstreams.speeds import Speeds
from config.settings import AUTO, Settings, is_auto
from models.learning.correction import Correction
from models.profile import Profile
from routers.eligibility import NOT_ALLOWED, RESTRICTED, UNSUPPORTED, Demand, Exclusion, check_window
from routers.follow_ups import as_follow_up, question_behind
from routers.router import Router


class Planner:
    """Never changed once built: new prices or a refit make a new one, and requests under way keep the old."""

    def __init__(
        self,
        settings: Settings,
        profile: Profile,
        conversations: Conversations,
        speeds: Speeds,
        corrections: dict[str, Correction],
    ) -> None:
        self.settings = settings
        self.corrections = corrections
        self.deployments = resolve_deployments(settings, profile.description)
        self.router = build_router(self.deployments, profile)
        self._estimators = {OPERATOR: Estimator(self.router)} | {
            caller: Estimator(Router(profile, self.router.pool, correction))
            for caller, correction in corrections.items()
        }
        self._conversations = conversations
        self._speeds = speeds
        self._by_mark = by_mark(self.deployments.values())
        self._all_take_chat = all(CHAT in each.traits.protocols for each in self.deployments.values())
        strongest = self.router.pool[int(self.router.overall_record().quality.argmax())].name
        self.baseline = self.deployments[settings.ledger.baseline or strongest]

    async def plan(self, request: ChatRequest, key: Key) -> Plan:
        """The plan has no options when no model can take the request; `refusal` then says why."""
        target = self._resolve(request.model)
        in_name = read_weight(target.partition(":")[2], "model") if target != AUTO and is_auto(target) else None
        weight = key.weight(in_name if request.cost_weight is None else request.cost_weight, self.settings.cost_weight)
        named = None if is_auto(target) else self.deployments[target]
        self._restrict(request, key, named)
        estimator = self._estimators.get(key.name) or self._estimators[OPERATOR]
        if request.native and (previous := request.native.body.get("previous_response_id")):
            return await self._plan_continuation(request, key, str(previous), named, weight, estimator)

        past = NO_PAST
        if request.continues or (request.native and request.native.signatures):
            past = await self._conversations.recall(request, key.name, self._by_mark)
            request.demand.cached_tokens = {deployment.name: tokens for deployment, tokens in reversed(past.warm)}
        plan = await (
            self._plan_named(request, named, weight, estimator)
            if named
            else self._plan_routed(request, weight, estimator, past)
        )
        plan.preferred = past.maker or past.signer or (past.warm[0][0] if past.warm else None)
        return plan

    def _restrict(self, request: ChatRequest, key: Key, named: Deployment | None) -> None:
        demand = request.demand
        if unknown := demand.allowed and sorted(demand.allowed - self.deployments.keys()):
            raise invalid("routing.models", f"there is no model {unknown[0][:100]!r}")
        if named and not key.policy.allows(named.settings):
            raise ApiError(403, f"this key may not use {named.name}", "model_not_allowed", "model")
        if not named and request.protocol == EMBEDDINGS:
            raise invalid("model", "embeddings from different models cannot be mixed, so name one")
        narrow(request, key, self.settings.models)
        if demand.max_latency is not None:
            demand.speeds = self._speeds.current()
        if request.native or demand.needs or not self._all_take_chat:
            demand.obstacles = obstacles(request, self.deployments.values())

    async def _plan_routed(self, request: ChatRequest, weight: float, estimator: Estimator, past: Recollection) -> Plan:
        router, estimate = estimator.router, await estimator.estimate(request.demand.question)
        if (
            estimate
            and request.continues
            and (earlier := question_behind(request.demand.question, estimate, request.earlier_questions()))
        ):
            estimate = as_follow_up(estimate, await estimator.estimate(earlier) or estimate)
        decision = router.decide(request.demand, estimate or router.overall_record(), weight)
        options = [Option(self.deployments[candidate.model.name], candidate) for candidate in decision.candidates]
        reason = RANKED if estimate else PREDICTION_FAILED
        for owner, why in ((past.maker, TOOL_LOOP), (past.signer, SIGNED_REASONING)):
            if owner and (own := [option for option in options if option.deployment.name == owner.name]):
                options, reason = own + [option for option in options if option is not own[0]], why
                break
        return Plan(options, reason, decision, estimate.features if estimate else None, router.graded)

    async def _plan_continuation(
        self,
        request: ChatRequest,
        key: Key,
        response_id: str,
        named: Deployment | None,
        weight: float,
        estimator: Estimator,
    ) -> Plan:
        """Only the deployment that holds the history can go on from it."""
        assert request.native
        holder, tokens = await self._conversations.previous_response(key.name, response_id, self._by_mark)
        if named and named.name != holder.name:
            raise invalid("previous_response_id", f"that response is held by {holder.name}, not {named.name}")
        request.native.stored_tokens = tokens
        request.demand.input_tokens += tokens
        request.demand.cached_tokens = {holder.name: tokens}
        plan = await self._plan_named(request, holder, weight, estimator)
        plan.reason = NAMED if named else PREVIOUS_RESPONSE
        return plan

    async def _plan_named(
        self, request: ChatRequest, deployment: Deployment, weight: float, estimator: Estimator
    ) -> Plan:
        """The caller chose, so the upstream judges what it can take. Only the caller's own limits apply here."""
        demand, name, router = request.demand, deployment.name, estimator.router
        estimate = None
        wanted = self.settings.observe or (deployment.settings.routed and (demand.limited or not estimator.slow))
        if wanted and request.protocol != EMBEDDINGS:
            estimate = await estimator.estimate(demand.question)
        unrestricted = Demand(
            "", demand.input_tokens, demand.output_limit, demand.choices, cached_tokens=demand.cached_tokens
        )
        decision = router.decide(unrestricted, estimate or router.overall_record(), weight)
        prediction = next((c for c in decision.candidates if c.model.name == name), None) if estimate else None

        exclusion = check_window(deployment.traits, demand) if deployment.traits.truncates_silently else None
        if demand.allowed is not None and name not in demand.allowed:
            exclusion = Exclusion(RESTRICTED, NOT_ALLOWED)
        elif demand.obstacles and name in demand.obstacles:
            exclusion = Exclusion(UNSUPPORTED, demand.obstacles[name])
        elif demand.limited and not exclusion:
            unknown = Exclusion(RESTRICTED, "has no prediction to hold against routing's limits")
            exclusion = prediction.check_limits(demand) if prediction else unknown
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
