"""Open DATA, whichever layout it is in."""

from pathlib import Path

from config.errors import InputError
from models.outcomes.dataset import Outcomes
from models.outcomes.harness import find_sample_logs, read_harness_logs
from models.outcomes.native import PRICE_COLUMNS, join_tables, read_prices
from models.outcomes.published import (
    read_pickled_table,
    read_routerbench,
    read_sprout,
    routerbench_models,
    sprout_models,
)
from models.outcomes.tables import concatenate, find_table, read_table, require_columns
from models.prices import Price


def load_outcomes(data: Path, *, prices_file: Path | None = None, allow_pickle: bool = False) -> Outcomes:
    """`prices_file` wins over the prices in the data."""
    if not data.exists():
        raise InputError(f"no file or folder at {data}")
    if not data.is_dir():
        return _load_files([data], _prices(prices_file), allow_pickle)

    prices = _prices(find_table(data, "prices")) | _prices(prices_file)
    prompts, outcomes = find_table(data, "prompts"), find_table(data, "outcomes")
    if prompts and outcomes:
        table = read_table(outcomes, ("prompt_id", "model", "score"))
        own_prices = read_prices(table) if "input_per_mtok" in table else {}
        return join_tables(read_table(prompts, ("prompt_id", "prompt")), table, own_prices | prices)
    if outcomes:
        return _load_files([outcomes], prices, allow_pickle)
    if logs := find_sample_logs(data):
        return read_harness_logs(logs, prices)
    if shards := sorted(data.glob("**/*-of-*.parquet")):
        return _load_files(shards, prices, allow_pickle)
    raise InputError(f"{data} should hold prompts, outcomes and prices, each as .parquet, .csv or .jsonl")


def _prices(path: Path | None) -> dict[str, Price]:
    return read_prices(read_table(path, PRICE_COLUMNS)) if path else {}


def _load_files(paths: list[Path], prices: dict[str, Price], allow_pickle: bool) -> Outcomes:
    if paths[0].suffix.lower() not in (".pkl", ".pickle"):
        table = concatenate([read_table(path, ("prompt",)) for path in paths])
    elif allow_pickle:
        table = read_pickled_table(paths[0])
        require_columns(table, ("prompt",))
    else:
        raise InputError(
            f"{paths[0]} is a pickle, which can run any code when opened; if you trust it, add --allow-pickle"
        )

    if routerbench_models(table):
        return read_routerbench(table, prices)
    if sprout_models(table):
        return read_sprout(table, prices)
    own_prices = read_prices(table) if "input_per_mtok" in table or not prices else {}
    return join_tables(table, table, own_prices | prices)
