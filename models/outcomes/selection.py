"""Choose the few prompts on which to try a new model."""

import numpy as np

from models.arrays import Integers
from models.outcomes.dataset import Outcomes, text_hashes
from models.predictors.imputation import impute

# Even where the known models all agree, a new one sometimes does not.
_BASE_VARIANCE = 0.01


def informative_rows(outcomes: Outcomes, count: int) -> Integers:
    """Favour prompts on which the known models disagree, and spread the choice evenly from easy to hard."""
    scores = impute(outcomes.scores).clip(0, 1)
    order = np.lexsort((text_hashes(outcomes.prompts), scores.mean(axis=1)))
    if count >= len(order):
        return order
    claims = np.sqrt(scores.var(axis=1) + _BASE_VARIANCE)[order]
    # No prompt may claim more than one place.
    while claims.max() > 1.001 * (most := claims.sum() / count):
        claims = np.minimum(claims, most)
    marks = (np.arange(count) + 0.5) * claims.sum() / count
    return np.unique(order[claims.cumsum().searchsorted(marks)])
