"""Slow work in a thread, done together for all the requests that came while the thread was busy."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Batcher(Generic[Item, Outcome]):
    def __init__(
        self,
        work: Callable[[list[Item]], Sequence[Outcome]],
        patience: float | None,
        most: int = 256,
        threads: Executor | None = None,
    ) -> None:
        """`work` returns an outcome for each item, in order. `patience` is in seconds."""
        self._work = work
        self._patience = patience
        self._most = most
        self._threads = threads
        self._waiting: list[tuple[Item, asyncio.Future[Outcome]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Outcome:
        """Raise what `work` raised, or TimeoutError."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work_off())
        async with asyncio.timeout(self._patience):
            return await future

    async def _work_off(self) -> None:
        while wanted := [entry for entry in self._waiting if not entry[1].done()]:
            batch, self._waiting = wanted[: self._most], wanted[self._most :]
            items, futures = zip(*batch, strict=True)
            try:
                # Work that hangs must not hold up the next batch, which may get a sound connection.
                async with asyncio.timeout(self._patience):
                    outcomes = await asyncio.get_running_loop().run_in_executor(self._threads, self._work, list(items))
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            else:
                deliver(futures, outcomes)
        self._waiting.clear()


def deliver(futures: Sequence[asyncio.Future[Outcome]], outcomes: Sequence[Outcome]) -> None:
    for future, outcome in zip(futures, outcomes, strict=True):
        if not future.done():  # or its request was cancelled
            future.set_result(outcome)
