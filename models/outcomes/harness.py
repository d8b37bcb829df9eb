"""Per-sample logs of lm-evaluation-harness: `MODEL/samples_TASK_DATE.jsonl` for each model and task."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from config.errors import InputError
from models.files import read_json_lines
from models.outcomes.dataset import Outcomes
from models.outcomes.native import complete
from models.outcomes.published import prices_for
from models.prices import Price
from models.text import estimate_tokens

_FILE_NAME = re.compile(r"samples_(?P<task>.+?)(_\d{4}-\d\d-\d\dT[\d.:-]+)?\.jsonl?")
# The leaderboard's own choice comes first where a task logs several.
_METRICS = ("acc_norm", "prompt_level_strict_acc", "exact_match", "acc")


class _Sample(NamedTuple):
    prompt: str
    document: str | None
    score: float
    output_tokens: int


def find_sample_logs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/**/samples_*.json*") if _FILE_NAME.fullmatch(path.name))


def read_harness_logs(logs: list[Path], prices: Mapping[str, Price]) -> Outcomes:
    """Join on task and doc_id: rows are stored worker by worker, so their order differs between models."""
    # Names sort by date, so a model's latest run of a task wins.
    latest = {(log.parent.name.replace("__", "/"), _task(log)): log for log in logs}
    models = list(dict.fromkeys(model for model, _ in latest))
    documents: dict[tuple[str, str], dict[int, _Sample]] = {}
    for (model, task), log in latest.items():
        for doc_id, sample in _read_log(log).items():
            answers = documents.setdefault((task, doc_id), {})
            if sample.document and any(other.document not in (None, sample.document) for other in answers.values()):
                raise InputError(f"{log}: doc_id {doc_id} is another document in the other models' logs (see doc_hash)")
            answers[models.index(model)] = sample

    ordered = sorted(documents.items())
    values = np.full((3, len(ordered), len(models)), np.nan)
    for row, (_, answers) in enumerate(ordered):
        for column, sample in answers.items():
            values[:, row, column] = sample.score, estimate_tokens(sample.prompt), sample.output_tokens
    outcomes = Outcomes(
        # Each model's copy is wrapped in its own chat template; the shortest has the least of it.
        prompts=[min((sample.prompt for sample in answers.values()), key=len) for _, answers in ordered],
        tasks=[task for (task, _), _ in ordered],
        models=models,
        prices=prices_for(models, prices),
        scores=values[0],
        input_tokens=values[1],
        output_tokens=values[2],
    )
    return complete(outcomes, str(logs[0].parent.parent))


def _task(log: Path) -> str:
    return _FILE_NAME.sub(r"\g<task>", log.name)


def _read_log(log: Path) -> dict[str, _Sample]:
    samples: dict[str, _Sample] = {}
    first_filter = None
    for line, record in read_json_lines(log):
        # A task with several answer filters logs every document once for each.
        first_filter = first_filter or record.get("filter")
        if record.get("filter") != first_filter:
            continue
        try:
            doc_id, sample = str(record["doc_id"]), _sample(record)
        except (KeyError, IndexError, TypeError, ValueError, StopIteration):
            raise InputError(
                f"{log}, row {line}: expected doc_id, arguments, resps and a score from 0 to 1 ({', '.join(_METRICS)})"
            ) from None
        if doc_id in samples:
            raise InputError(f"{log}, row {line}: duplicate doc_id {doc_id}")
        samples[doc_id] = sample
    return samples


def _sample(record: dict[str, Any]) -> _Sample:
    arguments = record["arguments"]
    prompt = arguments["gen_args_0"]["arg_0"] if isinstance(arguments, dict) else arguments[0][0]
    score = float(next(record[metric] for metric in (*_METRICS, *record.get("metrics", ())) if metric in record))
    if not 0 <= score <= 1 or not isinstance(prompt, str):
        raise ValueError
    # Multiple-choice tasks log likelihoods and generate nothing.
    response = record["resps"][0][0]
    return _Sample(prompt, record.get("doc_hash"), score, estimate_tokens(response) if isinstance(response, str) else 0)
