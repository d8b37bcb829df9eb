"""Spend a little to learn about the models that were not chosen: by exploring, or by shadowing and judging."""

import asyncio
import random
import time
from collections.abc import Coroutine, Sequence
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from app.chat.answer import Answer
from app.chat.request import ChatRequest
from app.collect.judge import judge_request, read_verdict
from app.errors import log_bug
from app.gateway.plan import EXPLORED, RANKED, Option, Plan
from app.gateway.records import ANSWERED, Attempt, Record
from app.learning.recorder import Recorder
from app.storage import allowance
from app.storage.answers import BY_MODEL
from app.storage.database import patience
from app.upstreams.asking import Asked, ask
from app.upstreams.client import Upstreams
from app.upstreams.deployment import Deployment
from app.upstreams.failures import UpstreamFailure
from app.upstreams.health import Health
from app.upstreams.worst_case import limited, worst_cost
from config.settings import Learning
from routers.eligibility import check_window
from routers.exploration import alternatives

# What a shadow may write, and what is held for an exploration that set no limit.
_OUTPUT_LIMIT = 4096
_MOST_SHADOWS = 16
_SPENT_OUT_SECONDS = 30
_DATABASE_PATIENCE_SECONDS = 1
# The judge reads text only, and cannot tell whether a tool call was the right one.
_UNJUDGEABLE = {"tools", "images", "audio", "files", "multiple_choices"}


class Experiments:
    def __init__(
        self, settings: Learning, engine: Engine, upstreams: Upstreams, health: Health, recorder: Recorder
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._upstreams = upstreams
        self._health = health
        self._recorder = recorder
        self._random = random.Random()
        self._tasks: set[asyncio.Task[None]] = set()
        self._spent_out_until = 0.0

    async def explore(self, request: ChatRequest, plan: Plan) -> None:
        """Now and then, put another of the plan's options first. They have all passed the request's restrictions."""
        share = self._settings.explore_share
        usable = self._usable(plan.options)
        if plan.reason != RANKED or plan.preferred or len(usable) < 2 or time.monotonic() < self._spent_out_until:
            return
        if self._random.random() >= share:
            plan.probability = 1 - share
            return
        option, probability = self._draw(usable[1:], plan)
        hold = worst_cost(request, option.deployment, _OUTPUT_LIMIT)
        if day := await self._reserve(hold):
            plan.options = [option, *(other for other in plan.options if other is not option)]
            plan.reason, plan.probability, plan.hold = EXPLORED, share * probability, (day, hold)

    def finish(self, request: ChatRequest, record: Record, answer: Answer | None, judge: Deployment | None) -> None:
        """Settle an exploration, and perhaps start a shadow."""
        plan = record.plan
        if plan.hold:
            day, held = plan.hold
            cost = sum(attempt.cost for attempt in record.attempts[:1])
            self._start(asyncio.to_thread(allowance.settle, self._engine, day, cost - held))
        may_shadow = plan.reason in (RANKED, EXPLORED) and len(self._tasks) < _MOST_SHADOWS
        if judge and answer and may_shadow and self._random.random() < self._settings.shadow_share:
            self._start(self._shadow(request, record, answer.text, judge))

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=5)
        for task in self._tasks:
            task.cancel()

    async def _shadow(self, request: ChatRequest, record: Record, text: str, judge: Deployment) -> None:
        demand, plan = request.demand, record.plan
        others = [
            option for option in self._usable(plan.options) if option.deployment.name != record.attempts[-1].model
        ]
        if not others or _UNJUDGEABLE & set(demand.needs) or (demand.allowed and judge.name not in demand.allowed):
            return
        score = await self._judge(request, text, judge)
        if score is None:
            return
        await self._recorder.grade(record.id, record.caller, score, BY_MODEL)
        option, probability = self._draw(others, plan)
        shadow_request = limited(request, _OUTPUT_LIMIT)
        if asked := await self._ask(shadow_request, option.deployment):
            row_id = f"{record.id}-shadow"
            attempt = Attempt(option.deployment.name, ANSWERED, asked.usage, asked.cost)
            self._recorder.add(shadow_request, record, attempt, row_id, self._settings.shadow_share * probability)
            # An answer that our own limit cut off is not the model's failure.
            whole = demand.output_limit or asked.usage.output_tokens < _OUTPUT_LIMIT
            if whole and (score := await self._judge(request, asked.text, judge)) is not None:
                await self._recorder.grade(row_id, record.caller, score, BY_MODEL)

    async def _judge(self, request: ChatRequest, text: str, judge: Deployment) -> float | None:
        question = judge_request(request.body["messages"], text, gold=None, rubric=self._settings.rubric)
        most = request.demand.max_cost
        if check_window(judge.traits, question.request.demand) or (
            most is not None and worst_cost(question.request, judge) > most
        ):
            return None
        asked = await self._ask(question.request, judge)
        return read_verdict(asked.text, question.token) if asked else None

    async def _ask(self, request: ChatRequest, deployment: Deployment) -> Asked | None:
        hold = worst_cost(request, deployment)
        if not self._usable([Option(deployment, None)]) or not (day := await self._reserve(hold)):
            return None
        cost = hold
        try:
            asked = await ask(self._upstreams, deployment, request)
            cost = asked.cost
            return asked
        except UpstreamFailure as failure:
            self._health.failed(deployment, failure)
            cost = 0 if failure.status else hold
            return None
        finally:
            await asyncio.to_thread(allowance.settle, self._engine, day, cost - hold)

    def _usable(self, options: Sequence[Option]) -> list[Option]:
        return [option for option in options if not any(self._health.standing(option.deployment))]

    def _draw(self, options: list[Option], plan: Plan) -> tuple[Option, float]:
        probabilities = alternatives([plan.graded.get(option.deployment.name, 0) for option in options])
        return self._random.choices(list(zip(options, probabilities, strict=True)), probabilities)[0]

    async def _reserve(self, dollars: float) -> str | None:
        """Return the day that was charged. Without the database, nothing is spent."""
        day = allowance.today()
        reserving = asyncio.to_thread(allowance.reserve, self._engine, day, dollars, self._settings.daily_cap or 0)
        try:
            if await asyncio.wait_for(reserving, patience(self._engine, _DATABASE_PATIENCE_SECONDS)):
                return day
        except (SQLAlchemyError, TimeoutError) as error:
            log_bug("the learning cap could not be checked", error)
        self._spent_out_until = time.monotonic() + _SPENT_OUT_SECONDS
        return None

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log_bug("an experiment failed", error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)
