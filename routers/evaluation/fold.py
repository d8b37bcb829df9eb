"""One split of the data, and the fits that several routers share on it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from config.training import TrainingOptions
from models.arrays import Floats, Integers
from models.outcomes.dataset import Outcomes
from models.predictors.imputation import impute
from models.predictors.interface import Prediction, Progress
from models.profile import train_profile
from routers.router import Router

# The last steps are fine, since cheap models differ by a sliver of the possible saving.
WEIGHTS = np.array([*np.linspace(0, 0.95, 39).round(3), 0.96, 0.97, 0.98, 0.985, 0.99, 0.993, 0.996, 0.998, 0.999, 1])


class Sweep(NamedTuple):
    """The model chosen for each prompt (columns) at each of `WEIGHTS` (rows)."""

    choices: Integers
    # Set by routers that predict it: a row for each prompt.
    quality: Floats | None = None


@dataclass
class Fold:
    train: Outcomes
    test: Outcomes
    options: TrainingOptions
    _fits: dict[str, tuple[Router, Prediction]] = field(default_factory=dict)

    def fitted(self, method: str, progress: Progress) -> tuple[Router, Prediction]:
        if method not in self._fits:
            router = Router(train_profile(self.train, method, self.options, progress))
            self._fits[method] = router, router.predict(self.test.prompts)
        return self._fits[method]

    @cached_property
    def train_scores(self) -> Floats:
        return impute(self.train.scores).clip(0, 1)

    @cached_property
    def train_costs(self) -> Floats:
        costs = self.train.costs
        return np.where(np.isnan(costs), np.nanmean(costs, axis=0), costs)


def sweep(router: Router, prediction: Prediction, input_tokens: Floats, costs: Floats | None = None) -> Sweep:
    costs = router.costs(input_tokens, prediction.output_tokens) if costs is None else costs
    choices = [router.choose(prediction, costs, input_tokens, weight) for weight in WEIGHTS]
    return Sweep(np.array(choices), prediction.quality)
