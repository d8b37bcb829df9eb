"""Outcomes as dense arrays: a row for each prompt, a column for each model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Floats, Integers
from models.prices import PER_MILLION, Price


@dataclass(frozen=True)
class Outcomes:
    """What was not observed is NaN."""

    prompts: list[str]
    tasks: list[str]
    models: list[str]
    prices: list[Price]
    scores: Floats
    input_tokens: Floats
    output_tokens: Floats
    # Set only where the source recorded dollars, which then count instead of tokens times price.
    billed: Floats | None = None

    def __len__(self) -> int:
        return len(self.prompts)

    @property
    def costs(self) -> Floats:
        if self.billed is not None:
            return self.billed
        inputs, outputs = np.array([(price.input, price.output) for price in self.prices]).T
        costs: Floats = PER_MILLION * (self.input_tokens * inputs + self.output_tokens * outputs)
        return costs

    @property
    def prompt_tokens(self) -> Floats:
        """Each prompt's size, averaged over the models' tokenizers."""
        sizes: Floats = np.nanmean(self.input_tokens, axis=1)
        return sizes

    def take(self, rows: Integers) -> "Outcomes":
        return replace(
            self,
            prompts=[self.prompts[row] for row in rows],
            tasks=[self.tasks[row] for row in rows],
            scores=self.scores[rows],
            input_tokens=self.input_tokens[rows],
            output_tokens=self.output_tokens[rows],
            billed=None if self.billed is None else self.billed[rows],
        )

    def of_models(self, columns: list[int]) -> "Outcomes":
        return replace(
            self,
            models=[self.models[column] for column in columns],
            prices=[self.prices[column] for column in columns],
            scores=self.scores[:, columns],
            input_tokens=self.input_tokens[:, columns],
            output_tokens=self.output_tokens[:, columns],
            billed=None if self.billed is None else self.billed[:, columns],
        )

    def sample(self, size: int) -> "Outcomes":
        return self.take(representative_rows(self.prompts, size))


def text_hashes(prompts: Sequence[str]) -> Integers:
    digests = (hashlib.sha256(prompt.encode()).digest() for prompt in prompts)
    return np.array([int.from_bytes(digest[:6]) for digest in digests], np.int64)


def representative_rows(prompts: Sequence[str], most: int) -> Integers:
    """Pick prompts at random, yet the same ones on every run, whatever the order of the rows."""
    return np.sort(np.argsort(text_hashes(prompts), kind="stable")[:most])


def assign_folds(prompts: Sequence[str], count: int) -> Integers:
    """Deal prompts into equal folds by their text, so that a repeated prompt is never on both sides of a split."""
    return np.unique(text_hashes(prompts), return_inverse=True)[1] % count
