"""Each key's spend in each period, and the holds of its requests in flight."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, Engine, delete, select, update

from app.storage.database import insert_new
from app.storage.schema import holds, spend, workers

# Sums of dollars carry rounding errors far below this.
_ROUNDING = 1e-9


class Hold(NamedTuple):
    id: str
    key: str
    period: str
    dollars: float
    model: str
    worker: str


class Balance(NamedTuple):
    settled: float
    held: float


def raise_hold(engine: Engine, hold: Hold, more: float, budget: float) -> tuple[bool, Balance]:
    """Add `more` to a hold if the budget allows. One conditional update decides, for all workers."""
    account = (spend.c.key == hold.key, spend.c.period == hold.period)
    with engine.begin() as connection:
        connection.execute(insert_new(connection, spend).values(key=hold.key, period=hold.period, settled=0, held=0))
        fits = spend.c.settled + spend.c.held + more <= budget + _ROUNDING
        granted = bool(
            connection.execute(update(spend).where(*account, fits).values(held=spend.c.held + more)).rowcount
        )
        if granted:
            upsert = insert_new(connection, holds, replacing=("dollars", "model"))
            connection.execute(upsert.values(hold._asdict()))
        return granted, Balance(*connection.execute(select(spend.c.settled, spend.c.held).where(*account)).one())


def settle(connection: Connection, request_ids: list[str], charges: Iterable[tuple[str, str, float]]) -> None:
    """Release these requests' holds, and add each charge to its key and period."""
    changes: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for key, period, dollars in charges:
        changes[key, period][0] += dollars
    released = delete(holds).where(holds.c.id.in_(request_ids)).returning(holds.c.key, holds.c.period, holds.c.dollars)
    for key, period, dollars in connection.execute(released).all():
        changes[key, period][1] += dollars
    # In one order everywhere, so that two workers cannot deadlock.
    for (key, period), (charged, freed) in sorted(changes.items()):
        change = update(spend).where(spend.c.key == key, spend.c.period == period)
        connection.execute(change.values(settled=spend.c.settled + charged, held=spend.c.held - freed))


def report_alive(engine: Engine, worker: str, silent_seconds: float) -> None:
    now = time.time()
    with engine.begin() as connection:
        connection.execute(insert_new(connection, workers, replacing=("seen",)).values(id=worker, seen=now))
        connection.execute(delete(workers).where(workers.c.seen < now - silent_seconds))
