"""The blend's second stage: from predicted factors to one model's score or output length.

Each head stays near the `slopes` that the first stage implies unless the outcomes say otherwise.
"""

import numpy as np

from models.arrays import Floats, logit
from models.predictors.glm import LINEAR, LOGISTIC, POISSON, Family, fit_glm

_LINEAR_PENALTY = 40.0
_SCORE_PENALTY = 2.0
_LENGTH_PENALTY = 10.0


def fit_linear_head(factors: Floats, scores: Floats, slopes: Floats, mean: float) -> Floats:
    """Filled-in scores flatten a model's `slopes`; refitting on the observed ones restores them."""
    return _fit(LINEAR, factors, scores, np.append(slopes, mean), _LINEAR_PENALTY)


def fit_score_head(factors: Floats, scores: Floats, slopes: Floats, mean: float) -> Floats:
    centre = min(max(mean, 0.02), 0.98)
    prior = np.append(slopes / max(centre * (1 - centre), 0.1), logit(np.array(centre)))
    return _fit(LOGISTIC, factors, scores, prior, _SCORE_PENALTY)


def fit_length_head(factors: Floats, lengths: Floats, slopes: Floats, mean: float) -> Floats:
    scale = max(mean, 1e-6)
    head = _fit(POISSON, factors, lengths / scale, np.append(slopes, 0), _LENGTH_PENALTY)
    head[-1] += np.log(scale)
    return head


def _fit(family: Family, factors: Floats, targets: Floats, prior: Floats, penalty: float) -> Floats:
    seen = ~np.isnan(targets)
    inputs = np.column_stack([factors[seen], np.ones(seen.sum())])
    return fit_glm(family, inputs, targets[seen], prior, np.array([penalty] * factors.shape[1] + [1.0]))
