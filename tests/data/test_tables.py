"""The same outcomes, however they were saved."""

import csv
import io
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.errors import InputError
from models.outcomes.loading import load_outcomes
from tests.support.data import made_up_outcomes, tables_of, write_csv, write_folder

HEADER = "prompt,model,score,output_tokens,input_per_mtok,output_per_mtok\n"


@pytest.fixture
def outcomes():
    made = made_up_outcomes(6)
    made.scores[0, 0] = 0.25
    made.scores[1, 2] = made.output_tokens[1, 2] = np.nan
    return replace(made, prompts=['=1+1, "quoted";\nnaïve\u2028line', *made.prompts[1:]])


def assert_same(loaded, outcomes):
    for field in ("prompts", "tasks", "models", "prices"):
        assert getattr(loaded, field) == getattr(outcomes, field)
    for field in ("scores", "input_tokens", "output_tokens"):
        np.testing.assert_array_equal(getattr(loaded, field), getattr(outcomes, field))


def write_jsonl(path, rows):
    path.write_text("\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "utf-8-sig")


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)


def write_like_a_german_spreadsheet(path, rows):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=";")
    writer.writerows([["Results, by model"], [], [f" {name.replace('_', ' ').title()}" for name in rows[0]]])
    for row in rows:
        writer.writerow([str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row.values()])
        writer.writerow([""] * len(row))
    path.write_text(text.getvalue(), "utf-8-sig")


WRITERS = [
    (".csv", write_csv),
    (".jsonl", write_jsonl),
    (".parquet", write_parquet),
    (".CSV", write_like_a_german_spreadsheet),
]


@pytest.mark.parametrize(("suffix", "write"), WRITERS)
def test_a_folder_in_each_format(tmp_path, outcomes, suffix, write):
    for name, rows in tables_of(outcomes).items():
        write(tmp_path / f"{name}{suffix}", rows)
    assert_same(load_outcomes(tmp_path), outcomes)


@pytest.mark.parametrize(("suffix", "write"), WRITERS)
def test_one_flat_table_in_each_format(tmp_path, outcomes, suffix, write):
    tables = tables_of(outcomes)
    prompts, prices = (
        {row[key]: row for row in tables[name]} for name, key in (("prompts", "prompt_id"), ("prices", "model"))
    )
    write(
        tmp_path / f"all{suffix}",
        [prompts[row["prompt_id"]] | row | prices[row["model"]] for row in tables["outcomes"]],
    )
    assert_same(load_outcomes(tmp_path / f"all{suffix}"), outcomes)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("p1,small,1.5,1,1", r"outcomes\.csv, row 19: score '1\.5' is outside 0\.\.1"),
        ("p1,large,-1,1,1", "row 19: score '-1' must be a finite number"),
        ("p1,large,good,1,1", "row 19: score 'good' is not a number"),
        ("p0,small,1,1,1", "row 19: duplicate of row 2"),
        ("p1,Small,1,1,1", "row 19: model 'Small' has no price"),
        ("p99,small,1,1,1", r"row 19: prompt_id 'p99' is not in prompts\.csv"),
        (",small,1,1,1", "row 19: prompt_id is empty"),
        ("p1,large,0,5,1,1", "row 19: more cells than the header"),
        ('p1,"large,1,1,1', "row 19: a quotation mark"),
    ],
)
def test_a_bad_row_is_named(tmp_path, outcomes, row, message):
    with (write_folder(tmp_path, outcomes) / "outcomes.csv").open("a") as file:
        file.write(row.replace("p1,small,1.5", "p1,large,1.5") + "\n")
    with pytest.raises(InputError, match=message):
        load_outcomes(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + 'hi,a,1,5,"1,250",2\n', "row 2: input_per_mtok '1,250' is ambiguous"),
        (HEADER.replace(",", ";") + "hi;a;1;1.250;1;2\n", "output_tokens '1.250' is ambiguous"),
        (HEADER + "hi,a,1,5,1,2\nho,a,1,5,3,2\n", "row 3: model 'a' has another price in row 2"),
        (HEADER + "hi,a,1,5,,\n", "model 'a' has no price"),
        (HEADER + "hi,a,1,,1,1\n", "model 'a' has no output_tokens"),
        (HEADER.replace("score", "grade") + "hi,a,1,5,1,2\n", "has no column score"),
        (HEADER, "has no rows"),
        ("", "has no header row"),
        ((HEADER + "hé,a,1,5,1,2\n").encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "all.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message):
        load_outcomes(tmp_path / "all.csv")


def test_a_table_pasted_from_a_chat(tmp_path):
    (tmp_path / "all.csv").write_text(
        "```csv\n" + HEADER.replace(",", ", ") + '"a, b", m, 1, 5, 1, 2\nc, m, 0, 5, 1, 2\n```\n'
    )
    assert load_outcomes(tmp_path / "all.csv").prompts == ["a, b", "c"]


def test_numbers_as_people_type_them(tmp_path):
    (tmp_path / "all.csv").write_text(HEADER + 'a,m,TRUE,"1,250",$0.15,2\nb,m,50%,7,,\nc,m,N/A,7,,\n')
    loaded = load_outcomes(tmp_path / "all.csv")
    assert (loaded.scores.ravel().tolist(), loaded.output_tokens[0, 0], loaded.prices[0].input) == (
        [1, 0.5],
        1250,
        0.15,
    )


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1), min_size=1, max_size=5))
def test_any_prompt_text_survives_csv(texts):
    prompts = [f"<{text}>" for text in texts]
    fixed = {"model": "m", "score": 1, "output_tokens": 1, "input_per_mtok": 1, "output_per_mtok": 1}
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"prompt_id": index, "prompt": prompt} | fixed for index, prompt in enumerate(prompts)]
        assert load_outcomes(write_csv(Path(folder, "all.csv"), rows)).prompts == prompts
