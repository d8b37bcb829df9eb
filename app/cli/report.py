"""`carrot report`."""

import csv
import sys
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from app.cli.terminal import print_table
from app.storage.database import open_database
from app.storage.ledger import GROUPS, totals
from config.errors import InputError
from config.loading import load_settings

_FIGURES = (
    *("requests", "unanswered", "input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens"),
    *("cost", "estimated_cost", "estimated_savings"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def report(
    config: Path, by: list[str] | None, since: str | None, until: str | None, key: str | None, form: str
) -> None:
    groups = list(dict.fromkeys(part.strip() for each in by or GROUPS for part in each.split(",")))
    if not set(groups) <= set(GROUPS):
        raise InputError(f"--by takes {', '.join(GROUPS)}")
    first, last = _day(since, "--since", date.min), _day(until, "--until", date.max)
    rows = totals(open_database(load_settings(config)), key, groups, first, last)
    if form == "json":
        print(msgspec.json.encode(rows).decode())
    elif form == "csv":
        writer = csv.DictWriter(sys.stdout, [*groups, *_FIGURES, "baseline"], lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    else:
        _print(groups, rows)


def _day(given: str | None, option: str, default: date) -> str:
    try:
        return (date.fromisoformat(given) if given else default).isoformat()
    except ValueError:
        raise InputError(f"{option} takes a date as YYYY-MM-DD") from None


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _print(groups: list[str], rows: list[dict[str, Any]]) -> None:
    total = {name: sum(row[name] for row in rows) for name in _FIGURES} | {groups[0]: "total"}
    print_table(
        (
            *groups,
            ">requests",
            ">unanswered",
            ">input tokens",
            ">output tokens",
            ">cost ($)",
            ">est. savings ($)",
            "against",
        ),
        (
            (
                *(row.get(group, "") for group in groups),
                *(f"{row[name]:,}" for name in _FIGURES[:4]),
                *(f"{row[name]:.6f}" for name in ("cost", "estimated_savings")),
                row.get("baseline", ""),
            )
            for row in (*rows, total)
        ),
    )
    print("\nSavings are estimates: the same tokens at the baseline model's prices, less the cost. Days are UTC.")
    if total["estimated_cost"]:
        print(f"${total['estimated_cost']:.6f} of the cost is estimated, where upstreams reported no usage.")
