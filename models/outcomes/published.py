"""RouterBench and SPROUT, in the layouts in which they are published."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from config.errors import InputError
from models.arrays import Floats
from models.outcomes.dataset import Outcomes
from models.outcomes.native import complete, read_scores
from models.outcomes.tables import Table, require_columns, table_of_records
from models.prices import PER_MILLION, Price
from models.text import estimate_tokens

_COST, _RESPONSE = "|total_cost", "|model_response"


def routerbench_models(table: Table) -> list[str]:
    return [column for column in table.columns if column + _COST in table]


def sprout_models(table: Table) -> list[str]:
    return [
        name
        for name, column in table.columns.items()
        if pa.types.is_struct(column.type) and column.type.get_field_index("score") >= 0
    ]


def read_routerbench(table: Table, prices: Mapping[str, Price]) -> Outcomes:
    """RouterBench records dollars. Tokens are estimated from the texts, and unlisted prices fitted to the dollars."""
    models = routerbench_models(table)
    require_columns(table, [model + _RESPONSE for model in models])
    prompts = [_join_turns(cell) for cell in table.texts("prompt")]
    inputs = np.array([estimate_tokens(prompt) for prompt in prompts], float)
    outputs = np.column_stack(
        [[estimate_tokens(_join_turns(cell)) for cell in table.texts(model + _RESPONSE)] for model in models]
    ).astype(float)
    billed = np.column_stack([table.numbers(model + _COST) for model in models])
    scores = np.column_stack([read_scores(table, model) for model in models])
    outputs[np.isnan(scores + billed)] = np.nan
    outcomes = Outcomes(
        prompts=prompts,
        tasks=table.texts("eval_name") if "eval_name" in table else [""] * len(table),
        models=models,
        prices=[],
        scores=scores,
        input_tokens=np.repeat(inputs[:, None], len(models), axis=1),
        output_tokens=outputs,
        billed=billed,
    )
    outcomes = complete(outcomes, str(table.path))
    fitted = [prices.get(model) or _fit_price(inputs, outputs[:, i], billed[:, i]) for i, model in enumerate(models)]
    return replace(outcomes, prices=fitted)


def read_sprout(table: Table, prices: Mapping[str, Price]) -> Outcomes:
    models = sprout_models(table)
    cells = {
        f"{model}.{field.name}": values
        for model in models
        for field, values in zip(table.columns[model].type, table.columns[model].flatten(), strict=True)
    }
    flat = replace(table, columns=cells)
    outcomes = Outcomes(
        prompts=table.texts("prompt"),
        tasks=table.texts("dataset") if "dataset" in table else [""] * len(table),
        models=models,
        prices=prices_for(models, prices),
        scores=np.column_stack([read_scores(flat, f"{model}.score") for model in models]),
        input_tokens=np.column_stack([flat.numbers(f"{model}.num_input_tokens") for model in models]),
        output_tokens=np.column_stack([flat.numbers(f"{model}.num_output_tokens") for model in models]),
    )
    return complete(outcomes, str(table.path))


def prices_for(models: list[str], prices: Mapping[str, Price]) -> list[Price]:
    if missing := [model for model in models if model not in prices]:
        raise InputError(
            f"no price for {', '.join(missing)}; pass --prices FILE with model, input_per_mtok and output_per_mtok"
        )
    return [prices[model] for model in models]


def read_pickled_table(path: Path) -> Table:
    try:
        import pandas
    except ImportError:
        raise InputError(f"{path} needs pandas to open; install it beside the gateway") from None
    try:
        frame = pandas.read_pickle(path)
        records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    except Exception:  # unpickling runs the file's own code, which may raise anything
        raise InputError(f"{path} is not a pickled pandas table") from None
    return table_of_records(path, dict(enumerate(records, 1)))


def _join_turns(cell: str) -> str:
    """Unwrap a Python list of strings. Anything else is already text."""
    if not cell.startswith("["):
        return cell
    try:
        turns = ast.literal_eval(cell)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return cell
    if isinstance(turns, list) and all(isinstance(turn, str) for turn in turns):
        return "\n\n".join(turns).encode(errors="replace").decode()
    return cell


def _fit_price(inputs: Floats, outputs: Floats, billed: Floats) -> Price:
    from scipy.optimize import nnls  # half a second that other layouts can skip

    known = ~np.isnan(outputs)
    rates, _ = nnls(np.column_stack([inputs[known], outputs[known]]), billed[known] / PER_MILLION)
    return Price(*rates.tolist())
