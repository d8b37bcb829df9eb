"""Ways of writing rows that SQLite and PostgreSQL share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, Executable, Insert, Table, delete, select

_INSERT_BATCH, _DELETE_BATCH = 64, 2000
_Name = TypeVar("_Name", str, tuple[str, str])


def insert_new(connection: Connection, table: Table, replacing: tuple[str, ...] = ()) -> Insert:
    """An insert that leaves an existing row alone, but for the columns in `replacing`."""
    return _insert_new(connection.dialect.name, table, replacing)


@contextmanager
def editing_rows(
    connection: Connection, table: Table, blanks: Mapping[_Name, dict[str, Any]]
) -> Iterator[dict[_Name, dict[str, Any]]]:
    """Lock rows until the transaction ends, yield them, and write them back. A missing row starts as its blank."""
    locking = _locking(connection.dialect.name, table)
    # In one order everywhere, so that two workers cannot deadlock.
    rows = {name: connection.execute(locking, blanks[name]).one()._asdict() for name in sorted(blanks)}
    yield rows
    if rows:
        changing = tuple(column.name for column in table.c if not column.primary_key)
        connection.execute(insert_new(connection, table, changing), list(rows.values()))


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


@cache
def _insert_new(dialect: str, table: Table, replacing: tuple[str, ...]) -> Insert:
    """Building a statement takes longer than running it."""
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if not replacing:
        return statement.on_conflict_do_nothing()
    changes = {name: statement.excluded[name] for name in replacing}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


@cache
def _locking(dialect: str, table: Table) -> Executable:
    """Setting a key to itself changes nothing, and takes the row's lock."""
    return _insert_new(dialect, table, (table.primary_key.columns[0].name,)).returning(*table.c)
