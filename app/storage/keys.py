"""Callers' keys, stored as hashes."""

import hashlib
import re
import secrets
import time

from sqlalchemy import Engine, select, update

from app.keys.policy import KEY_NAME, OPERATOR, Key, Policy, period_at
from app.storage.schema import keys, spend
from app.storage.statements import insert_new
from config.errors import InputError


def hash_key(key: bytes) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key).hexdigest()


def create_key(engine: Engine, name: str, policy: Policy) -> str:
    if not re.fullmatch(KEY_NAME, name) or name == OPERATOR:
        raise InputError(f"a key's name is up to 64 letters, digits, _, - or @, and is not {OPERATOR!r}")
    key = f"carrot-{secrets.token_urlsafe(32)}"
    row = {"name": name, "sha256": hash_key(key.encode()), "policy": policy.model_dump_json(), "created": time.time()}
    with engine.begin() as connection:
        if connection.scalar(insert_new(connection, keys).values(row).returning(keys.c.name)) is None:
            raise InputError(f"there is a key named {name!r} already")
    return key


def read_keys(engine: Engine) -> dict[str, Key]:
    """Every key by its hash, revoked ones too."""
    periods = {kind: period_at(kind, time.time()) for kind in ("day", "month")}
    current = select(spend).where(spend.c.period.in_([period.name for period in periods.values()]))
    found = {}
    with engine.connect() as connection:
        spent = {(row.key, row.period): row.settled for row in connection.execute(current)}
        for row in connection.execute(select(keys).order_by(keys.c.created)):
            policy = Policy.model_validate_json(row.policy)
            period = periods[policy.period]
            found[row.sha256] = Key(
                row.name, policy, row.created, row.revoked, spent.get((row.name, period.name), 0), period.elapsed
            )
    return found


def describe(key: Key) -> dict[str, object]:
    spent = None if key.policy.budget is None else key.spent
    return {"name": key.name, **key.policy.model_dump(), "spent": spent, "created": key.created, "revoked": key.revoked}


def revoke_key(engine: Engine, name: str) -> None:
    with engine.begin() as connection:
        if not connection.execute(update(keys).where(keys.c.name == name).values(revoked=time.time())).rowcount:
            raise InputError(f"there is no key named {name!r}")
