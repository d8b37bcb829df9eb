"""Made-up outcomes with a known answer: only `large` solves the proofs, and every model the sums."""

import csv
import random
from pathlib import Path

import numpy as np
import pytest

from models.outcomes.dataset import Outcomes
from models.prices import Price

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are not beside the checkout")

PRICES = {"small": Price(0.1, 0.4), "medium": Price(1, 4), "large": Price(5, 20)}
EASY = "What is 12 plus 30? Answer with one number please."
HARD = "Prove that every compact manifold of dimension 7 admits a smooth invariant measure. Justify each lemma."
_SKILL = {"sums": (0.92, 0.95, 0.98), "proofs": (0.1, 0.5, 0.9)}


def made_up_outcomes(count=400, seed=0):
    rng = random.Random(seed)
    prompts, tasks = [], []
    for index in range(count):
        if index % 2:
            kind = rng.choice(["compact", "abelian", "projective", "finite", "connected"])
            thing = rng.choice(["manifold", "group", "variety", "scheme", "lattice"])
            has = rng.choice(["measure", "metric", "cover", "basis"])
            prompts.append(
                f"Prove that every {kind} {thing} of dimension {index} admits a smooth invariant {has}. "
                "Justify each lemma."
            )
        else:
            operation, manner = rng.choice(["plus", "minus", "times"]), rng.choice(["please", "only", "now"])
            prompts.append(f"What is {index} {operation} {rng.randrange(99)}? Answer with one number {manner}.")
        tasks.append("proofs" if index % 2 else "sums")
    numbers = np.random.default_rng(seed)
    lengths = np.array([[300.0 if task == "proofs" else 20.0] for task in tasks])
    return Outcomes(
        prompts=prompts,
        tasks=tasks,
        models=list(PRICES),
        prices=list(PRICES.values()),
        scores=(numbers.random((count, 3)) < np.array([_SKILL[task] for task in tasks])).astype(float),
        input_tokens=np.array([[len(prompt) // 4] * 3 for prompt in prompts], float),
        output_tokens=(lengths * numbers.uniform(0.7, 1.3, (count, 3))).round(),
    )


def tables_of(outcomes):
    """The three tables of a DATA folder, as lists of dicts."""
    return {
        "prompts": [
            {"prompt_id": f"p{row}", "prompt": prompt, "task": task}
            for row, (prompt, task) in enumerate(zip(outcomes.prompts, outcomes.tasks, strict=True))
        ],
        "outcomes": [
            {
                "prompt_id": f"p{row}",
                "model": outcomes.models[column],
                "score": float(outcomes.scores[row, column]),
                "input_tokens": int(outcomes.input_tokens[row, column]),
                "output_tokens": int(outcomes.output_tokens[row, column]),
            }
            for row, column in np.argwhere(~np.isnan(outcomes.scores))
        ],
        "prices": [
            {"model": model, "input_per_mtok": float(price.input), "output_per_mtok": float(price.output)}
            for model, price in zip(outcomes.models, outcomes.prices, strict=True)
        ],
    }


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_folder(folder, outcomes):
    folder.mkdir(exist_ok=True)
    for name, rows in tables_of(outcomes).items():
        write_csv(folder / f"{name}.csv", rows)
    return folder
