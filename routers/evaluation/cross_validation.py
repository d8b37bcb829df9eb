"""Run routers out of fold: every prompt is routed by a fit that never saw it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from config.errors import InputError
from config.training import TrainingOptions
from models.arrays import Integers
from models.outcomes.dataset import Outcomes, assign_folds
from models.predictors.interface import Progress, no_progress, part_of
from models.predictors.methods import METHODS
from routers.evaluation import plug_in, two_model
from routers.evaluation.erm import erm
from routers.evaluation.fold import Fold, Sweep

FOLDS = 5
_LEAST_PROMPTS = 2 * FOLDS

ROUTERS: dict[str, Callable[[Fold, Progress], Sweep]] = {
    **{method: partial(plug_in.carrot, method) for method in METHODS},
    "routerbench": plug_in.constant_cost,
    "true-cost": plug_in.true_cost,
    "erm": erm,
    "routellm-mf": partial(two_model.two_model, two_model.matrix_factorisation),
    "routellm-classifier": partial(two_model.two_model, two_model.frozen_classifier),
    "routellm-finetuned": partial(two_model.two_model, two_model.tuned_classifier),
    "rorf": partial(two_model.two_model, two_model.random_forest),
    "oracle": plug_in.oracle,
}
# These share one fit and need no extra.
DEFAULT_ROUTERS = ("blend", "routerbench", "true-cost", "oracle")


def cross_validate(
    outcomes: Outcomes, methods: Sequence[str], options: TrainingOptions | None = None, progress: Progress = no_progress
) -> dict[str, Sweep]:
    if unknown := [method for method in methods if method not in ROUTERS]:
        raise InputError(f"unknown method {unknown[0]!r}; choose from {', '.join(ROUTERS)}")
    if len(set(outcomes.prompts)) < _LEAST_PROMPTS:
        raise InputError(f"evaluation needs at least {_LEAST_PROMPTS} different prompts")
    folds = assign_folds(outcomes.prompts, FOLDS)
    seen = ~np.isnan(outcomes.scores + outcomes.costs)
    for column, model in enumerate(outcomes.models):
        if len(set(folds[seen[:, column]])) < 2:
            raise InputError(f"model {model!r} has too few outcomes to evaluate; leave it out with --model")

    parts: dict[str, list[Sweep]] = {method: [] for method in methods}
    for number in range(FOLDS):
        train, test = (outcomes.take(np.flatnonzero(rows)) for rows in (folds != number, folds == number))
        fold = Fold(train, test, options or TrainingOptions())
        for index, method in enumerate(parts):
            parts[method].append(
                ROUTERS[method](fold, part_of(progress, number * len(parts) + index, FOLDS * len(parts)))
            )
    return {method: join_sweeps(sweeps, folds) for method, sweeps in parts.items()}


def join_sweeps(sweeps: list[Sweep], folds: Integers) -> Sweep:
    """Put each fold's prompts back in their places."""
    places = folds.argsort(kind="stable").argsort()
    qualities = [sweep.quality for sweep in sweeps if sweep.quality is not None]
    choices = np.concatenate([sweep.choices for sweep in sweeps], axis=1)[:, places]
    return Sweep(choices, np.concatenate(qualities)[places] if qualities else None)
