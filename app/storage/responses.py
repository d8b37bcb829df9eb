"""Which key and deployment each stored Responses answer belongs to."""

import time
from typing import Any

from sqlalchemy import Engine, Row, select

from app.storage.database import delete_batch, insert_new
from app.storage.schema import responses

# Providers keep a response for 30 days or more.
_KEPT_DAYS = 60


def add_response(engine: Engine, name: str, deployment: str, tokens: int) -> None:
    with engine.begin() as connection:
        row = {"id": name, "deployment": deployment, "tokens": tokens, "created": time.time()}
        connection.execute(insert_new(connection, responses, replacing=("deployment", "tokens")).values(row))


def find_response(engine: Engine, name: str) -> Row[Any] | None:
    with engine.connect() as connection:
        return connection.execute(select(responses).where(responses.c.id == name)).first()


def expire_responses(engine: Engine) -> int:
    return delete_batch(engine, responses, responses.c.created < time.time() - 86_400 * _KEPT_DAYS)
