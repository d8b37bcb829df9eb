"""A profile: a fitted predictor, and all else that routing needs to know about the models it was fitted on."""

from dataclasses import dataclass

import numpy as np

from config.settings import TIERS, Tier
from config.training import TrainingOptions
from models.outcomes.dataset import Outcomes
from models.predictors.interface import Predictor, Progress, Reference, no_progress
from models.predictors.methods import DEFAULT_METHOD, fit_predictor
from models.prices import Price


@dataclass(frozen=True)
class Placement:
    """How a model's predictions derive from one of the predictor's columns."""

    column: int
    logit_shift: float = 0.0
    length_ratio: float = 1.0


@dataclass(frozen=True)
class KnownModel:
    price: Price
    placement: Placement


@dataclass(frozen=True)
class Description:
    method: str
    prompt_count: int
    models: dict[str, KnownModel]
    tiers: dict[Tier, Placement]
    # The columns are tiers from weakest to strongest, not models, so every prediction is an assumption.
    tiered: bool = False
    credits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    description: Description
    predictor: Predictor
    reference: Reference
    # What is learned from traffic belongs to the profile with this id.
    id: str = ""


def train_profile(
    outcomes: Outcomes,
    method: str = DEFAULT_METHOD,
    options: TrainingOptions | None = None,
    progress: Progress = no_progress,
) -> Profile:
    predictor, reference = fit_predictor(method, outcomes, options, progress)
    reference = Reference(*(values.astype(np.float32) for values in reference))
    models = {
        name: KnownModel(price, Placement(column))
        for column, (name, price) in enumerate(zip(outcomes.models, outcomes.prices, strict=True))
    }
    # The tiers stand at even steps from the weakest model to the strongest.
    by_strength = np.argsort(reference.quality.mean(axis=0))
    steps = np.linspace(0, len(by_strength) - 1, len(TIERS)).round().astype(int)
    tiers = {tier: Placement(int(by_strength[step])) for tier, step in zip(TIERS, steps, strict=True)}
    return Profile(Description(method, len(outcomes), models, tiers), predictor, reference)
