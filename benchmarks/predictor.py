"""How training scales, and one decision beside the paper's KNN: python -m benchmarks.predictor DATA_ROOT

Needs Linux, GNU time and the transformers extra.
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import time_command
from models.outcomes.dataset import Outcomes
from models.outcomes.loading import load_outcomes
from models.profile_file import load_profile
from models.text import estimate_tokens
from routers.eligibility import Demand
from routers.router import Router

_TRAINING_PROMPTS = (20_000, 200_000)
_STORED_OUTCOMES = 100_000
_PROMPT_TOKENS = range(180, 221)
_ROUNDS = 10


def _spliced(outcomes: Outcomes, count: int) -> Outcomes:
    """No set is this large, so each prompt is the first half of one real prompt and the second half of another."""
    firsts, seconds = np.random.default_rng(0).integers(len(outcomes), size=(2, count))
    halves = zip(outcomes.take(firsts).prompts, outcomes.take(seconds).prompts, strict=True)
    return replace(outcomes.take(firsts), prompts=[a[: len(a) // 2] + b[len(b) // 2 :] for a, b in halves])


def _train(outcomes: Outcomes, method: str, folder: Path) -> Path:
    rows, columns = np.indices(outcomes.scores.shape).reshape(2, -1)
    figures = {"score": outcomes.scores, "input_tokens": outcomes.input_tokens, "output_tokens": outcomes.output_tokens}
    tables = {
        "prompts": {"prompt_id": np.arange(len(outcomes)), "prompt": outcomes.prompts},
        "outcomes": {"prompt_id": rows, "model": pa.array(outcomes.models).take(columns)}
        | {name: values.ravel() for name, values in figures.items()},
        "prices": {
            "model": outcomes.models,
            "input_per_mtok": [price.input for price in outcomes.prices],
            "output_per_mtok": [price.output for price in outcomes.prices],
        },
    }
    for name, table in tables.items():
        pq.write_table(pa.table(table), folder / f"{name}.parquet")
    out = folder / f"{method}-{len(outcomes)}.profile"
    carrot = Path(sys.executable).with_name("carrot")
    seconds, megabytes = time_command(carrot, "train", folder, "--method", method, "--out", out)
    size = f"{len(outcomes):,} prompts by {len(outcomes.models)} models"
    print(f"Training {method} on {size}: {seconds:.1f} s, {megabytes:,.0f} MB.", flush=True)
    return out


def _milliseconds(router: Router, prompt: str) -> float:
    started = time.perf_counter()
    router.decide(Demand(prompt, estimate_tokens(prompt)), router.estimate([prompt])[0], 0.5)
    return 1000 * (time.perf_counter() - started)


def main(data_root: Path) -> None:
    outcomes = load_outcomes(data_root / "open-llm-lb-v2")
    order = np.random.default_rng(0).permutation(len(outcomes))
    stored, others = map(outcomes.take, np.split(order, [-(-_STORED_OUTCOMES // len(outcomes.models))]))
    prompts = sorted({p for p in others.prompts if estimate_tokens(p) in _PROMPT_TOKENS} - set(stored.prompts))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        *_, largest = [_train(_spliced(stored, count), "blend", folder) for count in _TRAINING_PROMPTS]
        profiles = [_train(stored, "blend", folder), _train(stored, "knn", folder), largest]
        # Before torch is loaded, so that it sees one core.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        routers = {path.stem: Router(load_profile(path)) for path in profiles}

    times: dict[str, list[float]] = {name: [] for name in routers}
    for turn in range(_ROUNDS):
        for name, router in routers.items():
            times[name] += [_milliseconds(router, prompt) for prompt in prompts[turn::_ROUNDS]]
    print(f"One decision on one core, over {len(prompts)} unseen prompts of about 200 tokens:")
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.3f} ms, 99th percentile {np.percentile(each, 99):.2f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
