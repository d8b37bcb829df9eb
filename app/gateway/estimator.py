"""Predict for many waiting requests at once."""

import asyncio
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor

from app.batching import Batcher, deliver
from app.errors import log_bug
from routers.router import Estimate, Router

_SLOW_BATCH = 32
_SLOW_PATIENCE_SECONDS = 10

# Not the shared threads, which a database that hangs would take up.
_THREADS = ThreadPoolExecutor(2)


class Estimator:
    """A fast predictor runs on the event loop, for all the requests that arrived in the same turn of it.
    A slow one runs in a thread, for those that arrived while it was busy."""

    def __init__(self, router: Router) -> None:
        self.router = router
        self.slow = router.profile.predictor.slow
        self._this_turn: dict[asyncio.Future[Estimate | None], str] = {}
        self._in_thread = Batcher(self._predict, _SLOW_PATIENCE_SECONDS, _SLOW_BATCH, _THREADS)

    def estimate(self, question: str) -> Awaitable[Estimate | None]:
        """None means that the prediction failed."""
        if self.slow:
            return self._estimate_in_thread(question)
        loop = asyncio.get_running_loop()
        if not self._this_turn:
            loop.call_soon(self._estimate_this_turn)
        future = loop.create_future()
        self._this_turn[future] = question
        return future

    def _estimate_this_turn(self) -> None:
        waiting, self._this_turn = self._this_turn, {}
        deliver(list(waiting), self._predict(list(waiting.values())))

    async def _estimate_in_thread(self, question: str) -> Estimate | None:
        try:
            return await self._in_thread.submit(question)
        except TimeoutError:
            return None

    def _predict(self, questions: list[str]) -> Sequence[Estimate | None]:
        try:
            return self.router.estimate(questions)
        except Exception as error:  # a request is still worth answering without its prediction
            log_bug("prediction failed", error)
            return [None] * len(questions)
