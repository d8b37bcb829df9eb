"""Ridge regression on many features, with a cross-validated penalty for each target."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Flags, Floats, Integers
from models.predictors.interface import Progress

_PENALTIES = np.geomspace(0.25, 4096, 22)
_STEPS = 48
# Enough to choose penalties and fit the second stage; further folds of a large set would only cost time.
_ENOUGH_VALIDATION_ROWS = 8000


class Design(NamedTuple):
    sparse: Any
    dense: Floats

    def weights(self, duals: Floats) -> tuple[Floats, Floats]:
        return self.sparse.T @ duals, self.dense.T @ duals

    def kernel_times(self, duals: Floats) -> Floats:
        sparse, dense = self.weights(duals)
        product: Floats = self.sparse @ sparse + self.dense @ dense
        return product


class RidgeFit(NamedTuple):
    sparse_weights: Floats
    dense_weights: Floats
    validated: Flags
    # Predictions for the validated rows, each from a fit that left its fold out.
    held_out: Floats


class _Krylov:
    """A Lanczos basis for each target. One basis solves the dual problem for every penalty.

    The solution is the predictions for the rows left out of `training`, or the duals if there are none.
    """

    def __init__(self, design: Design, targets: Floats, training: Flags) -> None:
        mask = training[:, None].astype(np.float32)
        steps, width = min(_STEPS, int(training.sum())), targets.shape[1]
        left_out = np.flatnonzero(~training)
        self._rows = np.empty((width, steps, len(left_out) or len(targets)), np.float32)
        tridiagonal = np.zeros((width, steps + 1, steps + 1))
        vector, start_norms = _normalise(targets * mask)
        previous, beta = np.zeros_like(vector), np.zeros(width, np.float32)
        for step in range(steps):
            product = design.kernel_times(vector)
            self._rows[:, step] = (product[left_out] if len(left_out) else vector).T
            product = product * mask - beta * previous
            alpha = (product * vector).sum(axis=0)
            previous, (vector, beta) = vector, _normalise(product - alpha * vector)
            tridiagonal[:, step, step], tridiagonal[:, step + 1, step] = alpha, beta
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(tridiagonal[:, :steps, :steps])
        self._start = self._eigenvectors[:, 0] * start_norms[:, None]

    def solve(self, penalties: Floats) -> Floats:
        """`penalties` has a row for each target. The result is indexed by target, penalty and data row."""
        scaled = self._start[:, None] / (self._eigenvalues[:, None] + penalties[:, :, None])
        solutions: Floats = (scaled @ self._eigenvectors.transpose(0, 2, 1)).astype(np.float32) @ self._rows
        return solutions


def _normalise(columns: Floats) -> tuple[Floats, Floats]:
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.maximum(norms, 1e-12), norms


def fit_ridge(design: Design, targets: Floats, folds: Integers, progress: Progress) -> RidgeFit:
    """`targets` are centred."""
    targets = targets.astype(np.float32)
    width = targets.shape[1]
    used = int(np.searchsorted(np.bincount(folds).cumsum(), _ENOUGH_VALIDATION_ROWS)) + 1
    used = min(used, int(folds.max()) + 1)

    def validate(fold: int) -> Floats:
        return _Krylov(design, targets, folds != fold).solve(np.tile(_PENALTIES, (width, 1)))

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as threads:
        whole = threads.submit(_Krylov, design, targets, folds >= 0)
        paths = []
        for path in threads.map(validate, range(used)):
            paths.append(path)
            progress(len(paths) / (used + 1))

    rows = np.concatenate([np.flatnonzero(folds == fold) for fold in range(used)])
    predictions = np.concatenate(paths, axis=2)[:, :, rows.argsort()]
    validated = folds < used
    best = np.square(predictions - targets[validated].T[:, None]).sum(axis=2).argmin(axis=1)
    duals = whole.result().solve(_PENALTIES[best, None])[:, 0].T
    return RidgeFit(*design.weights(np.ascontiguousarray(duals)), validated, predictions[np.arange(width), best].T)
