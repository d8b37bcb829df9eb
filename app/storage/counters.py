"""Rate counters, for gateways without Valkey."""

import time
from typing import NamedTuple

from sqlalchemy import Engine

from app.storage.schema import counters
from app.storage.statements import editing_rows


class Count(NamedTuple):
    name: str
    amount: int
    most: int


def count_in_windows(engine: Engine, seconds: float, counts: list[Count]) -> list[float]:
    """For each, count its amount and give 0, or give the seconds until its full window ends."""
    now, waits = time.time(), []
    blanks = {count.name: {"name": count.name, "count": 0, "ends": 0} for count in counts}
    with engine.begin() as connection, editing_rows(connection, counters, blanks) as windows:
        for name, amount, most in counts:
            window = windows[name]
            if window["ends"] <= now:
                window.update(count=0, ends=now + seconds)
            fits = window["count"] + amount <= most
            window["count"] += amount if fits else 0
            waits.append(0 if fits else max(0.001, window["ends"] - now))
    return waits
