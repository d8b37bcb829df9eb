"""The static encoder: a prompt's weighted terms, its pooled token vector and its shape, without a neural network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Tensors, prefixed, under, unit_rows
from models.encoders.token_table import TokenTable
from models.text import count_byte_kinds

# The question comes last, so the encoder reads the end of a prompt.
WINDOW_CHARACTERS = 2400
_TERM_BITS = 17
TERM_COUNT = 1 << _TERM_BITS
_PAIR_MULTIPLIER = 40507
_SHAPE_BINS = np.arange(-3, 3.1, 0.75, dtype=np.float32)
# Keeps a feature that hardly varied in training from dwarfing the others when it does.
_LEAST_SHAPE_SPREAD = 0.3


class SparseRows(NamedTuple):
    """Rows in CSR form. For the few rows of a request this is quicker than SciPy, and starts sooner."""

    values: Floats
    indices: Integers
    offsets: Integers

    def times(self, matrix: Floats) -> Floats:
        product = np.empty((len(self.offsets) - 1, matrix.shape[1]), np.float32)
        for row, (start, end) in enumerate(pairwise(self.offsets.tolist())):
            product[row] = self.values[start:end] @ matrix.take(self.indices[start:end], axis=0).astype(
                np.float32, copy=False
            )
        return product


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

    @classmethod
    def fit(cls, table: TokenTable, texts: Sequence[str]) -> "StaticEncoder":
        frequencies = np.zeros(TERM_COUNT)
        for start in range(0, len(texts), 4096):
            frequencies += np.bincount(_count_terms(table, texts[start : start + 4096])[1], minlength=TERM_COUNT)
        weights = np.sqrt(1 + np.log((len(texts) + 1) / (np.maximum(frequencies, 2) + 1))).astype(np.float16)
        shapes = _shapes(texts)
        return cls(table, weights, np.stack([shapes.mean(axis=0), np.maximum(shapes.std(axis=0), _LEAST_SHAPE_SPREAD)]))

    def encode(self, texts: Sequence[str]) -> Encoding:
        rows, terms, counts = _count_terms(self._table, texts)
        values = (1 + np.log(counts, dtype=np.float32)) * self._term_weights.take(terms)
        values /= np.sqrt(np.bincount(rows, values * values)).take(rows)
        offsets = rows.searchsorted(np.arange(len(texts) + 1))

        is_token = terms < len(self._table.codes)
        ids = terms[is_token]
        weights = values[is_token] * self._table.scales.take(ids)
        tokens = SparseRows(weights, ids, rows[is_token].searchsorted(np.arange(len(texts) + 1)))
        shape = (_shapes(texts) - self._shape_scale[0]) / self._shape_scale[1]
        return Encoding(SparseRows(values, terms, offsets), unit_rows(tokens.times(self._table.codes)), shape)

    def tensors(self) -> Tensors:
        own: Tensors = {"term_weights": self._term_weights.astype(np.float16), "shape_scale": self._shape_scale}
        return own | prefixed("table", self._table.tensors)

    @classmethod
    def load(cls, tensors: Tensors) -> "StaticEncoder":
        return cls(TokenTable(under("table", tensors)), tensors["term_weights"], tensors["shape_scale"])


def _count_terms(table: TokenTable, texts: Sequence[str]) -> tuple[Integers, Integers, Integers]:
    """Return the row, term and count of each distinct term of each text, sorted by row."""
    tokenized = [table.tokenize(text[-WINDOW_CHARACTERS:]) for text in texts]
    tokens = np.concatenate(tokenized, dtype=np.int64)
    rows = np.arange(len(texts)).repeat([len(ids) for ids in tokenized]) << _TERM_BITS
    vocabulary = len(table.codes)
    pairs = vocabulary + (tokens[:-1] * _PAIR_MULTIPLIER + tokens[1:]) % (TERM_COUNT - vocabulary)
    keys = np.concatenate([rows | tokens, (rows[1:] | pairs)[rows[1:] == rows[:-1]]])
    keys, counts = np.unique(keys, return_counts=True)
    return keys >> _TERM_BITS, keys & (TERM_COUNT - 1), counts


def _shapes(texts: Sequence[str]) -> Floats:
    counts = np.array([count_byte_kinds(text[-WINDOW_CHARACTERS:].strip()) for text in texts], np.float32)
    return np.log1p(counts)
