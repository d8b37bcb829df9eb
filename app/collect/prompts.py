"""Read the prompts to collect outcomes for."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from app.chat.from_caller import parse_chat
from app.chat.request import ChatRequest
from app.collect.graders import GRADERS, gold_problem
from app.errors import ApiError
from config.errors import InputError
from models.outcomes.native import refuse_repeats
from models.outcomes.tables import Table, read_table

JUDGE = "judge"
_GOLD_COLUMNS = ("answer", "gold_answer", "golden_answer", "gold")


@dataclass(frozen=True)
class Task:
    id: str
    request: ChatRequest
    gold: str | None
    task: str
    grader: str

    @property
    def digest(self) -> str:
        """Names the conversation itself, so that an edited prompt never takes over a saved answer."""
        return hashlib.sha256(msgspec.json.encode(self.request.body["messages"], order="sorted")).hexdigest()[:24]


def read_tasks(path: Path, grader: str | None) -> list[Task]:
    """A row's own `grader` wins over the argument. A prompt that has no gold answer goes to the judge."""
    if not path.is_file():
        raise InputError(f"no prompts file at {path}")
    table = read_table(path, ())
    if "prompt" not in table and "messages" not in table:
        raise InputError(f"{path} has no column prompt or messages; found {', '.join(list(table.columns)[:12])}")
    if "prompt_id" in table:
        refuse_repeats(table, table.labels("prompt_id")[1], "prompt_id")
    gold_column = next((name for name in _GOLD_COLUMNS if name in table), "answer")
    columns = (_cells(table, name) for name in ("prompt_id", "prompt", "messages", gold_column, "task", "grader"))

    tasks: dict[str, Task] = {}
    for row, (prompt_id, prompt, messages, gold, task, own_grader) in enumerate(zip(*columns, strict=True)):
        if not (prompt.strip() or messages.strip()):
            table.refuse(row, "the prompt is empty")
        try:
            turns = msgspec.json.decode(messages) if messages.strip() else [{"role": "user", "content": prompt}]
            request = parse_chat({"model": "", "messages": turns})
        except (msgspec.DecodeError, RecursionError):
            table.refuse(row, "messages must be a JSON list of messages")
        except ApiError as error:
            table.refuse(row, error.message)
        chosen = own_grader.strip().lower() or (grader if gold.strip() else JUDGE)
        if chosen is None:
            table.refuse(row, f"say how to check its answer with --grader {'|'.join((*GRADERS, JUDGE))}")
        if chosen not in (*GRADERS, JUDGE):
            table.refuse(row, f"unknown grader {chosen!r}; choose from {', '.join((*GRADERS, JUDGE))}")
        if chosen != JUDGE and (problem := gold_problem(chosen, gold.strip() or None)):
            table.refuse(row, problem)
        made = Task(prompt_id.strip(), request, gold.strip() or None, task.strip(), chosen)
        name = made.id or made.digest
        if name in tasks and tasks[name].gold != made.gold:
            table.refuse(row, "repeats an earlier prompt with another answer")
        tasks.setdefault(name, Task(name, request, made.gold, made.task, chosen))
    return list(tasks.values())


def _cells(table: Table, column: str) -> list[str]:
    return table.texts(column) if column in table else [""] * len(table)
