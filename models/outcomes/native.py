"""The gateway's own layout: prompts, outcomes and prices, as three tables or as one."""

from collections.abc import Mapping

import numpy as np

from config.errors import InputError
from models.arrays import Floats, Integers
from models.outcomes.dataset import Outcomes
from models.outcomes.tables import Table, require_columns
from models.prices import Price
from models.text import estimate_tokens

PRICE_COLUMNS = ("model", "input_per_mtok", "output_per_mtok")


def read_prices(table: Table) -> dict[str, Price]:
    """Read a price list, or the price columns of a flat table, where a model's price may repeat or be left empty."""
    require_columns(table, PRICE_COLUMNS)
    models, codes = table.labels("model")
    rates = np.column_stack([table.numbers("input_per_mtok"), table.numbers("output_per_mtok")])
    prices = {}
    for code, model in enumerate(models):
        rows = np.flatnonzero((codes == code) & ~np.isnan(rates).any(axis=1))
        if len(rows):
            if (different := (rates[rows] != rates[rows[0]]).any(axis=1)).any():
                table.refuse(
                    rows[different.argmax()], f"model {model!r} has another price in row {table.lines[rows[0]]}"
                )
            prices[model] = Price(*rates[rows[0]].tolist())
    return prices


def read_scores(table: Table, column: str = "score") -> Floats:
    scores = table.numbers(column)
    table.refuse_any(scores > 1, column, "is outside 0..1")
    return scores


def join_tables(prompts: Table, outcomes: Table, prices: Mapping[str, Price]) -> Outcomes:
    """Join on prompt_id. A flat table is passed as both tables, and may identify its prompts by their text."""
    require_columns(outcomes, ("model", "score", "output_tokens"))
    key = "prompt_id" if "prompt_id" in prompts else "prompt"
    ids, texts, tasks = _distinct_prompts(prompts, key, may_repeat=prompts is outcomes)

    outcome_ids, id_codes = outcomes.labels(key)
    row_of = {prompt_id: row for row, prompt_id in enumerate(ids)}
    rows = np.array([row_of.get(prompt_id, -1) for prompt_id in outcome_ids])[id_codes]
    outcomes.refuse_any(rows < 0, key, f"is not in {prompts.path.name}")

    models, columns = outcomes.labels("model")
    outcomes.refuse_any(np.array([model not in prices for model in models])[columns], "model", "has no price")
    refuse_repeats(outcomes, rows * len(models) + columns, "prompt and model")

    def spread(values: Floats) -> Floats:
        matrix = np.full((len(ids), len(models)), np.nan)
        matrix[rows, columns] = values
        return matrix

    return complete(
        Outcomes(
            prompts=texts,
            tasks=tasks,
            models=models,
            prices=[prices[model] for model in models],
            scores=spread(read_scores(outcomes)),
            input_tokens=spread(outcomes.numbers("input_tokens", counts=True)),
            output_tokens=spread(outcomes.numbers("output_tokens", counts=True)),
        ),
        str(outcomes.path),
    )


def complete(outcomes: Outcomes, source: str) -> Outcomes:
    """Drop prompts that have no score, estimate missing input counts, and refuse a model with nothing to learn."""
    for name, values in (("score", outcomes.scores), ("output_tokens", outcomes.output_tokens)):
        if (empty := np.isnan(values + outcomes.scores).all(axis=0)).any():
            raise InputError(f"{source}: model {outcomes.models[empty.argmax()]!r} has no {name} in any row")
    outcomes = outcomes.take(np.flatnonzero(~np.isnan(outcomes.scores).all(axis=1)))
    for row in np.flatnonzero(np.isnan(outcomes.input_tokens).any(axis=1)):
        counts = outcomes.input_tokens[row]
        missing = np.isnan(counts)
        counts[missing] = estimate_tokens(outcomes.prompts[row]) if missing.all() else counts[~missing].mean()
    return outcomes


def refuse_repeats(table: Table, keys: Integers, what: str) -> None:
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    if (repeated := first[places] != np.arange(len(keys))).any():
        row = int(repeated.argmax())
        table.refuse(row, f"duplicate of row {table.lines[first[places[row]]]} (same {what})")


def _distinct_prompts(table: Table, key: str, *, may_repeat: bool) -> tuple[list[str], list[str], list[str]]:
    ids, codes = table.labels(key)
    if not may_repeat:
        refuse_repeats(table, codes, key)
    first = np.unique(codes, return_index=True)[1]
    text_codes = table.labels("prompt")[1]
    table.refuse_any(text_codes != text_codes[first][codes], key, "names two different prompts")
    tasks = [task.strip() for task in table.texts("task", first)] if "task" in table else [""] * len(ids)
    return ids, table.texts("prompt", first), tasks
