"""The stored answers: writing, grading, reading for a refit, and deleting."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Engine, Row, func, select, update

from app.storage.ids import id_at
from app.storage.schema import answers
from app.storage.statements import delete_batch, insert_many

BY_CALLER, BY_MODEL = "caller", "model"
# Lengths are far less noisy than scores.
_LATEST_FOR_LENGTHS = 3000
_LEARNED_FROM = (
    "id",
    "caller",
    "model",
    "probability",
    "features",
    "input_tokens",
    "output_tokens",
    "cut_short",
    "score",
)


def add_answers(engine: Engine, rows: list[dict[str, Any]]) -> None:
    with engine.begin() as connection:
        insert_many(connection, answers, rows)


def grade_answer(engine: Engine, request_id: str, caller: str, score: float, labelled_by: str) -> bool:
    """A later grade replaces an earlier one, except that a judge's never replaces the caller's."""
    change = update(answers).where(answers.c.id == request_id, answers.c.caller == caller)
    if labelled_by == BY_MODEL:
        change = change.where(answers.c.score.is_(None))
    values = {"score": score, "labelled_by": labelled_by, "graded": func.coalesce(answers.c.graded, time.time())}
    with engine.begin() as connection:
        return bool(connection.execute(change.values(values)).rowcount)


def latest_answers(engine: Engine, profile: str, callers: Sequence[str], most: int) -> list[Row[Any]]:
    """The `most` latest graded answers and the latest of any kind, oldest first."""
    usable = select(*answers.c[_LEARNED_FROM]).limit(most)
    usable = usable.where(answers.c.profile == profile, answers.c.caller.in_(callers), answers.c.features.is_not(None))
    graded = usable.where(answers.c.graded.is_not(None)).order_by(answers.c.graded.desc())
    with engine.connect() as connection:
        found = {
            row.id: row
            for query in (graded, usable.order_by(answers.c.id.desc()).limit(_LATEST_FOR_LENGTHS))
            for row in connection.execute(query)
        }
    return [found[request_id] for request_id in sorted(found)]


def count_since(engine: Engine, since: float, most: int) -> tuple[int, int]:
    """How many answers were graded, and how many given, counting no further than `most`."""
    with engine.connect() as connection:
        graded, given = (
            connection.scalar(select(func.count()).select_from(select(answers.c.id).where(new).limit(most).subquery()))
            for new in (answers.c.graded > since, answers.c.id > id_at(since))
        )
    return graded or 0, given or 0


def busiest_callers(engine: Engine, among_latest: int) -> list[str]:
    latest = select(answers.c.caller).order_by(answers.c.id.desc()).limit(among_latest).subquery()
    with engine.connect() as connection:
        return list(connection.scalars(select(latest.c.caller).group_by(latest.c.caller).order_by(func.count().desc())))


def observed_choices(engine: Engine) -> Sequence[Row[Any]]:
    """For observe mode: requests and dollars, by the model that answered and the one that would have."""
    pair = (answers.c.model, answers.c.would_choose)
    sums = (func.sum(column).label(column.name) for column in answers.c["cost", "predicted_cost", "would_cost"])
    query = select(*pair, func.count().label("requests"), *sums).where(answers.c.would_choose.is_not(None))
    with engine.connect() as connection:
        return connection.execute(query.group_by(*pair).order_by(*pair)).all()


def expire_answers(engine: Engine, retention_days: float, most_ungraded: int) -> int:
    """Delete one batch of each kind of surplus. Return how many rows went."""
    with engine.connect() as connection:
        newest_surplus = connection.scalar(
            select(answers.c.id).order_by(answers.c.id.desc()).offset(most_ungraded).limit(1)
        )
    deleted = delete_batch(engine, answers, answers.c.id < id_at(time.time() - 86_400 * retention_days))
    if newest_surplus:
        deleted += delete_batch(engine, answers, (answers.c.id <= newest_surplus) & answers.c.graded.is_(None))
    return deleted


def forget_caller(engine: Engine, caller: str) -> int:
    total = 0
    while deleted := delete_batch(engine, answers, answers.c.caller == caller):
        total += deleted
    return total
