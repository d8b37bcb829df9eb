"""Open the database that the settings name."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Insert,
    Table,
    create_engine,
    delete,
    event,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.storage.migrations import migrate
from config.errors import InputError
from config.loading import state_folder
from config.settings import Settings

_PATIENCE_SECONDS = 10
_INSERT_BATCH, _DELETE_BATCH = 64, 2000


def open_database(settings: Settings) -> Engine:
    """Errors never quote the URL, which may hold a password."""
    try:
        url = make_url(settings.database_url) if settings.database_url else _default_url(settings)
        engine = _sqlite(url) if url.get_backend_name() == "sqlite" else _postgresql(url)
        with engine.begin() as connection:
            migrate(connection)
    except (ArgumentError, ValueError):
        raise InputError(
            "database_url must look like sqlite:///carrot.db or postgresql://USER:PASSWORD@HOST/NAME"
        ) from None
    except ImportError:
        raise InputError('PostgreSQL needs the replicas extra: pip install ".[replicas]" in the checkout') from None
    except DBAPIError as error:
        raise InputError(f"cannot open the database: {str(error.orig).strip().splitlines()[0]}") from None
    return engine


def insert_new(connection: Connection, table: Table, replacing: Sequence[str] = ()) -> Insert:
    """An insert that leaves an existing row alone, but for the columns in `replacing`."""
    statement = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    if not replacing:
        return statement.on_conflict_do_nothing()
    changes = {name: statement.excluded[name] for name in replacing}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def insert_many(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows that are new, many to a statement.

    Row by row, SQLAlchemy's own work and the driver's taking and releasing of the GIL cost more than the insert.
    """
    names = list(rows[0])
    values = itemgetter(*names)
    row_marks = f"({', '.join(['?' if connection.dialect.paramstyle == 'qmark' else '%s'] * len(names))})"
    head = f"INSERT INTO {table.name} ({', '.join(table.c[name].name for name in names)}) VALUES"
    start = 0
    while start < len(rows):
        # In powers of two, so that the driver can reuse a few prepared statements.
        size = min(_INSERT_BATCH, 1 << (len(rows) - start).bit_length() - 1)
        parameters = tuple(chain.from_iterable(map(values, rows[start : start + size])))
        connection.exec_driver_sql(f"{head} {', '.join([row_marks] * size)} ON CONFLICT DO NOTHING", parameters)
        start += size


def delete_batch(engine: Engine, table: Table, condition: ColumnElement[bool]) -> int:
    """Delete a few rows, so that no lock is held for long. Return how many."""
    batch = select(table.c.id).where(condition).limit(_DELETE_BATCH)
    with engine.begin() as connection:
        return connection.execute(delete(table).where(table.c.id.in_(batch))).rowcount


def _default_url(settings: Settings) -> URL:
    return URL.create("sqlite", database=str(state_folder(settings) / "carrot.db"))


def _sqlite(url: URL) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise ValueError
    # Only its owner may read what is stored about prompts.
    Path(str(url.database)).touch(0o600)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _PATIENCE_SECONDS})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        # SQLite does not wait for this lock, so a worker that starts beside another must.
        for _ in range(20 * _PATIENCE_SECONDS):
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL")
                return
            time.sleep(0.05)

    return engine


def _postgresql(url: URL) -> Engine:
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ValueError
    url = url.set(drivername="postgresql+psycopg")
    return create_engine(
        url, hide_parameters=True, pool_pre_ping=True, connect_args={"connect_timeout": _PATIENCE_SECONDS}
    )
