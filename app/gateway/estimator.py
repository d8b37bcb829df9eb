"""Predict for many waiting requests at once."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor

from app.errors import log_bug
from routers.router import Estimate, Router

_SLOW_BATCH = 32
_SLOW_PATIENCE_SECONDS = 10

# Not the shared threads, which a database that hangs would take up.
_THREADS = ThreadPoolExecutor(2)

_Waiting = list[tuple[str, asyncio.Future[Estimate | None]]]


class Estimator:
    """A fast predictor runs on the event loop, for all the requests that arrived in the same turn of it.
    A slow one runs in a thread, for those that arrived while it was busy."""

    def __init__(self, router: Router) -> None:
        self.router = router
        self._waiting: _Waiting = []
        self._worker: asyncio.Task[None] | None = None
        self.slow = router.profile.predictor.slow

    def estimate(self, question: str) -> Awaitable[Estimate | None]:
        """None means that the prediction failed."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Estimate | None] = loop.create_future()
        self._waiting.append((question, future))
        if not self.slow:
            if len(self._waiting) == 1:
                loop.call_soon(self._run_here)
            return future
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._run_in_thread())
        return _unless_late(future)

    def _run_here(self) -> None:
        batch, self._waiting = self._waiting, []
        _deliver(batch, self._predict(batch))

    async def _run_in_thread(self) -> None:
        while wanted := [entry for entry in self._waiting if not entry[1].done()]:
            batch, self._waiting = wanted[:_SLOW_BATCH], wanted[_SLOW_BATCH:]
            _deliver(batch, await asyncio.get_running_loop().run_in_executor(_THREADS, self._predict, batch))

    def _predict(self, batch: _Waiting) -> list[Estimate] | None:
        try:
            return self.router.estimate([question for question, _ in batch])
        except Exception as error:  # a request is still worth answering without its prediction
            log_bug("prediction failed", error)
            return None


async def _unless_late(future: asyncio.Future[Estimate | None]) -> Estimate | None:
    try:
        return await asyncio.wait_for(future, _SLOW_PATIENCE_SECONDS)
    except TimeoutError:
        return None


def _deliver(batch: _Waiting, estimates: list[Estimate] | None) -> None:
    for index, (_, future) in enumerate(batch):
        if not future.done():
            future.set_result(estimates[index] if estimates else None)
