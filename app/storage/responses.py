"""Which key and deployment each stored Responses answer belongs to."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Engine, Row, select

from app.storage.schema import responses
from app.storage.statements import delete_batch, insert_new

# Providers keep a response for 30 days or more.
_KEPT_DAYS = 60


class Stored(NamedTuple):
    id: str
    deployment: str
    tokens: int


def add_responses(engine: Engine, stored: list[Stored]) -> list[Stored]:
    # In one order everywhere, so that two workers cannot deadlock.
    rows = [each._asdict() | {"created": time.time()} for each in sorted(stored, key=lambda each: each.id)]
    with engine.begin() as connection:
        connection.execute(insert_new(connection, responses, replacing=("deployment", "tokens")), rows)
    return stored


def find_response(engine: Engine, name: str) -> Row[Any] | None:
    with engine.connect() as connection:
        return connection.execute(select(responses).where(responses.c.id == name)).first()


def expire_responses(engine: Engine) -> int:
    return delete_batch(engine, responses, responses.c.created < time.time() - 86_400 * _KEPT_DAYS)
