"""Callers' keys, stored as hashes."""

import hashlib
import re
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Engine, insert, select, update
from sqlalchemy.exc import IntegrityError

from app.storage.schema import keys
from config.errors import InputError

# Whoever holds CARROT_API_KEY, or calls a gateway that has no key at all.
OPERATOR = "operator"


class Key(NamedTuple):
    name: str
    sha256: str
    trusted: bool
    created: float
    revoked: float | None


def hash_key(key: bytes) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key).hexdigest()


def create_key(engine: Engine, name: str, trusted: bool) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w@-]{0,63}", name, re.ASCII) or name == OPERATOR:
        raise InputError(f"a key's name is up to 64 letters, digits, _, - or @, and is not {OPERATOR!r}")
    key = f"carrot-{secrets.token_urlsafe(32)}"
    try:
        with engine.begin() as connection:
            connection.execute(
                insert(keys).values(Key(name, hash_key(key.encode()), trusted, time.time(), None)._asdict())
            )
    except IntegrityError:
        raise InputError(f"there is a key named {name!r} already") from None
    return key


def list_keys(engine: Engine) -> list[Key]:
    with engine.connect() as connection:
        return [Key(*row) for row in connection.execute(select(keys).order_by(keys.c.created))]


def revoke_key(engine: Engine, name: str) -> None:
    with engine.begin() as connection:
        if not connection.execute(update(keys).where(keys.c.name == name).values(revoked=time.time())).rowcount:
            raise InputError(f"there is no key named {name!r}")
