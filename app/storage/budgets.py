"""Each key's spend in each period, and the holds of its requests in flight."""

import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine, delete

from app.storage.schema import holds, spend, workers
from app.storage.statements import editing_rows, insert_new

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


class Raise(NamedTuple):
    """A wish to add `more` to a request's hold, which makes it `hold`."""

    hold: Hold
    more: float
    budget: float


def raise_holds(engine: Engine, wishes: list[Raise]) -> list[tuple[bool, Balance]]:
    """Grant each wish that its budget allows, in order. The accounts are locked against all other workers."""
    answers, granted = [], []
    with engine.begin() as connection:
        with _editing_accounts(connection, ((hold.key, hold.period) for hold, *_ in wishes)) as accounts:
            for hold, more, budget in wishes:
                account = accounts[hold.key, hold.period]
                if fits := account["settled"] + account["held"] + more <= budget + _ROUNDING:
                    account["held"] += more
                    granted.append(hold._asdict())
                answers.append((fits, Balance(account["settled"], account["held"])))
        if granted:
            connection.execute(insert_new(connection, holds, replacing=("dollars", "model")), granted)
    return answers


def settle(connection: Connection, request_ids: list[str], charges: Sequence[tuple[str, str, float]]) -> None:
    """Release these requests' holds, and add each charge to its key and period."""
    releasing = delete(holds).where(holds.c.id.in_(request_ids)).returning(holds.c.key, holds.c.period, holds.c.dollars)
    released = connection.execute(releasing).all()
    with _editing_accounts(connection, ((key, period) for key, period, _ in (*charges, *released))) as accounts:
        for key, period, dollars in charges:
            accounts[key, period]["settled"] += dollars
        for key, period, dollars in released:
            accounts[key, period]["held"] -= dollars


def report_alive(engine: Engine, worker: str, silent_seconds: float) -> None:
    now = time.time()
    with engine.begin() as connection:
        connection.execute(insert_new(connection, workers, replacing=("seen",)).values(id=worker, seen=now))
        connection.execute(delete(workers).where(workers.c.seen < now - silent_seconds))


def _editing_accounts(
    connection: Connection, accounts: Iterable[tuple[str, str]]
) -> AbstractContextManager[dict[tuple[str, str], dict[str, Any]]]:
    blanks = {(key, period): {"key": key, "period": period, "settled": 0, "held": 0} for key, period in set(accounts)}
    return editing_rows(connection, spend, blanks)
