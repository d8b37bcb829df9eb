"""Take finished requests off the request's path: to the spool, and from there to the database."""

import asyncio
import hashlib
import time
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import starmap
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from app.batching import Batcher
from app.errors import ApiError, log
from app.gateway.records import Record
from app.ledger.rows import row_of
from app.ledger.spool import Spool
from app.periodic import in_batches, repeating
from app.storage.budgets import raise_holds, report_alive
from app.storage.database import patience
from app.storage.ledger import add_rows, expire_rows, settle_orphans
from app.storage.responses import expire_responses
from app.upstreams.deployment import Deployment
from config.settings import LedgerSettings

SPOOL_SECONDS = 0.25
_HEARTBEATS_TO_DEATH = 6
_EXPIRE_SECONDS = 60
_BATCHES_AT_ONCE = 50
_PATIENCE_SECONDS, _HOLD_PATIENCE_SECONDS = 2, 5
# Only reached while the disk refuses the spool.
_MOST_IN_MEMORY = 50_000


class Ledger:
    def __init__(self, engine: Engine, settings: LedgerSettings, folder: Path) -> None:
        self.engine = engine
        self.settings = settings
        self.worker = uuid.uuid4().hex
        self.holds = Batcher(partial(raise_holds, engine), patience(engine, _HOLD_PATIENCE_SECONDS))
        # Gateways that share a state folder may have different databases.
        url = engine.url
        database = hashlib.sha256(repr((url.host, url.port, url.database)).encode()).hexdigest()[:12]
        self._spool = Spool(folder / f"spool-{database}", self.worker, settings.spool_bytes)
        self._records: list[tuple[Record, Deployment]] = []
        # Its own thread: a database that hangs takes up the shared ones.
        self._disk = ThreadPoolExecutor(1)
        self._spooling, self._storing = asyncio.Lock(), asyncio.Lock()
        self._reachable_since: float | None = None

    @property
    def reachable(self) -> bool:
        return self._reachable_since is not None

    @property
    def has_room(self) -> bool:
        return not self._spool.full and len(self._records) < _MOST_IN_MEMORY

    def check_room(self) -> None:
        if not self.has_room:
            message = "the ledger's database is away and its spool is full, so requests could not be accounted for"
            raise ApiError(503, message, "ledger_full", headers={"retry-after": "5"})

    def add(self, record: Record, baseline: Deployment) -> None:
        self._records.append((record, baseline))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._heartbeat()
        beat = self.settings.dead_after_seconds / _HEARTBEATS_TO_DEATH
        every = {self._to_spool: SPOOL_SECONDS, self._to_database: SPOOL_SECONDS, self._heartbeat: beat}
        try:
            async with repeating({**every, self._revive: 0.5, self.expire: _EXPIRE_SECONDS}):
                yield
        finally:
            await self._to_spool()
            if not await self.settle_now():
                log.warning("the database is away; the last rows stay in the spool until the next start")

    async def settle_now(self) -> bool:
        """Bring the database up to date with this worker, if that can be done quickly."""
        with suppress(SQLAlchemyError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._to_spool()
                await self._to_database()
            return True
        return False

    async def expire(self) -> None:
        await in_batches(partial(expire_rows, self.engine, self.settings.retention_days))
        await in_batches(partial(expire_responses, self.engine))

    async def _to_spool(self) -> None:
        async def write() -> None:
            async with self._spooling:
                if rows := list(starmap(row_of, self._records)):
                    await asyncio.get_running_loop().run_in_executor(self._disk, self._spool.add, rows)
                    del self._records[: len(rows)]

        # A stop must wait for a write that is under way, not abandon it.
        await asyncio.shield(write())

    async def _to_database(self) -> None:
        async with self._storing:
            await asyncio.to_thread(self._spool.replay, partial(add_rows, self.engine), _BATCHES_AT_ONCE)

    async def _revive(self) -> None:
        if not self.reachable:
            await self._heartbeat()

    async def _heartbeat(self) -> None:
        dead_after, since = self.settings.dead_after_seconds, self._reachable_since
        # After an outage every worker looks dead, so each gets time to report again.
        may_judge = since is not None and time.monotonic() - since > dead_after
        try:
            await asyncio.to_thread(report_alive, self.engine, self.worker, dead_after if may_judge else time.time())
        except SQLAlchemyError:
            self._reachable_since = None
            raise
        self._reachable_since = since or time.monotonic()
        if may_judge:
            await asyncio.to_thread(settle_orphans, self.engine)
