"""The gateway's state, and the way of one request through it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from app.chat.request import ChatRequest
from app.gateway.explain import explain
from app.gateway.forward import Caller, Forwarding
from app.gateway.pins import ToolCallPins
from app.gateway.plan import Planner, refusal
from app.gateway.records import Record
from app.upstreams.client import Upstreams
from app.upstreams.deployment import resolve_deployments
from app.upstreams.health import Health
from config.loading import state_folder
from config.settings import Settings
from models.profile import Profile

_REPRICE_SECONDS = 60


class Gateway:
    def __init__(
        self, settings: Settings, profile: Profile, on_record: Callable[[Record], None] = lambda _: None
    ) -> None:
        self.settings = settings
        self.upstreams = Upstreams(settings.models, settings.limits)
        self.health = Health()
        self._pins = ToolCallPins(state_folder())
        self.planner = Planner(settings, profile, self._pins)
        self._on_record = on_record

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        repricing = asyncio.create_task(self._follow_list_prices())
        try:
            yield
        finally:
            repricing.cancel()
            await self.upstreams.aclose()

    async def complete(self, request: ChatRequest, header_weight: str | None, caller: Caller) -> None:
        plan = await self.planner.plan(request, header_weight)
        if not plan.options:
            raise refusal(plan.decision.excluded)
        record = Record(plan)
        try:
            await Forwarding(
                request, record, caller, self.upstreams, self.health, self._pins, self.settings.limits
            ).run()
        finally:
            self._on_record(record)

    async def route(self, request: ChatRequest, header_weight: str | None) -> dict[str, Any]:
        plan = await self.planner.plan(request, header_weight)
        if not plan.options:
            raise refusal(plan.decision.excluded)
        deployments = [option.deployment for option in plan.options]
        first = min(deployments, key=lambda each: (self.health.rest_left(each) > 0, self.health.is_shaky(each)))
        shown = explain(plan.decision, first.name, plan.reason)
        for candidate in shown["candidates"]:
            deployment = self.planner.deployments[candidate["model"]]
            candidate["price_source"] = deployment.price_source
            candidate["resting"] = self.health.rest_left(deployment) > 0 or self.health.is_shaky(deployment)
        return shown

    async def _follow_list_prices(self) -> None:
        """Some list prices change with the hour or the date."""
        while True:
            await asyncio.sleep(_REPRICE_SECONDS)
            profile = self.planner.router.profile
            if resolve_deployments(self.settings, profile.description) != self.planner.deployments:
                self.planner = Planner(self.settings, profile, self._pins)
