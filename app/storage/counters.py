"""Rate counters, for gateways without Valkey."""

import time

from sqlalchemy import Engine, select, update

from app.storage.database import insert_new
from app.storage.schema import counters


def count_in_window(engine: Engine, name: str, amount: int, most: int, seconds: float) -> float:
    """Count `amount` and return 0, or return the seconds until the full window ends."""
    now, mine = time.time(), counters.c.name == name
    with engine.begin() as connection:
        connection.execute(insert_new(connection, counters).values(name=name, count=0, ends=now + seconds))
        connection.execute(update(counters).where(mine, counters.c.ends <= now).values(count=0, ends=now + seconds))
        total = counters.c.count + amount
        if connection.execute(update(counters).where(mine, total <= most).values(count=total)).rowcount:
            return 0
        return max(0.001, connection.scalars(select(counters.c.ends).where(mine)).one() - now)
