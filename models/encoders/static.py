"""The static encoder: a prompt's weighted terms, its pooled token vector and its shape, without a neural network."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Tensors, prefixed, under
from models.encoders.token_table import TokenTable
from models.text import count_byte_kinds

# The question comes last, so the encoder reads the end of a prompt.
WINDOW_CHARACTERS = 2400
_TERM_BITS = 17
TERM_COUNT = 1 << _TERM_BITS
_PAIR_MULTIPLIER = 40507
_MOST_TEXTS = 1024
_ROW_KEYS = np.arange(_MOST_TEXTS + 1, dtype=np.intc) << _TERM_BITS
_OUTER_KEYS = np.array([-1, _ROW_KEYS[-1]], np.intc)
_SHAPE_BINS = np.arange(-3, 3.1, 0.75, dtype=np.float32)
# Keeps a feature that hardly varied in training from dwarfing the others when it does.
_LEAST_SHAPE_SPREAD = 0.3


class SparseRows(NamedTuple):
    """Rows in CSR form. For the few rows of a request this is quicker than SciPy, and starts sooner."""

    values: Floats
    indices: Integers
    offsets: list[int]

    def times(self, matrix: Floats) -> Floats:
        values, indices, offsets = self
        return np.array([values[a:b].dot(matrix.take(indices[a:b], 0)) for a, b in pairwise(offsets)])


class Encoding(NamedTuple):
    # TF-IDF of tokens and hashed token pairs.
    terms: SparseRows
    # The weighted mean of the token vectors, at unit length.
    meaning: Floats
    # Standardised log counts of each kind of character.
    shape: Floats

    def dense(self) -> Floats:
        """The meaning, and the shape in soft bins so that a linear model can bend with it."""
        bins = np.exp(-np.square(self.shape[:, :, None] - _SHAPE_BINS)).reshape(len(self.shape), -1)
        return np.concatenate([self.meaning, 0.25 * bins], axis=1)

    def position(self) -> Floats:
        """Where the prompt lies for the neighbour search: alike prompts share both subject and shape."""
        return np.concatenate([self.meaning, 0.25 * self.shape], axis=1)


class StaticEncoder:
    def __init__(self, table: TokenTable, term_weights: Floats, shape_scale: Floats) -> None:
        self._table = table
        self._term_weights = term_weights.astype(np.float32)
        self._shape_scale = shape_scale.astype(np.float32)
        self._shape_mean, self._shape_spread = self._shape_scale
        # The keys at which each row's tokens begin, and its pairs.
        self._bounds = (_ROW_KEYS[:, None] + np.array([0, len(table.codes)], np.intc)).ravel()

    @classmethod
    def fit(cls, table: TokenTable, texts: Sequence[str]) -> "StaticEncoder":
        frequencies = np.zeros(TERM_COUNT)
        for batch in batches(texts):
            frequencies += np.bincount(_count_terms(table, batch)[0] & (TERM_COUNT - 1), minlength=TERM_COUNT)
        weights = np.sqrt(1 + np.log((len(texts) + 1) / (np.maximum(frequencies, 2) + 1))).astype(np.float16)
        shapes = _shapes(texts)
        return cls(table, weights, np.stack([shapes.mean(axis=0), np.maximum(shapes.std(axis=0), _LEAST_SHAPE_SPREAD)]))

    def encode(self, texts: Sequence[str]) -> Encoding:
        """For one of `batches`. With one prompt the time goes on the number of NumPy calls, so they are kept few."""
        keys, counts = _count_terms(self._table, texts)
        terms = np.bitwise_and(keys, TERM_COUNT - 1, dtype=np.intp)
        values = (1 + np.log(counts, dtype=np.float32)) * self._term_weights.take(terms)
        scaled = values * self._table.scales.take(terms, mode="clip")
        bounds = keys.searchsorted(self._bounds[: 2 * len(texts) + 1]).tolist()
        offsets, meanings = bounds[::2], []
        for (start, end), pairs_start in zip(pairwise(offsets), bounds[1::2], strict=True):
            codes = self._table.codes.take(terms[start:pairs_start], 0).astype(np.float32)
            meanings.append(_to_unit_length(scaled[start:pairs_start].dot(codes)))
            _to_unit_length(values[start:end])
        shape = (_shapes(texts) - self._shape_mean) / self._shape_spread
        return Encoding(SparseRows(values, terms, offsets), np.array(meanings), shape)

    def tensors(self) -> Tensors:
        own: Tensors = {"term_weights": self._term_weights.astype(np.float16), "shape_scale": self._shape_scale}
        return own | prefixed("table", self._table.tensors)

    @classmethod
    def load(cls, tensors: Tensors) -> "StaticEncoder":
        return cls(TokenTable(under("table", tensors)), tensors["term_weights"], tensors["shape_scale"])


def batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[start : start + _MOST_TEXTS] for start in range(0, len(texts), _MOST_TEXTS))


def _count_terms(table: TokenTable, texts: Sequence[str]) -> tuple[Integers, Integers]:
    """Return the sorted key and the count of each distinct term of each text. A key is a row's bits, then a term's."""
    tokenized = [table.tokenize(text[-WINDOW_CHARACTERS:]) for text in texts]
    tokens = tokenized[0] if len(texts) == 1 else np.concatenate(tokenized)
    vocabulary = len(table.codes)
    pairs = vocabulary + (tokens[:-1] * _PAIR_MULTIPLIER + tokens[1:]) % (TERM_COUNT - vocabulary)
    if len(texts) > 1:
        rows = _ROW_KEYS[: len(texts)].repeat([len(ids) for ids in tokenized])
        tokens, pairs = rows | tokens, (rows[1:] | pairs)[rows[1:] == rows[:-1]]
    # As np.unique with counts, in fewer calls.
    keys = np.concatenate([tokens, pairs, _OUTER_KEYS])
    keys.sort()
    ends = (keys[1:] != keys[:-1]).nonzero()[0]
    return keys.take(ends[1:]), ends[1:] - ends[:-1]


def _to_unit_length(vector: Floats) -> Floats:
    vector *= 1 / sqrt(float(vector.dot(vector)) + 1e-12)
    return vector


def _shapes(texts: Sequence[str]) -> Floats:
    return np.log1p(np.array([count_byte_kinds(text[-WINDOW_CHARACTERS:].strip()) for text in texts], np.float32))
