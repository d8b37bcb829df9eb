"""The paper's KNN router: average the outcomes of the k training prompts with the nearest sentence embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import faiss
import numpy as np

from config.training import TrainingOptions
from models.arrays import Floats, Integers, Tensors, prefixed, under
from models.encoders.sentence import Embedder, embedding_store, load_embedder
from models.outcomes.dataset import Outcomes, assign_folds, representative_rows
from models.predictors.interface import REFERENCE_PROMPTS, Fit, Prediction, Progress, Reference
from models.predictors.neighbours import familiar_distance, familiarity

_CHOICES_OF_K = 2 ** np.arange(1, 10)
_FOLDS = 5
_VALIDATION_PROMPTS = 8000
_CHUNK = 256


class _Memory(NamedTuple):
    vectors: Floats
    scores: Floats
    output_tokens: Floats
    # For scores, then for output lengths.
    k: Integers
    familiar_distance: Floats


class Knn:
    slow = True

    def __init__(self, embedder: Embedder, memory: _Memory) -> None:
        self._embedder = embedder
        self._memory = memory
        self._index = _index_of(memory.vectors)
        self._targets = [(values, np.nanmean(values, axis=0)) for values in (memory.scores, memory.output_tokens)]

    def predict(self, texts: Sequence[str]) -> Prediction:
        memory = self._memory
        vectors = self._embedder.embed(texts)
        distances, nearest = self._index.search(vectors, int(memory.k.max()))
        known = familiarity(distances[:, 0], float(memory.familiar_distance[0]))
        quality, output_tokens = (
            overall + known[:, None] * (_mean_of(values, nearest[:, :k], overall) - overall)
            for (values, overall), k in zip(self._targets, memory.k, strict=True)
        )
        return Prediction(quality, output_tokens, known, vectors)

    def tensors(self) -> Tensors:
        return prefixed("embedder", self._embedder.tensors()) | prefixed("memory", self._memory._asdict())


def fit(outcomes: Outcomes, options: TrainingOptions, progress: Progress) -> Fit:
    store = embedding_store(options)
    vectors = store.embed(outcomes.prompts, progress)
    folds = assign_folds(outcomes.prompts, _FOLDS)
    rows = representative_rows(outcomes.prompts, _VALIDATION_PROMPTS)
    choices = np.unique(np.minimum(_CHOICES_OF_K, len(folds) - np.bincount(folds).max()))

    distances, nearest = np.empty((len(rows), choices[-1])), np.empty((len(rows), choices[-1]), int)
    for fold in np.unique(folds[rows]):
        held, others = folds[rows] == fold, np.flatnonzero(folds != fold)
        distances[held], found = _index_of(vectors[others]).search(vectors[rows[held]], int(choices[-1]))
        nearest[held] = others[found]

    best_k, held_out = [], []
    for values in (outcomes.scores, outcomes.output_tokens):
        predictions = [_mean_of(values, nearest[:, :k], np.nanmean(values, axis=0)) for k in choices]
        best = np.argmin([np.nanmean(np.square(prediction - values[rows])) for prediction in predictions])
        best_k.append(choices[best])
        held_out.append(predictions[best])

    memory = _Memory(
        vectors,
        outcomes.scores.astype(np.float32),
        outcomes.output_tokens.astype(np.float32),
        np.array(best_k),
        np.array([familiar_distance(distances[:, 0])]),
    )
    sample = representative_rows([outcomes.prompts[row] for row in rows], REFERENCE_PROMPTS)
    return Fit(
        Knn(store, memory), Reference(held_out[0][sample], held_out[1][sample], outcomes.prompt_tokens[rows[sample]])
    )


def load(tensors: Tensors) -> Knn:
    return Knn(load_embedder(under("embedder", tensors)), _Memory(**under("memory", tensors)))


def _index_of(vectors: Floats) -> faiss.Index:
    """On unit vectors, the nearest by distance are the nearest by cosine."""
    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors)
    return index


def _mean_of(values: Floats, neighbours: Integers, overall: Floats) -> Floats:
    """A model that no neighbour has an outcome for gets its overall mean."""
    means = []
    for start in range(0, len(neighbours), _CHUNK):
        gathered = values[neighbours[start : start + _CHUNK]]
        counts = (~np.isnan(gathered)).sum(axis=1)
        means.append(np.where(counts > 0, np.nansum(gathered, axis=1) / np.maximum(counts, 1), overall))
    return np.concatenate(means)
