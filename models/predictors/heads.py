"""The blend's second stage: from predicted factors to one model's score or output length."""

from collections.abc import Callable

import numpy as np

from models.arrays import Floats, logit, sigmoid

_NEWTON_STEPS = 8
_LINEAR_PENALTY = 40.0
_SCORE_PENALTY = 2.0
_LENGTH_PENALTY = 10.0


def fit_linear_head(factors: Floats, scores: Floats, slopes: Floats, mean: float) -> Floats:
    """Filled-in scores flatten a model's `slopes`; refitting on the observed ones restores them."""
    return _fit(factors, scores, np.append(slopes, mean), _LINEAR_PENALTY, lambda value: value, np.ones_like)


def fit_score_head(factors: Floats, scores: Floats, slopes: Floats, mean: float) -> Floats:
    """Logistic regression that stays near the linear `slopes` unless the observed scores say otherwise."""
    centre = min(max(mean, 0.02), 0.98)
    prior = np.append(slopes / max(centre * (1 - centre), 0.1), logit(np.array(centre)))
    return _fit(factors, scores, prior, _SCORE_PENALTY, sigmoid, lambda expected: expected * (1 - expected))


def fit_length_head(factors: Floats, lengths: Floats, slopes: Floats, mean: float) -> Floats:
    """Poisson regression, since the bill follows the mean length, which the mean of the logarithms understates."""
    scale = max(mean, 1e-6)
    head = _fit(factors, lengths / scale, np.append(slopes, 0), _LENGTH_PENALTY, np.exp, lambda expected: expected)
    head[-1] += np.log(scale)
    return head


def _fit(
    factors: Floats,
    targets: Floats,
    prior: Floats,
    penalty: float,
    link: Callable[[Floats], Floats],
    variance: Callable[[Floats], Floats],
) -> Floats:
    seen = ~np.isnan(targets)
    inputs = np.column_stack([factors[seen], np.ones(seen.sum())])
    stiffness = np.diag([penalty] * factors.shape[1] + [1.0])
    head = prior.astype(float)
    for _ in range(_NEWTON_STEPS):
        expected = link(inputs @ head)
        gradient = inputs.T @ (targets[seen] - expected) - stiffness @ (head - prior)
        step = np.linalg.solve((inputs.T * variance(expected)) @ inputs + stiffness, gradient)
        # A full Newton step can overshoot on an outlier, so no row's prediction may move far at once.
        head += step / max(1.0, float(np.abs(inputs @ step).max(initial=0)) / 2)
    return head
