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


def totals(engine: Engine, key: str | None, groups: Sequence[str], start: float, end: float) -> list[dict[str, Any]]:
    """Spend from `start` up to `end`, by some of `GROUPS`."""
    by = [ledger.c[group] for group in groups]
    query = select(
        *by,
        func.count().label("requests"),
        func.sum(case((ledger.c.status == "answered", 0), else_=1)).label("unanswered"),
        *(func.sum(ledger.c[name]).label(name) for name in _SUMS),
        func.sum(case((ledger.c.estimated, ledger.c.cost), else_=0.0)).label("estimated_cost"),
        func.sum(ledger.c.baseline_cost - ledger.c.cost).label("estimated_savings"),
        ledger.c.baseline,
    )
    query = query.where(_of(key), ledger.c.id >= id_at(start), ledger.c.id < id_at(end))
    with engine.connect() as connection:
        rows = connection.execute(query.group_by(*by, ledger.c.baseline).order_by(*by, ledger.c.baseline))
        # PostgreSQL sums whole numbers as decimals.
        return [row._asdict() | {name: int(row._mapping[name]) for name in _SUMS[:-1]} for row in rows]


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
