"""Score a router's choices against what really happened, with bootstrap intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.arrays import Flags, Floats, Integers
from models.outcomes.dataset import Outcomes, text_hashes
from routers.evaluation.metrics import Curve, merit

_RESAMPLES = 500
_RESAMPLES_AT_ONCE = 50
_SHUFFLES = 39


class Interval(NamedTuple):
    """A figure, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Floats) -> "Interval":
        """The first sample is the figure on the data as it is."""
        low, high = np.percentile(samples[1:], [2.5, 97.5], method="nearest")
        return cls(float(samples[0]), float(low), float(high))

    @classmethod
    def reflected(cls, samples: Floats) -> "Interval":
        """The basic bootstrap interval. A hull or a maximum feeds on noise, so its resamples run high: this turns
        their excess into a discount instead of adding it a second time."""
        value, low, high = cls.of(samples)
        return cls(value, 2 * value - high, 2 * value - low)


@dataclass(frozen=True)
class Results:
    """The cost and score that each prompt (columns) had at each point of a curve (rows)."""

    costs: Floats
    scores: Floats

    def curve(self, prompts: Flags | slice = slice(None)) -> Curve:
        return Curve(self.costs[:, prompts].mean(axis=1), self.scores[:, prompts].mean(axis=1))

    def resampled(self, groups: Integers) -> list[Curve]:
        """The curve itself, then its resamples. Equal `groups` give equal draws, so that differences are paired."""
        random = np.random.default_rng(0)
        distinct, groups = np.unique(groups, return_inverse=True)
        curves = [self.curve()]
        for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
            draws = random.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), _RESAMPLES_AT_ONCE)
            shares = draws[:, groups] / draws[:, groups].sum(axis=1, keepdims=True)
            curves += map(Curve, shares @ self.costs.T, shares @ self.scores.T)
        return curves


def results_of(outcomes: Outcomes, choices: Integers) -> Results:
    return Results(*(_look_up(values, choices) for values in (outcomes.costs, outcomes.scores)))


def single_model_results(outcomes: Outcomes) -> Results:
    return results_of(outcomes, np.tile(np.arange(len(outcomes.models))[:, None], len(outcomes)))


def merit_samples(outcomes: Outcomes, router: Results) -> Floats:
    """Lift, peak and spend (columns): first on the data, then on each resample of its distinct prompts."""
    groups = text_hashes(outcomes.prompts)
    return np.array(list(map(merit, router.resampled(groups), single_model_results(outcomes).resampled(groups))))


def merit_intervals(samples: Floats) -> tuple[Interval, Interval, Interval]:
    lift, peak, spend = samples.T
    return Interval.reflected(lift), Interval.reflected(peak), Interval.of(spend)


def beats_hull(outcomes: Outcomes, choices: Integers, lift: Interval) -> bool:
    """The lift must clear zero, and what the same choices earn when they are dealt to the prompts at random."""
    if lift.low <= 0:
        return False
    random, models = np.random.default_rng(0), single_model_results(outcomes).curve()
    shuffles = (choices[:, random.permutation(len(outcomes))] for _ in range(_SHUFFLES))
    return all(merit(results_of(outcomes, shuffled).curve(), models).lift < lift.value for shuffled in shuffles)


def _look_up(values: Floats, choices: Integers) -> Floats:
    """Where a chosen model's outcome is missing, use its mean on the other prompts that it was chosen for.

    The observed outcomes stand in for the missing ones, so their deviations are scaled up to count for both. That
    leaves the mean as it is and keeps the bootstrap from taking filled-in values for evidence.
    """
    found = values[np.arange(len(values)), choices]
    for chosen, row in zip(choices, found, strict=True):
        missing = np.isnan(row)
        for model in np.unique(chosen[missing]):
            routed = chosen == model
            seen = routed & ~missing
            mean = row[seen].mean() if seen.any() else np.nanmean(values[:, model])
            row[seen] = mean + (row[seen] - mean) * routed.sum() / max(1, seen.sum())
            row[routed & missing] = mean
    return found
