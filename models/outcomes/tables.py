"""Read one table from Parquet, CSV or JSON Lines, remembering where each row came from."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from config.errors import InputError
from models.arrays import Flags, Floats, Integers
from models.files import read_json_lines, read_text

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 30
_CODE_FENCE = "```"
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_VERDICTS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, Any]
    lines: Integers
    # Files with another separator than the comma come from places where 1.234 may mean a thousand.
    continental: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, row {self.lines[row]}: {problem}")

    def refuse_any(self, bad: Flags, column: str, problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            self.refuse(row, f"{column} {str(self.columns[column][row].as_py() or '')[:60]!r} {problem}")

    def texts(self, column: str, rows: Integers | None = None) -> list[str]:
        strings = self._strings(column) if rows is None else self._strings(column).take(rows)
        return [text.replace("\r\n", "\n") for text in strings.to_pylist()]

    def labels(self, column: str) -> tuple[list[str], Integers]:
        """Return a column's distinct values in order of appearance, and each row's place among them."""
        encoded = pc.utf8_trim_whitespace(self._strings(column)).dictionary_encode()
        labels, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if "" in labels:
            self.refuse(int((codes == labels.index("")).argmax()), f"{column} is empty")
        return labels, codes

    def numbers(self, column: str, *, counts: bool = False) -> Floats:
        """Return a column as floats, with NaN for what is empty or absent. `counts` may have thousands separators."""
        if column not in self.columns:
            return np.full(len(self), np.nan)
        values = self.columns[column]
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            numbers: Floats = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        else:
            encoded = self._strings(column).dictionary_encode()
            codes = encoded.indices.to_numpy()
            parsed = []
            for code, text in enumerate(encoded.dictionary.to_pylist()):
                try:
                    parsed.append(self._parse_number(text, counts))
                except ValueError as error:
                    self.refuse(int((codes == code).argmax()), f"{column} {text[:60]!r} {error}")
            numbers = np.array(parsed)[codes]
        self.refuse_any((numbers < 0) | np.isinf(numbers), column, "must be a finite number, 0 or more")
        return numbers

    def _strings(self, column: str) -> Any:
        try:
            return self.columns[column].cast(pa.large_string()).fill_null("")
        except pa.ArrowException:
            raise InputError(f"{self.path}: column {column} must hold text or numbers") from None

    def _parse_number(self, cell: str, counts: bool) -> float:
        text = re.sub(r"[\s'\u2019$]|usd", "", cell.lower())
        if text in _BLANKS or text in _VERDICTS:
            return _VERDICTS.get(text, math.nan)
        if grouped := _GROUPED.fullmatch(text):
            if counts and grouped[1] == "," and not self.continental:
                text = text.replace(",", "")
            elif grouped[1] == "," or (counts and self.continental):
                raise ValueError("is ambiguous; write it with a decimal point and no thousands separator")
        try:
            return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise ValueError("is not a number") from None


def find_table(folder: Path, stem: str) -> Path | None:
    found = [path for path in folder.iterdir() if path.stem.lower() == stem and path.suffix.lower() in SUFFIXES]
    if len(found) > 1:
        raise InputError(f"{folder} holds {' and '.join(sorted(path.name for path in found))}; keep one of them")
    return found[0] if found else None


def read_table(path: Path, required: Collection[str]) -> Table:
    """Read a table that has at least the `required` columns, in any letter case."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: expected a file ending in {', '.join(SUFFIXES)}")
    if suffix == ".parquet":
        table = _read_parquet(path)
    elif suffix in (".csv", ".tsv"):
        table = _read_csv(path, set(required))
    else:
        table = _read_json_lines(path)
    if not len(table):
        raise InputError(f"{path} has no rows")
    require_columns(table, required)
    return table


def concatenate(shards: list[Table]) -> Table:
    """Join the shards of one table. Rows are numbered through, under the folder's name."""
    if len(shards) == 1:
        return shards[0]
    folder = shards[0].path.parent
    try:
        joined = pa.concat_tables([pa.table(shard.columns) for shard in shards], promote_options="permissive")
    except pa.ArrowException:
        raise InputError(f"the files in {folder} have different columns") from None
    return _from_arrow(folder, joined)


