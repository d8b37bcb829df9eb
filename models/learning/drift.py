"""Models whose scores move suddenly. Both functions take each graded answer's model and residual, oldest first."""

import numpy as np

from models.arrays import Flags, Floats, Integers

# The standard deviation of a score from 0 to 1 is at most this.
_SPREAD = 0.5
# A score counts half after this many newer grades of any model.
_HALF_LIFE = 250
_SHIFT_STANDARD_ERRORS = 3
# Higher, because thousands of stretches are compared.
_EPISODE_STANDARD_ERRORS = 4.5
_BOUNDARIES, _MOST_EPISODES = 200, 3


def shifts(models: Integers, residuals: Floats, count: int) -> Floats:
    """How far each model has lately been from its usual level, where that is beyond chance.

    Once a fallen model is no longer used, the evidence fades, its shift lapses, and it is tried again.
    """
    recency = 0.5 ** (np.arange(len(residuals))[::-1] / _HALF_LIFE)
    weight = np.bincount(models, recency, count) + 1e-9
    moved = np.bincount(models, recency * residuals, count) / weight
    return np.where(np.abs(moved) * np.sqrt(weight) > _SPREAD * _SHIFT_STANDARD_ERRORS, moved, 0).round(3)


def episodes(models: Integers, residuals: Floats) -> Flags:
    """Mark the stretches in which a model was unlike itself, so that an outage is not held against it for good.

    The shorter side counts as the episode, so a lasting change takes over once most of the model's answers show it.
    """
    unusual = np.zeros(len(models), bool)
    for model in np.unique(models):
        for _ in range(_MOST_EPISODES):
            rows = np.flatnonzero((models == model) & ~unusual)
            marks = np.unique(np.linspace(0, len(rows), _BOUNDARIES).astype(int))
            sums = np.append(0, (residuals[rows] - residuals[rows].mean()).cumsum())[marks]
            inside = np.abs(marks - marks[:, None])
            surprise = np.abs(sums - sums[:, None]) / np.sqrt(inside * (1 - inside / len(rows)) + 1) / _SPREAD
            if surprise.max() < _EPISODE_STANDARD_ERRORS:
                break
            start, end = np.sort(marks[list(np.unravel_index(surprise.argmax(), surprise.shape))])
            stretch = rows[start:end]
            unusual[stretch if 2 * len(stretch) <= len(rows) else np.setdiff1d(rows, stretch)] = True
    return unusual
