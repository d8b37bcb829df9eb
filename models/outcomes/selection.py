"""Choose the few prompts on which to try a new model."""

import numpy as np

from models.arrays import Integers
from models.outcomes.dataset import Outcomes, text_hashes
from models.predictors.imputation import impute


def informative_rows(outcomes: Outcomes, count: int) -> Integers:
    """Spread the choice evenly from the hardest prompt to the easiest, by the known models' scores.

    Favouring the prompts on which they disagree measures much worse: it misjudges the new model's overall level.
    """
    order = np.lexsort((text_hashes(outcomes.prompts), impute(outcomes.scores).mean(axis=1)))
    return np.unique(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])
