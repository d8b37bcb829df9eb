"""Penalised generalised linear models, by Newton's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, sigmoid


class Family(NamedTuple):
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]


LINEAR = Family(lambda value: value, np.ones_like)
LOGISTIC = Family(sigmoid, lambda expected: expected * (1 - expected))
# For lengths: the bill follows their mean, which the mean of their logarithms understates.
POISSON = Family(np.exp, lambda expected: expected)

_MOST_STEPS = 12
_LONGEST_MOVE, _SETTLED_MOVE = 2.0, 0.01


def fit_glm(
    family: Family, inputs: Floats, targets: Floats, prior: Floats, penalties: Floats, offsets: Floats | float = 0.0
) -> Floats:
    """Each coefficient is drawn to its `prior` with the force of its penalty."""
    coefficients = prior.astype(inputs.dtype)
    for _ in range(_MOST_STEPS):
        expected = family.mean(inputs @ coefficients + offsets).astype(inputs.dtype)
        gradient = (targets - expected).astype(inputs.dtype) @ inputs - penalties * (coefficients - prior)
        curvature = (inputs.T * family.variance(expected)) @ inputs + np.diag(penalties)
        step = np.linalg.solve(curvature, gradient).astype(inputs.dtype)
        # A full step can overshoot on an outlier, so no row's prediction may move far at once.
        move = float(np.abs(inputs @ step).max(initial=0))
        coefficients += step / max(1.0, move / _LONGEST_MOVE)
        if move < _SETTLED_MOVE:
            break
    return coefficients
