"""The published layouts. The SPROUT and harness files are made here, after their descriptions."""

import json

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from config.errors import InputError
from models.outcomes.loading import load_outcomes
from models.prices import Price
from tests.support.data import SHARED, needs_shared_data, write_csv

ROUTERBENCH = [
    {"prompt": "['First turn', 'It\\'s \"two\"']", "eval_name": "chat", "a": 1.0, "b": None},
    {"prompt": "[not a list", "eval_name": "chat", "a": 0.5, "b": 0.0},
    {"prompt": "['dropped']", "eval_name": "chat", "a": None, "b": None},
]
ANSWERS = {"a|model_response": "['Yes.']", "b|model_response": "['No.']", "a|total_cost": 0.002, "b|total_cost": 0.001}


@pytest.fixture
def prices(tmp_path):
    rows = [{"model": model, "input_per_mtok": 1, "output_per_mtok": 2} for model in ("org/a", "org/b")]
    return write_csv(tmp_path / "my-prices.csv", rows)


def test_routerbench_as_csv_and_as_a_pickle_that_needs_consent(tmp_path):
    rows = [row | ANSWERS for row in ROUTERBENCH]
    pandas.DataFrame(rows).to_pickle(tmp_path / "routerbench.pkl")
    with pytest.raises(InputError, match="--allow-pickle"):
        load_outcomes(tmp_path / "routerbench.pkl")
    for path in (tmp_path / "routerbench.pkl", write_csv(tmp_path / "routerbench.csv", rows)):
        loaded = load_outcomes(path, allow_pickle=True)
        assert loaded.prompts == ['First turn\n\nIt\'s "two"', "[not a list"]
        np.testing.assert_array_equal(loaded.scores, [[1, np.nan], [0.5, 0]])
        assert loaded.costs[1].tolist() == [0.002, 0.001]


@needs_shared_data
def test_the_real_routerbench_sample_agrees_with_the_reshaped_set():
    sample, whole = (
        load_outcomes(SHARED / "formats" / "routerbench-sample.csv"),
        load_outcomes(SHARED / "routerbench-subset"),
    )
    same = whole.take(np.array([whole.prompts.index(prompt) for prompt in sample.prompts]))
    same = same.of_models([whole.models.index(model) for model in sample.models])
    np.testing.assert_array_equal(sample.scores, same.scores)
    np.testing.assert_allclose(sample.costs, same.costs, rtol=1e-3)
    np.testing.assert_allclose([p.input for p in sample.prices], [p.input for p in same.prices], rtol=0.25)


def test_sprout_shards(tmp_path, prices):
    def answer(score):
        return {"response": "r", "judge_response": "j", "score": score, "num_input_tokens": 9, "num_output_tokens": 30}

    def row(prompt, second):
        about = {"key": prompt, "dataset": "gpqa", "dataset_level": None, "dataset_idx": 0, "golden_answer": "g"}
        return about | {"prompt": prompt, "org/a": answer(0.5), "org/b": second}

    shards = tmp_path / "sprout" / "data"
    shards.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([row("one", answer(1.0))]), shards / "test-00000-of-00001.parquet")
    pq.write_table(
        pa.Table.from_pylist([row("two", None), row("three", answer(0.0))]), shards / "train-00000-of-00001.parquet"
    )
    with pytest.raises(InputError, match="no price for org/a, org/b; pass --prices"):
        load_outcomes(shards.parent)
    loaded = load_outcomes(shards.parent, prices_file=prices)
    assert (loaded.prompts, loaded.tasks[0], loaded.prices[0]) == (["one", "two", "three"], "gpqa", Price(1, 2))
    np.testing.assert_array_equal(loaded.scores, [[0.5, 1], [0.5, np.nan], [0.5, 0]])
    assert loaded.costs[0, 0] == pytest.approx(69e-6)


def write_log(folder, model, doc_ids, right, date="2024-10-01T10-00-00.1", doc_hash=str):
    (folder / model).mkdir(parents=True, exist_ok=True)
    records = [
        {
            "doc_id": doc_id,
            "doc_hash": doc_hash(doc_id),
            "arguments": {"gen_args_0": {"arg_0": f"Question {doc_id}", "arg_1": " A"}},
            "resps": [[["-1.2", "False"]]],
            "acc": 0.0,
            "acc_norm": float(doc_id in right),
        }
        for doc_id in doc_ids
    ]
    (folder / model / f"samples_leaderboard_bbh_{date}.jsonl").write_text("\n".join(map(json.dumps, records)))


def test_harness_logs_join_on_the_document_and_never_on_row_order(tmp_path, prices):
    logs = tmp_path / "logs"
    write_log(logs, "org__a", [0, 1, 2, 3], right={0, 1})
    write_log(logs, "org__b", [0, 1, 2, 3], right=set(), date="2024-01-01T10-00-00.1")
    write_log(logs, "org__b", [0, 2, 1], right={0, 1})
    loaded = load_outcomes(logs, prices_file=prices)
    assert (loaded.models, loaded.tasks[0], loaded.prompts[2]) == (["org/a", "org/b"], "leaderboard_bbh", "Question 2")
    np.testing.assert_array_equal(loaded.scores, [[1, 1], [1, 1], [0, 0], [0, np.nan]])

    write_log(logs, "org__b", [0, 1], right=set(), doc_hash=lambda doc_id: f"other {doc_id}")
    with pytest.raises(InputError, match="doc_id 0 is another document"):
        load_outcomes(logs, prices_file=prices)
