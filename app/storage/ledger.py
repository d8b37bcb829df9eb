"""The ledger's rows: adding each exactly once, and reading them."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Engine, Row, case, delete, func, select, true

from app.storage.budgets import settle
from app.storage.ids import day_of, id_at, time_of
from app.storage.schema import answers, holds, ledger, workers
from app.storage.statements import delete_batch, insert_many, insert_new

# The worker died before it could write the row, so the hold counts as spent.
LOST = "lost"
GROUPS = ("key", "model", "day")
_SUMS = ("input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens", "cost")
_WHOLE_NUMBERS = ("requests", "unanswered", *_SUMS[:-1])


def add_rows(engine: Engine, rows: list[dict[str, Any]]) -> None:
    """Rows that are there already are skipped, so a spool can be replayed any number of times."""
    budgeted = {row["id"]: row for row in rows if row["budget_period"]}
    with engine.begin() as connection:
        if not budgeted:
            insert_many(connection, ledger, rows)
            return
        # A worker that was only cut off, not dead, brings the real figures after all.
        real = [request_id for request_id, row in budgeted.items() if row["status"] != LOST]
        guessed = delete(ledger).where(ledger.c.id.in_(real), ledger.c.status == LOST)
        charges = [
            tuple(row)
            for row in connection.execute(guessed.returning(ledger.c.key, ledger.c.budget_period, -ledger.c.cost))
        ]
        added = connection.scalars(insert_new(connection, ledger).returning(ledger.c.id), rows)
        charges += [(row["key"], row["budget_period"], row["cost"]) for id_ in added if (row := budgeted.get(id_))]
        settle(connection, list(budgeted), charges)


def settle_orphans(engine: Engine) -> None:
    """Settle the holds of dead workers as estimated spend, and free those whose request is in the ledger already."""
    orphaned = (
        holds.c.worker.not_in(select(workers.c.id)) | select(ledger.c.id).where(ledger.c.id == holds.c.id).exists()
    )
    with engine.connect() as connection:
        found = connection.execute(select(holds).where(orphaned).limit(1000)).all()
    blank = {column.name: None if column.nullable else column.type.python_type() for column in ledger.columns}
    rows = [
        blank
        | {"id": hold.id, "day": day_of(time_of(hold.id)), "key": hold.key, "model": hold.model, "status": LOST}
        | {
            "cost": hold.dollars,
            "baseline_cost": hold.dollars,
            "estimated": True,
            "budget_period": hold.period,
            "detail": "{}",
        }
        for hold in found
    ]
    if rows:
        add_rows(engine, rows)


def expire_rows(engine: Engine, retention_days: float) -> int:
    return delete_batch(engine, ledger, ledger.c.id < id_at(time.time() - 86_400 * retention_days))


def latest_rows(engine: Engine, key: str | None, before: str, limit: int) -> Sequence[Row[Any]]:
    return _with_scores(engine, _of(key) & (ledger.c.id < before), limit)


def find_row(engine: Engine, key: str | None, request_id: str) -> Row[Any] | None:
    return next(iter(_with_scores(engine, _of(key) & (ledger.c.id == request_id), 1)), None)


def totals(
    engine: Engine, key: str | None, groups: Sequence[str], first_day: str, last_day: str
) -> list[dict[str, Any]]:
    """Spend by some of `GROUPS`."""
    figures = (
        func.count().label("requests"),
        func.sum(case((ledger.c.status == "answered", 0), else_=1)).label("unanswered"),
        *(func.sum(ledger.c[name]).label(name) for name in _SUMS),
        func.sum(case((ledger.c.estimated, ledger.c.cost), else_=0.0)).label("estimated_cost"),
        func.sum(ledger.c.baseline_cost - ledger.c.cost).label("estimated_savings"),
    )
    # The index ledger_totals holds all of this in this order, so no row is read and nothing large is sorted.
    # The concatenation keeps SQLite from preferring the index by key.
    finest = ledger.c["day", "key", "model", "baseline"]
    wanted = ledger.c.day.between(first_day, last_day) & (true() if key is None else ledger.c.key.concat("") == key)
    parts = select(*finest, *figures).where(wanted).group_by(*finest).subquery()
    by = [parts.c[group] for group in groups]
    query = select(*by, *(func.sum(parts.c[each.name]).label(each.name) for each in figures), parts.c.baseline)
    with engine.connect() as connection:
        rows = connection.execute(query.group_by(*by, parts.c.baseline).order_by(*by, parts.c.baseline)).mappings()
        # PostgreSQL sums whole numbers as decimals.
        return [{**row, **{name: int(row[name]) for name in _WHOLE_NUMBERS}} for row in rows]


def graded_quality(engine: Engine, key: str | None, start: float) -> list[dict[str, Any]]:
    """Predicted beside observed quality, for each model's graded answers."""
    means = (func.avg(ledger.c.predicted_quality).label("predicted"), func.avg(answers.c.score).label("observed"))
    query = select(ledger.c.model, func.count().label("graded"), *means).join_from(
        answers, ledger, ledger.c.id == answers.c.id
    )
    query = query.where(_of(key), answers.c.graded >= start, ledger.c.predicted_quality.is_not(None))
    with engine.connect() as connection:
        return [row._asdict() for row in connection.execute(query.group_by(ledger.c.model).order_by(ledger.c.model))]


def _of(key: str | None) -> ColumnElement[bool]:
    return true() if key is None else ledger.c.key == key


def _with_scores(engine: Engine, condition: ColumnElement[bool], limit: int) -> Sequence[Row[Any]]:
    query = select(ledger, answers.c.score).outerjoin(answers, answers.c.id == ledger.c.id).where(condition)
    with engine.connect() as connection:
        return connection.execute(query.order_by(ledger.c.id.desc()).limit(limit)).all()
