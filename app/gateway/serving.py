"""All that a configuration and a profile decide. A reload builds a new one, and requests under way keep the old."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from sqlalchemy import Engine

from app.gateway.conversations import Conversations
from app.gateway.planner import Planner
from app.learning.learner import Learner
from app.periodic import repeating
from app.upstreams.client import Upstreams
from app.upstreams.deployment import resolve_deployments
from app.upstreams.health import Health
from config.settings import Settings
from models.learning.correction import Correction
from models.profile import Profile

_REPRICE_SECONDS = 60
_CROWD = 4


class Serving:
    def __init__(
        self, settings: Settings, profile: Profile, engine: Engine, health: Health, conversations: Conversations
    ) -> None:
        self.settings = settings
        self.health = health
        self.conversations = conversations
        self._profile = profile
        self.planner = Planner(settings, profile, conversations, health.speeds, {})
        self.upstreams = Upstreams(self.planner.deployments.values(), settings.limits)
        self.learner: Learner | None = None
        if settings.learning.enabled:
            self.learner = Learner(settings.learning, engine, self.planner.router, self.upstreams, health, self._adopt)
        self.in_flight = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.upstreams.aclose)
            await stack.enter_async_context(repeating({self._reprice: _REPRICE_SECONDS}))
            if self.learner:
                await stack.enter_async_context(self.learner.running())
            yield
            while self.in_flight:
                await asyncio.sleep(0.05)

    async def keep_in_step(self) -> None:
        """Let the other requests reach this point. One step for all, then the next, suits the CPU's caches."""
        if self.in_flight > _CROWD:
            await asyncio.sleep(0)

    def _adopt(self, corrections: dict[str, Correction]) -> None:
        self.planner = Planner(self.settings, self._profile, self.conversations, self.health.speeds, corrections)

    async def _reprice(self) -> None:
        """Some list prices change with the hour or the date."""
        if resolve_deployments(self.settings, self._profile.description) != self.planner.deployments:
            self._adopt(self.planner.corrections)
