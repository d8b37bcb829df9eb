"""Fit a baseline by L-BFGS, with its penalty chosen on prompts that the fit did not see."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from models.arrays import Floats, Integers
from models.outcomes.dataset import assign_folds

# The summed loss over some rows, and its gradient.
Loss = Callable[[Floats], tuple[float, Floats]]
_PENALTIES = (30.0, 6.0, 1.2, 0.25, 0.05)
_ITERATIONS = 25


def fit_penalised(loss_on: Callable[[Integers], Loss], start: Floats, penalised: Floats, prompts: list[str]) -> Floats:
    """`penalised` is 1 for each parameter that is drawn to zero, and 0 for intercepts."""
    held_out = assign_folds(prompts, 5) == 0
    training, validation = loss_on(np.flatnonzero(~held_out)), loss_on(np.flatnonzero(held_out))

    def descend(loss: Loss, parameters: Floats, penalty: float) -> Floats:
        def objective(point: Floats) -> tuple[float, Floats]:
            value, gradient = loss(point)
            pull = penalty * penalised * point
            return value + float(pull @ point) / 2, gradient + pull

        found: Floats = minimize(objective, parameters, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}).x
        return found

    best = (np.inf, _PENALTIES[0], start)
    for penalty in _PENALTIES:
        parameters = descend(training, start, penalty)
        best = min(best, (validation(parameters)[0], penalty, parameters), key=lambda trial: trial[0])
    return descend(loss_on(np.arange(len(prompts))), best[2], best[1])
