"""The CARROT rule on a predictor, and the variants that swap one of its estimates for something else."""

import numpy as np

from models.predictors.interface import Prediction, Progress
from models.predictors.methods import DEFAULT_METHOD
from routers.evaluation.fold import Fold, Sweep, sweep


def carrot(method: str, fold: Fold, progress: Progress) -> Sweep:
    return sweep(*fold.fitted(method, progress), fold.test.prompt_tokens)


def constant_cost(fold: Fold, progress: Progress) -> Sweep:
    """RouterBench's router: predicted quality, but each model's mean cost whatever the prompt."""
    costs = np.tile(fold.train_costs.mean(axis=0), (len(fold.test), 1))
    return sweep(*fold.fitted(DEFAULT_METHOD, progress), np.zeros(len(fold.test)), costs)


def true_cost(fold: Fold, progress: Progress) -> Sweep:
    router, prediction = fold.fitted(DEFAULT_METHOD, progress)
    predicted = router.costs(fold.test.prompt_tokens, prediction.output_tokens)
    costs = fold.test.costs
    return sweep(router, prediction, fold.test.prompt_tokens, np.where(np.isnan(costs), predicted, costs))


def oracle(fold: Fold, progress: Progress) -> Sweep:
    """Sees each answer's score and cost. Where an outcome is missing, it looks elsewhere."""
    router, prediction = fold.fitted(DEFAULT_METHOD, progress)
    test = fold.test
    known = Prediction(np.nan_to_num(test.scores, nan=-1), prediction.output_tokens, np.ones(len(test)))
    costs = np.nan_to_num(test.costs, nan=2 * float(np.nanmax(fold.train.costs)))
    return Sweep(sweep(router, known, np.zeros(len(test)), costs).choices)
