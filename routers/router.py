"""The decision that the server, `carrot route` and `carrot eval` share."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from models.arrays import Floats, Integers
from models.learning.correction import Correction
from models.predictors.interface import Prediction, Reference
from models.profile import Profile
from routers.eligibility import Demand, Eligibility, Exclusion, check_limits
from routers.pool import MEASURED, PoolModel, Projection, Rates, own_pool
from routers.rule import Dial, Values, rank

KNOWN_EVIDENCE = 0.5
LEARNED = "learned from feedback"
_DIALS_KEPT = 128
_WIDEST_VECTOR = 160


class Estimate(NamedTuple):
    """The prediction for one prompt, for each model of the pool."""

    quality: Floats
    output_tokens: Floats
    familiarity: float
    # How much feedback stands behind each quality, from 0 to 1. None until there is any.
    evidence: Floats | None = None
    # What a refit needs to know of the prompt; see `Router.unpack_features`.
    features: bytes | None = None


class Candidate(Struct, frozen=True, gc=False):
    model: PoolModel
    quality: float
    cost: float
    output_tokens: float
    evidence: float

    @property
    def basis(self) -> str:
        return LEARNED if self.evidence >= KNOWN_EVIDENCE else self.model.basis

    def check_limits(self, demand: Demand) -> Exclusion | None:
        return check_limits(self.model.name, self.quality, self.cost, self.output_tokens, demand)

    @property
    def assumed(self) -> bool:
        return self.basis not in (MEASURED, LEARNED)


class Decision(NamedTuple):
    # Best first, and empty when no model can take the request.
    candidates: list[Candidate]
    excluded: dict[str, Exclusion]
    cost_weight: float
    familiarity: float


class Router:
    def __init__(
        self, profile: Profile, pool: Sequence[PoolModel] | None = None, correction: Correction | None = None
    ) -> None:
        self.profile = profile
        self.pool = own_pool(profile.description) if pool is None else list(pool)
        self._project = Projection([model.placement for model in self.pool], profile.description.tiered)
        self._eligibility = Eligibility(self.pool)
        self._rates = Rates([model.price for model in self.pool])
        self._flat_up_to = min((size for model in self.pool for size, _ in model.price.long_context), default=np.inf)
        reference = profile.reference
        self._reference = Reference(*self._project(reference.quality, reference.output_tokens), reference.input_tokens)
        self._correction = correction
        if correction and correction.reference:
            self._reference = correction.reference
        counts = correction.quality.counts.tolist() if correction and correction.quality else [0] * len(self.pool)
        self.graded = {model.name: count for model, count in zip(self.pool, counts, strict=True)}
        # The dial spans the models that can take a request, so it stays useful under any restriction.
        self._dial_without = lru_cache(_DIALS_KEPT)(self._make_dial)

    def predict(self, questions: Sequence[str]) -> Prediction:
        """The profile's own prediction for the pool, without what was learned from traffic."""
        quality, output_tokens, familiarity, _ = self.profile.predictor.predict(questions)
        return Prediction(*self._project(quality, output_tokens), familiarity)

    def estimate(self, questions: Sequence[str]) -> list[Estimate]:
        own = self.profile.predictor.predict(questions)
        assert own.vectors is not None
        vectors = own.vectors if own.vectors.shape[1] <= _WIDEST_VECTOR else own.vectors @ _sketch(own.vectors.shape[1])
        features = np.concatenate([own.quality, np.log1p(own.output_tokens), vectors], axis=1).astype(np.float16)
        quality, output_tokens = self._project(own.quality, own.output_tokens)
        familiarity, evidence = own.familiarity, None
        if self._correction:
            quality, output_tokens, evidence, from_traffic = self._correction(vectors, quality, output_tokens)
            familiarity = np.maximum(familiarity, from_traffic)
        return [
            Estimate(
                quality[row],
                output_tokens[row],
                known,
                None if evidence is None else evidence[row],
                features[row].tobytes(),
            )
            for row, known in enumerate(familiarity.tolist())
        ]

    def unpack_features(self, features: Sequence[bytes]) -> tuple[Floats, Floats, Floats]:
        """Return the prompts' vectors, and the profile's quality and output length for the pool.

        Features are stored, so their layout is fixed: as float16, the predictor's quality for each of its columns,
        its log output lengths, and the vector.
        """
        count = self.profile.reference.quality.shape[1]
        width = len(features[0]) // 2 if features else 2 * count
        rows = np.frombuffer(b"".join(features), np.float16).reshape(-1, width).astype(np.float32)
        quality, log_lengths, vectors = np.hsplit(rows, [count, 2 * count])
        return np.ascontiguousarray(vectors), *self._project(quality, np.expm1(log_lengths))

    def overall_record(self) -> Estimate:
        """What to expect of each model when nothing is known about the prompt."""
        return Estimate(self._reference.quality.mean(axis=0), self._reference.output_tokens.mean(axis=0), 0.0)

    def decide(self, demand: Demand, estimate: Estimate, cost_weight: float) -> Decision:
        excluded = self._eligibility.exclusions(demand)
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
        if demand.cached_tokens is not None:
            cached = np.array([demand.cached_tokens.get(model.name, 0) for model in self.pool])
            costs = rates.cost_with_cache(demand.input_tokens, np.minimum(cached, demand.input_tokens), output_tokens)

        order = rank(estimate.quality, costs, *self.exchange(demand, estimate, cost_weight, frozenset(excluded)))

        evidence = [0.0] * len(costs) if estimate.evidence is None else estimate.evidence.tolist()
        columns = (self.pool, estimate.quality.tolist(), costs.tolist(), output_tokens.tolist(), evidence)
        predicted = list(map(Candidate, *columns))
        candidates = list(map(predicted.__getitem__, order.tolist()))
        if excluded:
            candidates = [each for each in candidates if each.model.name not in excluded]
        if demand.limited:
            limits = {each.model.name: each.check_limits(demand) for each in candidates}
            excluded |= {name: exclusion for name, exclusion in limits.items() if exclusion}
            candidates = [each for each in candidates if each.model.name not in excluded]
        return Decision(candidates, excluded, cost_weight, estimate.familiarity)

    def exchange(
        self, demand: Demand, estimate: Estimate, cost_weight: float, excluded: frozenset[str] = frozenset()
    ) -> tuple[Values, Values]:
        """The rule's weight and unit for this request."""
        dial = self._dial_without(excluded)
        return dial.weight(cost_weight, estimate.familiarity), dial.unit(
            demand.input_tokens, demand.output_limit, demand.choices
        )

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


@cache
def _sketch(width: int) -> Floats:
    """A fixed random projection, which keeps distances and makes wide embeddings cheap to store and to fit on."""
    # NumPy promises that RandomState's stream never changes, and stored vectors depend on it.
    return (np.random.RandomState(0).normal(size=(width, _WIDEST_VECTOR)) / np.sqrt(_WIDEST_VECTOR)).astype(np.float32)
