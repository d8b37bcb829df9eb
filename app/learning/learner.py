"""Learning from traffic, as the gateway sees it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from app.chat.answer import Answer
from app.chat.request import ChatRequest
from app.gateway.records import Record
from app.learning.experiments import Experiments
from app.learning.lessons import Lessons
from app.learning.recorder import FLUSH_SECONDS, Recorder
from app.learning.upkeep import Upkeep
from app.periodic import repeating
from app.upstreams.client import Upstreams
from app.upstreams.deployment import Deployment
from app.upstreams.health import Health
from config.settings import Learning
from models.learning.correction import Correction
from routers.router import Router

_FOLLOW_SECONDS, _REFIT_POLL_SECONDS, _EXPIRE_SECONDS = 0.25, 1, 60


class Learner:
    def __init__(
        self,
        settings: Learning,
        engine: Engine,
        router: Router,
        upstreams: Upstreams,
        health: Health,
        adopt: Callable[[dict[str, Correction]], None],
    ) -> None:
        self._settings = settings
        self.recorder = Recorder(engine, router.profile.id, settings.store_prompts)
        self.experiments = Experiments(settings, engine, upstreams, health, self.recorder)
        self.upkeep = Upkeep(engine, Lessons(engine, router), settings, adopt)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        upkeep = self.upkeep
        await upkeep.follow_live_version()
        polled = {upkeep.follow_live_version: _FOLLOW_SECONDS, upkeep.refit_if_due: _REFIT_POLL_SECONDS}
        try:
            async with repeating({**polled, self.recorder.flush: FLUSH_SECONDS, upkeep.expire: _EXPIRE_SECONDS}):
                yield
        finally:
            await self.experiments.drain()
            with suppress(SQLAlchemyError):  # these rows only teach; the ledger has a spool
                await self.recorder.flush()

    def finish(
        self, request: ChatRequest, record: Record, answer: Answer | None, deployments: dict[str, Deployment]
    ) -> None:
        if answer:
            # A fallback was not chosen by chance.
            as_planned = answer.model == record.plan.options[0].deployment.name
            self.recorder.add(
                request, record, record.attempts[-1], record.id, record.plan.probability if as_planned else 1
            )
        self.experiments.finish(request, record, answer, deployments.get(self._settings.judge or ""))
