"""Write a collection into a DATA folder, keeping what the folder already holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from app.collect.collection import Collection
from app.collect.prompts import Task
from config.errors import InputError
from models.files import read_json_lines, write_atomically
from models.outcomes.tables import find_table

_Row = dict[str, Any]


def check_folder(folder: Path, tasks: list[Task]) -> None:
    for stem in ("prompts", "outcomes", "prices"):
        found = find_table(folder, stem)
        if found and found.name != f"{stem}.jsonl":
            raise InputError(
                f"{folder} already holds {found.name}, which collecting would not update; choose another folder"
            )
    earlier = {row.get("prompt_id"): row for row in _rows(folder / "prompts.jsonl")}
    for row in map(_prompt_row, tasks):
        before = earlier.get(row["prompt_id"], row)
        if (before.get("prompt"), before.get("messages")) != (row["prompt"], row.get("messages")):
            raise InputError(
                f"prompt_id {row['prompt_id']!r} is another prompt in {folder}; give it a new id or folder"
            )


def write_folder(folder: Path, collection: Collection) -> None:
    """JSON Lines, not CSV, so that no spreadsheet takes a prompt for a formula. Outcomes go last."""
    prices = [
        {"model": m.name, "input_per_mtok": m.price.input, "output_per_mtok": m.price.output} for m in collection.models
    ]
    _merge(folder / "prompts.jsonl", list(map(_prompt_row, collection.tasks)), lambda row: row.get("prompt_id"))
    _merge(folder / "prices.jsonl", prices, lambda row: row.get("model"))
    outcomes = [outcome._asdict() for outcome in collection.outcomes()]
    _merge(folder / "outcomes.jsonl", outcomes, lambda row: (row.get("prompt_id"), row.get("model")))


def _prompt_row(task: Task) -> _Row:
    """`prompt` is what the router reads of a conversation."""
    question, messages = task.request.demand.question or "(no text)", task.request.body["messages"]
    row = {"prompt_id": task.id, "prompt": question, "task": task.task, "answer": task.gold, "grader": task.grader}
    return row if messages == [{"role": "user", "content": question}] else row | {"messages": messages}


def _rows(path: Path) -> list[_Row]:
    return [row for _, row in read_json_lines(path)] if path.exists() else []


def _merge(path: Path, rows: list[_Row], key: Callable[[_Row], object]) -> None:
    merged: dict[object, _Row] = {}
    for row in (*_rows(path), *rows):
        merged[key(row)] = merged.get(key(row), {}) | row
    write_atomically(path, b"".join(msgspec.json.encode(row) + b"\n" for row in merged.values()))
