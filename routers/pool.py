"""The models that a router chooses from, and where their predictions come from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from config.errors import InputError
from config.settings import TIERS, ModelSettings, Traits
from models.arrays import Floats, logit, sigmoid
from models.prices import PER_MILLION, Price
from models.profile import Description, Placement

MEASURED = "measured"


@dataclass(frozen=True)
class PoolModel:
    name: str
    price: Price
    traits: Traits
    placement: Placement
    # "measured", or the assumption that stands in for outcomes.
    basis: str


def place(model: ModelSettings, profile: Description) -> tuple[Placement, str]:
    """Find a configured model on a profile. Its own outcomes win over `like` and `tier`."""
    if model.name in profile.models and not (profile.tiered and (model.like or model.tier)):
        return profile.models[model.name].placement, _own_basis(profile)
    if model.tier:
        return profile.tiers[model.tier], f"assumed, not measured: tier {model.tier}"
    if model.like in profile.models:
        return profile.models[model.like].placement, f"assumed, not measured: like {model.like}"
    problem = f"like names {model.like!r}, which the profile does not know" if model.like else "not in the profile"
    raise InputError(
        f"model {model.name!r}: {problem}; set `tier:` ({', '.join(TIERS)}), `routed: false`, "
        f"or `like:` one of {', '.join(profile.models)}"
    )


def own_pool(profile: Description) -> list[PoolModel]:
    """The models that a profile was trained on, at the prices that it carries."""
    return [
        PoolModel(name, known.price, Traits(), known.placement, _own_basis(profile))
        for name, known in profile.models.items()
    ]


def _own_basis(profile: Description) -> str:
    return "assumed, not measured: the starter profile" if profile.tiered else MEASURED


class Projection:
    """Turns a predictor's columns into one column for each placement."""

    def __init__(self, placements: Sequence[Placement], tiered: bool) -> None:
        self._tiered = tiered
        self._columns = np.array([placement.column for placement in placements], int)
        self._shifts = np.array([placement.logit_shift for placement in placements])
        self._ratios = np.array([placement.length_ratio for placement in placements])
        self._shifted = bool(self._shifts.any())

    def __call__(self, quality: Floats, output_tokens: Floats) -> tuple[Floats, Floats]:
        # That a lower tier beat a higher one on some exam says nothing about the user's models.
        quality = (np.sort(quality) if self._tiered else quality).take(self._columns, axis=1).astype(float)
        if self._shifted:
            quality = sigmoid(logit(quality) + self._shifts)
        return quality, output_tokens.take(self._columns, axis=1) * self._ratios


class Rates:
    """A pool's prices as arrays, in dollars per token."""

    def __init__(self, prices: Sequence[Price]) -> None:
        self.input = PER_MILLION * np.array([price.input for price in prices], float)
        self.output = PER_MILLION * np.array([price.output for price in prices], float)
        self._cache_read = PER_MILLION * np.array([p.input if p.cache_read is None else p.cache_read for p in prices])
        self._cache_write = PER_MILLION * np.array(
            [p.input if p.cache_write is None else p.cache_write for p in prices]
        )

    def cost(self, input_tokens: float | Floats, output_tokens: Floats) -> Floats:
        return input_tokens * self.input + output_tokens * self.output

    def cost_with_cache(self, input_tokens: float, cached_tokens: Floats, output_tokens: Floats) -> Floats:
        """In a conversation, a model reads cheaply what its cache holds, and pays to write the rest into it."""
        written = input_tokens - cached_tokens
        return cached_tokens * self._cache_read + written * self._cache_write + output_tokens * self.output
