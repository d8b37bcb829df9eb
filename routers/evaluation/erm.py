"""Direct empirical risk minimisation: for each weight, a classifier trained to pick the model of least risk."""

from functools import partial

import numpy as np
from scipy.special import softmax

from models.arrays import Floats, Integers
from models.encoders.static import StaticEncoder, batches
from models.encoders.token_table import base_table
from models.predictors.interface import Progress
from routers.evaluation.descent import Loss, fit_penalised
from routers.evaluation.fold import WEIGHTS, Fold, Sweep
from routers.evaluation.metrics import Curve, upper_hull

_TRAINED_WEIGHTS = 12


def erm(fold: Fold, progress: Progress) -> Sweep:
    encoder = StaticEncoder.fit(base_table(), fold.train.prompts)
    train, test = (
        np.concatenate([encoder.encode(batch).dense() for batch in batches(part.prompts)])
        for part in (fold.train, fold.test)
    )
    centre = train.mean(axis=0)
    train, test = (np.column_stack([part - centre, np.ones(len(part), np.float32)]) for part in (train, test))
    shape = (train.shape[1], len(fold.train.models))
    penalised = np.ones(shape)
    # A light pull on the intercepts too, or the policy settles on one model before it has looked at the prompts.
    penalised[-1] = 0.1

    choices = []
    for slope in _prices_of_quality(fold):
        utility = fold.train_scores - slope * fold.train_costs
        advantage = utility - utility.mean(axis=1, keepdims=True)
        loss_on = partial(_expected_risk, train, advantage.astype(np.float32))
        policy = fit_penalised(loss_on, np.zeros(shape).ravel(), penalised.ravel(), fold.train.prompts)
        choices.append((test @ policy.reshape(shape)).argmax(axis=1))
        progress(len(choices) / _TRAINED_WEIGHTS)
    return Sweep(np.array(choices)[np.linspace(0, len(choices) - 1, len(WEIGHTS)).round().astype(int)])


def _prices_of_quality(fold: Fold) -> Floats:
    """Score per dollar, from 0 to well past the steepest step between single models."""
    hull = upper_hull(Curve(fold.train_costs.mean(axis=0), fold.train_scores.mean(axis=0)))
    slopes = np.diff(hull.scores) / np.diff(hull.costs)
    if not len(slopes):
        return np.zeros(1)
    return np.append(0, np.geomspace(slopes.min() / 2, slopes.max() * 4, _TRAINED_WEIGHTS - 1))


def _expected_risk(features: Floats, advantage: Floats, rows: Integers) -> Loss:
    features, advantage = features[rows], advantage[rows]

    def loss(parameters: Floats) -> tuple[float, Floats]:
        policy = softmax(features @ parameters.reshape(features.shape[1], -1).astype(np.float32), axis=1)
        expected = (policy * advantage).sum(axis=1, keepdims=True)
        return -float(expected.sum(dtype=float)), -(features.T @ (policy * (advantage - expected))).ravel()

    return loss
