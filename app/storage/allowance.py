"""The daily cap on what exploring, shadowing and judging may spend, shared by all workers."""

import time

from sqlalchemy import Engine, select, update

from app.storage.ids import day_of
from app.storage.schema import learning_spend
from app.storage.statements import insert_new


def today() -> str:
    return day_of(time.time())


def reserve(engine: Engine, day: str, dollars: float, cap: float) -> bool:
    total = learning_spend.c.dollars + dollars
    with engine.begin() as connection:
        connection.execute(insert_new(connection, learning_spend).values(day=day, dollars=0))
        change = update(learning_spend).where(learning_spend.c.day == day, total <= cap).values(dollars=total)
        return bool(connection.execute(change).rowcount)


def settle(engine: Engine, day: str, difference: float) -> None:
    """Add the real cost less what was reserved."""
    total = learning_spend.c.dollars + difference
    with engine.begin() as connection:
        connection.execute(update(learning_spend).where(learning_spend.c.day == day).values(dollars=total))


def spent(engine: Engine, day: str) -> float:
    with engine.connect() as connection:
        return connection.scalar(select(learning_spend.c.dollars).where(learning_spend.c.day == day)) or 0.0
