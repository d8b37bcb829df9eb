"""The gateway's lasting state, and the way of one request through it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from app.chat.request import ChatRequest
from app.gateway.conversations import Conversations
from app.gateway.counting import count_tokens
from app.gateway.explain import explain
from app.gateway.forward import Forwarding, Recipient
from app.gateway.plan import refusal
from app.gateway.records import ANSWERED, FAILED, REFUSED, Record
from app.gateway.serving import Serving
from app.keys.budget import BudgetHold
from app.keys.narrowing import unpriced_field
from app.keys.policy import Key
from app.keys.rates import RateLimits
from app.ledger.ledger import Ledger
from app.periodic import repeating
from app.storage.database import open_database
from app.storage.keys import read_keys
from app.storage.notes import Notes
from app.storage.shared import Shared
from app.telemetry.logs import log_request
from app.telemetry.metrics import Metrics
from app.upstreams.health import Health
from config.errors import InputError
from config.loading import state_folder
from config.settings import Settings
from models.profile import Profile

if TYPE_CHECKING:
    from app.telemetry.tracing import Tracing

_KEYS_SECONDS = 1
_FIXED = ("database_url", "valkey_url", "state_dir")


class Gateway:
    def __init__(
        self, settings: Settings, profile: Profile, on_record: Callable[[Record], None] = lambda _: None
    ) -> None:
        self.engine = open_database(settings)
        self.keys = read_keys(self.engine)
        self.ledger = Ledger(self.engine, settings.ledger, state_folder(settings))
        self.metrics = Metrics()
        self._shared = Shared(settings.valkey_url)
        self._notes = Notes(state_folder(settings), self._shared)
        self._rates = RateLimits(self.engine, self._shared)
        self._tracing = _tracing()
        self._on_record = on_record
        self.serving = Serving(settings, profile, self.engine, Health(), Conversations(self._notes, self.engine))
        self._serving_stack = AsyncExitStack()
        self._retiring: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self.engine.dispose)
            stack.callback(self._notes.close)
            stack.push_async_callback(self._shared.aclose)
            if self._tracing:
                stack.callback(self._tracing.close)
            await stack.enter_async_context(self.ledger.running())
            await stack.enter_async_context(repeating({self.reread_keys: _KEYS_SECONDS}))
            await self._serving_stack.enter_async_context(self.serving.running())
            yield
            await asyncio.gather(self._serving_stack.aclose(), *self._retiring)

    async def complete(self, request: ChatRequest, key: Key, recipient: Recipient) -> None:
        self.ledger.check_room()
        serving = self.serving
        serving.in_flight += 1
        try:
            planner, learner = serving.planner, serving.learner
            record = Record(await planner.plan(request, key), key.name, unpriced_field(request) is not None)
            recipient.headers = {"x-carrot-request-id": record.id}
            answer = None
            try:
                await self._admit(request, key, record)
                if learner and serving.settings.learning.explore_share:
                    await learner.experiments.explore(request, record.plan)
                hold = None if key.policy.budget is None else BudgetHold(key, record, self.ledger)
                await serving.keep_in_step()
                answer = await Forwarding(request, record, recipient, serving, hold).run()
                record.status = ANSWERED
            except Exception:
                record.status = FAILED if record.attempts else REFUSED
                raise
            finally:
                self._account(request, record, serving)
                if learner:
                    learner.finish(request, record, answer, planner.deployments)
        finally:
            serving.in_flight -= 1

    async def route(self, request: ChatRequest, key: Key) -> dict[str, Any]:
        serving = self.serving
        plan = await serving.planner.plan(request, key)
        if not plan.options:
            raise refusal(plan.decision.excluded)
        first = min(plan.options, key=lambda option: serving.health.standing(option.deployment))
        shown = explain(plan.decision, first.deployment.name, plan.reason)
        for candidate in shown["candidates"]:
            deployment = serving.planner.deployments[candidate["model"]]
            candidate["price_source"] = deployment.price_source
            candidate["resting"] = any(serving.health.standing(deployment))
        return shown

    async def count_tokens(self, request: ChatRequest, key: Key) -> dict[str, Any]:
        serving = self.serving
        record = Record(await serving.planner.plan(request, key), key.name)
        if record.plan.options:
            await self._admit(request, key, record)
        return await count_tokens(request, record.plan, serving.upstreams)

    async def reconfigure(self, settings: Settings, profile: Profile) -> None:
        old = self.serving
        if any(getattr(settings, name) != getattr(old.settings, name) for name in _FIXED):
            raise InputError(f"{', '.join(_FIXED)} change only with a restart")
        serving = await asyncio.to_thread(Serving, settings, profile, self.engine, old.health, old.conversations)
        stack = AsyncExitStack()
        await stack.enter_async_context(serving.running())
        retiring = asyncio.create_task(self._serving_stack.aclose())
        self._retiring.add(retiring)
        retiring.add_done_callback(self._retiring.discard)
        self.serving, self._serving_stack, self.ledger.settings = serving, stack, settings.ledger

    async def reread_keys(self) -> None:
        self.keys = await asyncio.to_thread(read_keys, self.engine)

    async def _admit(self, request: ChatRequest, key: Key, record: Record) -> None:
        if not record.plan.options:
            raise refusal(record.plan.decision.excluded)
        if key.policy.requests_per_minute or key.policy.tokens_per_minute:
            predicted = record.plan.options[0].prediction
            await self._rates.admit(
                key, request.demand.input_tokens + round(predicted.output_tokens if predicted else 0)
            )

    def _account(self, request: ChatRequest, record: Record, serving: Serving) -> None:
        record.seconds = record.age()
        self.ledger.add(record, serving.planner.baseline)
        self.metrics.count_request(record)
        if self._tracing:
            self._tracing.trace(record, request.traceparent, serving.planner.deployments)
        if serving.settings.log_requests:
            log_request(record)
        self._on_record(record)


def _tracing() -> "Tracing | None":
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return None
    try:
        from app.telemetry.tracing import Tracing
    except ImportError:
        raise InputError('an OTLP endpoint is set, so install the otel extra: pip install ".[otel]"') from None
    return Tracing()
