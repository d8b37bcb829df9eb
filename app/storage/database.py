"""Open the database that the settings name."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import (
    URL,
    Engine,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.storage.migrations import migrate
from config.errors import InputError
from config.loading import state_folder
from config.settings import Settings

_PATIENCE_SECONDS = 10
# Each connection has its own, which any other's write empties.
_SQLITE_CACHE_KIB = 512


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


def patience(engine: Engine, seconds: float) -> float | None:
    """How long a request waits for the database. A slow SQLite is only busy, not away, and has its own timeout."""
    return None if engine.dialect.name == "sqlite" else seconds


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
        connection.executescript(
            f"PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -{_SQLITE_CACHE_KIB}"
        )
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
