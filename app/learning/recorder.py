"""Write answers to the database off the request's path, and attach grades to them."""

import asyncio
import re
import time
from collections import deque
from typing import Any

from sqlalchemy import Engine

from app.chat.request import ChatRequest
from app.gateway.records import Attempt, Record
from app.storage.answers import add_answers, grade_answer
from app.storage.ids import id_at

FLUSH_SECONDS = 0.25
# While the database is away, the oldest rows give way beyond this many.
_MOST_WAITING = 50_000
_LONGEST_STORED_PROMPT = 100_000
# Another worker may still hold a request this young in its buffer; the longest answers take about this long.
_YOUNG_SECONDS = 900
_LOOKS = 6


class Recorder:
    def __init__(self, engine: Engine, profile: str, store_prompts: bool) -> None:
        self._engine = engine
        self._profile = profile
        self._store_prompts = store_prompts
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MOST_WAITING)
        self._flushing = asyncio.Lock()

    def add(self, request: ChatRequest, record: Record, attempt: Attempt, row_id: str, probability: float) -> None:
        assert attempt.usage is not None
        plan, demand = record.plan, request.demand
        length = attempt.usage.output_tokens / demand.choices
        predicted = plan.prediction_for(attempt.model)
        prompt = demand.question[-_LONGEST_STORED_PROMPT:].replace("\0", "") if self._store_prompts else None
        self._waiting.append(
            {
                "id": row_id,
                "caller": record.caller,
                "model": attempt.model,
                "probability": probability,
                "profile": self._profile,
                "features": plan.features,
                "input_tokens": demand.input_tokens,
                "output_tokens": length,
                "cut_short": length >= (demand.output_limit or length + 1),
                "cost": attempt.cost,
                "predicted_cost": predicted and predicted.cost,
                "would_choose": plan.would_choose and plan.would_choose.model.name,
                "would_cost": plan.would_choose and plan.would_choose.cost,
                "prompt": prompt,
            }
        )

    async def flush(self) -> None:
        async with self._flushing:
            rows = list(self._waiting)
            if rows:
                await asyncio.to_thread(add_answers, self._engine, rows)
                written = {row["id"] for row in rows}
                while self._waiting and self._waiting[0]["id"] in written:
                    self._waiting.popleft()

    async def grade(self, request_id: str, caller: str, score: float, labelled_by: str) -> bool:
        """False if that caller got no answer with that id."""
        if not re.fullmatch(r"req_[0-9a-f]{32}(-shadow)?", request_id):
            return False
        await self.flush()
        young = id_at(time.time() - _YOUNG_SECONDS) < request_id < id_at(time.time() + _YOUNG_SECONDS)
        for look in range(_LOOKS if young else 1):
            await asyncio.sleep(FLUSH_SECONDS if look else 0)
            if await asyncio.to_thread(grade_answer, self._engine, request_id, caller, score, labelled_by):
                return True
        return False
