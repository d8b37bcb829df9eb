"""The background work of learning: refit when it is due, follow the live version, and expire old rows."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Engine

from app.learning.lessons import Lessons
from app.periodic import in_batches
from app.storage.answers import count_since, expire_answers
from app.storage.versions import UNCORRECTED, State, expire_versions
from config.settings import Learning
from models.learning.correction import Correction

# A refit is due after this many new grades, or after a minute with anything new.
_GRADES_PER_REFIT, _REFIT_SECONDS = 50, 60
# After a refit comes this many times as long without one, so that refits cannot crowd out requests.
_REST_FACTOR = 2
_MOST_UNGRADED = 1_000_000


class Upkeep:
    def __init__(
        self, engine: Engine, lessons: Lessons, settings: Learning, adopt: Callable[[dict[str, Correction]], None]
    ) -> None:
        self._engine = engine
        self._lessons = lessons
        self._settings = settings
        self._adopt = adopt
        self._adopted = (UNCORRECTED, State("").shifts)

    async def follow_live_version(self) -> None:
        state = await asyncio.to_thread(self._lessons.versions.state)
        if (state.live_version, state.shifts) != self._adopted:
            self._adopt(await asyncio.to_thread(self._lessons.corrections, state))
            self._adopted = (state.live_version, state.shifts)

    async def refit_if_due(self) -> None:
        started = time.monotonic()
        await asyncio.to_thread(self._refit_if_due)
        await asyncio.sleep(_REST_FACTOR * (time.monotonic() - started))

    async def expire(self) -> None:
        days = self._settings.retention_days
        await asyncio.to_thread(expire_versions, self._engine, days)
        await in_batches(partial(expire_answers, self._engine, days, _MOST_UNGRADED))

    def _refit_if_due(self) -> None:
        state = self._lessons.versions.state()
        graded, given = count_since(self._engine, state.refitted, _GRADES_PER_REFIT)
        waited = time.time() - state.refitted > _REFIT_SECONDS
        # The very first refit waits for a batch too, so that it is not spent on a single answer.
        if graded >= _GRADES_PER_REFIT or (waited and graded + given >= (1 if state.refitted else _GRADES_PER_REFIT)):
            self._lessons.refit(state)
