"""The decision that the server, `carrot route` and `carrot eval` share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Integers
from models.predictors.interface import Prediction, Reference
from models.profile import Profile
from routers.eligibility import Demand, Exclusion, check_limits, exclusions
from routers.pool import PoolModel, Projection, Rates, own_pool
from routers.rule import Dial, rank

_DIALS_KEPT = 128


class Estimate(NamedTuple):
    """The prediction for one prompt, for each model of the pool."""

    quality: Floats
    output_tokens: Floats
    familiarity: float


class Candidate(NamedTuple):
    model: PoolModel
    quality: float
    cost: float
    output_tokens: float


class Decision(NamedTuple):
    # Best first, and empty when no model can take the request.
    candidates: list[Candidate]
    excluded: dict[str, Exclusion]
    cost_weight: float
    familiarity: float


class Router:
    def __init__(self, profile: Profile, pool: Sequence[PoolModel] | None = None) -> None:
        self.profile = profile
        self.pool = own_pool(profile.description) if pool is None else list(pool)
        self._project = Projection([model.placement for model in self.pool], profile.description.tiered)
        self._rates = Rates([model.price for model in self.pool])
        self._flat_up_to = min((size for model in self.pool for size, _ in model.price.long_context), default=np.inf)
        reference = profile.reference
        self._reference = Reference(*self._project(reference.quality, reference.output_tokens), reference.input_tokens)
        # The dial spans the models that can take a request, so it stays useful under any restriction.
        self._dial_without = lru_cache(_DIALS_KEPT)(self._make_dial)

    def predict(self, questions: Sequence[str]) -> Prediction:
        quality, output_tokens, familiarity = self.profile.predictor.predict(questions)
        return Prediction(*self._project(quality, output_tokens), familiarity)

    def estimate(self, questions: Sequence[str]) -> list[Estimate]:
        quality, output_tokens, familiarity = self.predict(questions)
        return [Estimate(quality[row], output_tokens[row], known) for row, known in enumerate(familiarity.tolist())]

    def overall_record(self) -> Estimate:
        """What to expect of each model when nothing is known about the prompt."""
        return Estimate(self._reference.quality.mean(axis=0), self._reference.output_tokens.mean(axis=0), 0.0)

    def decide(self, demand: Demand, estimate: Estimate, cost_weight: float) -> Decision:
        excluded = exclusions(self.pool, demand)
        if len(excluded) == len(self.pool):
            return Decision([], excluded, cost_weight, estimate.familiarity)

        output_tokens = estimate.output_tokens
        if demand.output_limit:
            output_tokens = np.minimum(output_tokens, demand.output_limit)
        if demand.choices > 1:
            output_tokens = output_tokens * demand.choices
        rates = self._rates
        if demand.input_tokens > self._flat_up_to:
            rates = Rates([model.price.at(demand.input_tokens) for model in self.pool])
        costs = rates.cost(demand.input_tokens, output_tokens)

        dial = self._dial_without(frozenset(excluded))
        unit = dial.unit(demand.input_tokens, demand.output_limit, demand.choices)
        order = rank(estimate.quality, costs, dial.weight(cost_weight, estimate.familiarity), unit)

        predicted = list(zip(self.pool, estimate.quality.tolist(), costs.tolist(), output_tokens.tolist(), strict=True))
        candidates = []
        for index in order.tolist():
            model, quality, cost, _ = predicted[index]
            if model.name in excluded:
                continue
            if exclusion := check_limits(quality, cost, demand):
                excluded[model.name] = exclusion
            else:
                candidates.append(Candidate._make(predicted[index]))
        return Decision(candidates, excluded, cost_weight, estimate.familiarity)

    def costs(self, input_tokens: Floats, output_tokens: Floats) -> Floats:
        return self._rates.cost(input_tokens[:, None], output_tokens)

    def choose(self, prediction: Prediction, costs: Floats, input_tokens: Floats, cost_weight: float) -> Integers:
        """The first choice of `decide` for many unrestricted requests at once."""
        dial = self._dial_without(frozenset())
        weights = dial.weight(cost_weight, prediction.familiarity[:, None])
        return rank(prediction.quality, costs, weights, dial.unit(input_tokens[:, None]))[:, 0]

    def _make_dial(self, excluded: frozenset[str]) -> Dial:
        kept = [index for index, model in enumerate(self.pool) if model.name not in excluded]
        quality, output_tokens, input_tokens = self._reference
        return Dial(
            Reference(quality[:, kept], output_tokens[:, kept], input_tokens),
            self.costs(input_tokens, output_tokens)[:, kept],
            float(self._rates.input[kept].mean()),
            float(self._rates.output[kept].mean()),
        )
