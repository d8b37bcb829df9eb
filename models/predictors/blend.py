"""The default predictor.

A ridge regression reads a prompt's terms, meaning, shape and FAISS neighbours and predicts a few factors: shared
difficulty, the main differences between models, and answer length. Each model's quality blends a linear reading of
the factors, a logistic one, and the neighbours' own scores.
"""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import faiss
import numpy as np

from models.arrays import Floats, Integers, Tensors, clamp, prefixed, under
from models.encoders.static import TERM_COUNT, WINDOW_CHARACTERS, StaticEncoder, batches
from models.predictors.interface import Prediction
from models.predictors.neighbours import Neighbours, closeness, familiarity
from models.predictors.question import endings

_LINEAR_SHARE, _LOGISTIC_SHARE, _NEIGHBOUR_SHARE = 0.4, 0.5, 0.1
# A shorter ending must be this much nearer to the training prompts to be worth the words that it drops.
_LONGER_READING_MARGIN = 0.1


class Weights(NamedTuple):
    """Where a matrix has a column for each outcome, all the models' scores come first, then their output lengths."""

    # Features to factors. Only terms that training saw have a row.
    term_ids: Integers
    terms: Floats
    dense: Floats
    neighbours: Floats
    factor_offsets: Floats
    # Factors to each model's linear score, logit of score and log of output length. The last row is the intercept.
    heads: Floats
    neighbour_outcomes: Floats
    mean_outcomes: Floats
    longest_outputs: Floats
    # A short training prompt's length in characters.
    short_prompt: Floats


class ReadOut:
    """From factors to outcomes. Constants are folded into matrices, so that it takes few NumPy calls."""

    def __init__(self, heads: Floats, longest_outputs: Floats) -> None:
        count = len(longest_outputs)
        self._logits, self._log_lengths = np.s_[:, count : 2 * count], np.s_[:, 2 * count :]
        # The logistic reading of x is (1 + tanh(x / 2)) / 2.
        halved = heads * np.repeat([1, 0.5, 1], count)
        lows = np.repeat([0, -np.inf, -np.inf], count)
        highs = np.concatenate([np.repeat([1, np.inf], count), np.log(np.maximum(longest_outputs, 1e-30))])
        shares = np.kron([[_LINEAR_SHARE, 0], [_LOGISTIC_SHARE / 2, 0], [0, 1 - _NEIGHBOUR_SHARE]], np.eye(count))
        self._constants = [part.astype(np.float32) for part in (halved[:-1], halved[-1], lows, highs, shares)]
        self._floor = np.repeat([_LOGISTIC_SHARE / 2, 0], count)

    def neighbours_part(self, neighbour_outcomes: Floats) -> Floats:
        return _NEIGHBOUR_SHARE * neighbour_outcomes + self._floor

    def __call__(self, factors: Floats, neighbours_part: Floats) -> Floats:
        slopes, intercepts, lows, highs, shares = self._constants
        readings = clamp(factors.dot(slopes) + intercepts, lows, highs)
        logits, log_lengths = readings[self._logits], readings[self._log_lengths]
        np.tanh(logits, logits)
        np.exp(log_lengths, log_lengths)
        return readings.dot(shares) + neighbours_part


class _Readings(NamedTuple):
    outcomes: Floats
    # To the nearest group of training prompts.
    distances: Floats
    positions: Floats


class Blend:
    slow = False

    def __init__(self, encoder: StaticEncoder, neighbours: Neighbours, weights: Weights) -> None:
        self._encoder = encoder
        self._neighbours = neighbours
        # The terms are kept only in the table below, where their ids are the row numbers.
        self._weights = weights._replace(terms=np.empty(0))
        self._term_factors = np.zeros((TERM_COUNT, weights.terms.shape[1]), np.float32)
        self._term_factors[weights.term_ids] = weights.terms
        self._read_out = ReadOut(weights.heads, weights.longest_outputs)
        # The neighbours' weights sum to 1, so the offsets can ride on them.
        self._by_neighbour = np.hstack(
            [weights.neighbours + weights.factor_offsets, self._read_out.neighbours_part(weights.neighbour_outcomes)],
            dtype=np.float32,
        )

    def predict(self, texts: Sequence[str]) -> Prediction:
        familiar = self._neighbours.familiar_distance
        readings = outcomes, distances, positions = self._read(texts)
        doubtful = {
            row: tails
            for row, distance in enumerate(distances.tolist())
            if (distance > familiar or len(texts[row]) > WINDOW_CHARACTERS)
            and (tails := endings(texts[row], int(self._weights.short_prompt[0])))
        }
        if doubtful:
            self._prefer_familiar_endings(readings, doubtful)
        known, overall = familiarity(distances, familiar), self._weights.mean_outcomes
        outcomes = overall + known[:, None] * (outcomes - overall)
        count = len(overall) // 2
        return Prediction(outcomes[:, :count], outcomes[:, count:], known, positions)

    def _prefer_familiar_endings(self, readings: _Readings, tails_by_row: dict[int, list[str]]) -> None:
        """A long or unfamiliar prompt may be a familiar question behind context."""
        of_tails = self._read(list(chain.from_iterable(tails_by_row.values())))
        distances = enumerate(of_tails.distances.tolist())
        for row, tails in tails_by_row.items():
            own = dict(islice(distances, len(tails)))
            near_enough = min(own.values()) + _LONGER_READING_MARGIN
            if readings.distances[row] > near_enough:
                longest = next(index for index, distance in own.items() if distance <= near_enough)
                for kept, better in zip(readings, of_tails, strict=True):
                    kept[row] = better[longest]

    def _read(self, texts: Sequence[str]) -> _Readings:
        parts = list(map(self._read_batch, batches(texts)))
        return parts[0] if len(parts) == 1 else _Readings._make(map(np.concatenate, zip(*parts, strict=True)))

    def _read_batch(self, texts: Sequence[str]) -> _Readings:
        weights = self._weights
        encoding = self._encoder.encode(texts)
        positions = encoding.position()
        distances, groups = self._neighbours.search(positions)
        from_neighbours = (closeness(distances)[:, None] @ self._by_neighbour.take(groups, 0))[:, 0]
        count = len(weights.factor_offsets)
        factors = encoding.terms.times(self._term_factors) + encoding.dense().dot(weights.dense)
        factors += from_neighbours[:, :count]
        return _Readings(self._read_out(factors, from_neighbours[:, count:]), distances[:, 0], positions)

    def tensors(self) -> Tensors:
        terms = self._term_factors[self._weights.term_ids].astype(np.float16)
        return (
            prefixed("encoder", self._encoder.tensors())
            | prefixed("neighbours", self._neighbours.tensors())
            | prefixed("weights", self._weights._replace(terms=terms)._asdict())
        )


def load(tensors: Tensors) -> Blend:
    # Starting threads costs more than one request's search.
    faiss.omp_set_num_threads(1)
    return Blend(
        StaticEncoder.load(under("encoder", tensors)),
        Neighbours.load(under("neighbours", tensors)),
        Weights(**under("weights", tensors)),
    )