def require_columns(table: Table, required: Collection[str]) -> None:
    if missing := [column for column in required if column not in table]:
        raise InputError(
            f"{table.path} has no column {', '.join(missing)}; found {', '.join(list(table.columns)[:12])}"
        )


def column_name(header: str) -> str:
    """Spell the standard columns one way, and leave others alone, since they may be model names."""
    plain = re.sub(r"[\s_-]+", "", header.lower())
    return _STANDARD_COLUMNS.get(plain, header.strip())


_STANDARD_COLUMNS = {
    name.replace("_", ""): name
    for name in (
        *("prompt_id", "prompt", "task", "model", "score", "input_tokens", "output_tokens"),
        *(
            "input_per_mtok",
            "output_per_mtok",
            "eval_name",
            "messages",
            "answer",
            "gold_answer",
            "golden_answer",
            "gold",
            "grader",
        ),
    )
}


def _named(path: Path, headers: list[str], columns: list[Any]) -> dict[str, Any]:
    names = [column_name(header) for header in headers]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}")
    return {name: column for name, column in zip(names, columns, strict=True) if name}


def _read_parquet(path: Path) -> Table:
    try:
        return _from_arrow(path, pq.ParquetFile(path).read())
    except pa.ArrowException:
        raise InputError(f"{path} is not a readable Parquet file") from None


def _from_arrow(path: Path, table: Any) -> Table:
    columns = _named(path, table.column_names, [column.combine_chunks() for column in table.columns])
    return Table(path, columns, np.arange(1, table.num_rows + 1))


def _read_json_lines(path: Path) -> Table:
    return table_of_records(path, dict(read_json_lines(path)))


def table_of_records(path: Path, records: dict[int, dict[str, Any]]) -> Table:
    """Make a table from objects keyed by their row number. Cells become text, so a column may mix types."""
    rows = [{column_name(str(key)): value for key, value in record.items()} for record in records.values()]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: pa.array([_cell(row.get(name)) for row in rows], pa.large_string()) for name in names}
    return Table(path, columns, np.array(list(records), np.int64))


def _cell(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _read_csv(path: Path, required: set[str]) -> Table:
    csv.field_size_limit(2**31 - 1)
    text = io.StringIO(read_text(path), newline="")
    header_line, separator = _find_header(path, text, required)
    text.seek(0)
    # A header typed as "a, b" shows that the spaces are not part of the cells.
    spaced = f"{separator} " in next(islice(text, header_line, None))
    text.seek(0)
    reader = csv.reader(islice(text, header_line, None), delimiter=separator, skipinitialspace=spaced, strict=True)

    def numbered() -> Iterator[tuple[int, list[str]]]:
        line = header_line + 1
        try:
            for row in reader:
                yield line, row
                line = header_line + reader.line_num + 1
        except csv.Error:
            raise InputError(f"{path}, row {line}: a quotation mark is not closed or not doubled") from None

    (_, header), *records = numbered()
    rows = {}
    for line, row in records:
        if "".join(row).strip() in ("", _CODE_FENCE) or row == header:
            continue
        if "".join(row[len(header) :]).strip():
            raise InputError(f"{path}, row {line}: more cells than the header; quote cells that hold {separator!r}")
        rows[line] = row + [""] * (len(header) - len(row))
    cells = [pa.array([row[index] for row in rows.values()], pa.large_string()) for index in range(len(header))]
    return Table(path, _named(path, header, cells), np.array(list(rows), np.int64), continental=separator == ";")


def _find_header(path: Path, text: io.StringIO, required: set[str]) -> tuple[int, str]:
    """Find the line and separator that show most of the required columns, below any title."""
    best, found = (0, 0), None
    for number, line in enumerate(islice(text, _MAX_TITLE_LINES)):
        for separator in _SEPARATORS:
            names = {column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])}
            merit = (len(required & names), len(names & set(_STANDARD_COLUMNS.values())))
            if merit > best:
                best, found = merit, (number, separator)
    if found is None:
        raise InputError(
            f"{path} has no header row with the columns {', '.join(sorted(required)) or 'prompt or messages'}"
        )
    return found
