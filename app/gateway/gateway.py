"""The gateway's state, and the way of one request through it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from app.chat.request import ChatRequest
from app.gateway.explain import explain
from app.gateway.forward import Forwarding, Recipient
from app.gateway.pins import ToolCallPins
from app.gateway.plan import Plan, Planner, refusal
from app.gateway.records import Record
from app.learning.learner import Learner
from app.periodic import repeating
from app.storage.database import open_database
from app.storage.keys import list_keys
from app.upstreams.client import Upstreams
from app.upstreams.deployment import resolve_deployments
from app.upstreams.health import Health
from config.loading import state_folder
from config.settings import Settings
from models.learning.correction import Correction
from models.profile import Profile

_REPRICE_SECONDS, _KEYS_SECONDS = 60, 1


class Gateway:
    def __init__(
        self, settings: Settings, profile: Profile, on_record: Callable[[Record], None] = lambda _: None
    ) -> None:
        self.settings = settings
        self.upstreams = Upstreams(settings.models, settings.limits)
        self.health = Health()
        self._profile = profile
        self._pins = ToolCallPins(state_folder())
        self.planner = Planner(settings, profile, self._pins, {})
        self._engine = open_database(settings)
        self.keys = {key.sha256: key for key in list_keys(self._engine)}
        self.learner: Learner | None = None
        if settings.learning.enabled:
            self.learner = Learner(
                settings.learning, self._engine, self.planner.router, self.upstreams, self.health, self._adopt
            )
        self._on_record = on_record

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._engine.dispose)
            stack.push_async_callback(self.upstreams.aclose)
            await stack.enter_async_context(
                repeating({self._reprice: _REPRICE_SECONDS, self._reread_keys: _KEYS_SECONDS})
            )
            if self.learner:
                await stack.enter_async_context(self.learner.running())
            yield

    async def complete(
        self, request: ChatRequest, header_weight: str | None, caller: str, recipient: Recipient
    ) -> None:
        planner, learner = self.planner, self.learner
        record = Record(await self._plan(request, header_weight, caller), caller)
        if learner and self.settings.learning.explore_share:
            await learner.experiments.explore(request, record.plan)
        answer = None
        try:
            answer = await Forwarding(
                request, record, recipient, self.upstreams, self.health, self._pins, self.settings.limits
            ).run()
        finally:
            if learner:
                learner.finish(request, record, answer, planner.deployments)
            self._on_record(record)

    async def route(self, request: ChatRequest, header_weight: str | None, caller: str) -> dict[str, Any]:
        plan = await self._plan(request, header_weight, caller)
        deployments = [option.deployment for option in plan.options]
        first = min(deployments, key=lambda each: (self.health.rest_left(each) > 0, self.health.is_shaky(each)))
        shown = explain(plan.decision, first.name, plan.reason)
        for candidate in shown["candidates"]:
            deployment = self.planner.deployments[candidate["model"]]
            candidate["price_source"] = deployment.price_source
            candidate["resting"] = self.health.rest_left(deployment) > 0 or self.health.is_shaky(deployment)
        return shown

    async def _plan(self, request: ChatRequest, header_weight: str | None, caller: str) -> Plan:
        plan = await self.planner.plan(request, header_weight, caller)
        if not plan.options:
            raise refusal(plan.decision.excluded)
        return plan

    def _adopt(self, corrections: dict[str, Correction]) -> None:
        self.planner = Planner(self.settings, self._profile, self._pins, corrections)

    async def _reprice(self) -> None:
        """Some list prices change with the hour or the date."""
        if resolve_deployments(self.settings, self._profile.description) != self.planner.deployments:
            self._adopt(self.planner.corrections)

    async def _reread_keys(self) -> None:
        self.keys = {key.sha256: key for key in await asyncio.to_thread(list_keys, self._engine)}
