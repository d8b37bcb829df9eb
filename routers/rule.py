"""The CARROT rule, and the scale that makes its cost weight mean the same on every pool.

Every function takes one request or an array of them; models are on the last axis.
"""

import numpy as np

from models.arrays import Floats, Integers
from models.predictors.interface import Reference

Values = float | Floats
_USUAL_SIZE_PERCENTILE = 95


def rank(quality: Floats, cost: Floats, weight: Values, unit: Values) -> Integers:
    """Order models by (1 - weight) * quality - weight * cost / unit, best first. Ties go to the cheaper."""
    return np.lexsort((-quality, cost, (weight / unit) * cost - (1 - weight) * quality))


class Dial:
    """Maps the caller's cost weight to the rule's, so that weight w takes about the share w of the possible saving.

    Raising the price of quality from zero moves typical prompts to cheaper models one by one. The dial records at
    which price each move happens and how much it saves.
    """

    def __init__(self, reference: Reference, costs: Floats, input_rate: float, output_rate: float) -> None:
        """The rates are the pool's mean prices; only their ratio matters."""
        slopes, savings = _downgrades(reference.quality.astype(float), costs)
        middle = float(np.median(slopes)) if len(slopes) else 1.0
        self._unit = 1 / middle

        # Rounding merges moves that differ only by float error, so that rescaling the prices changes nothing.
        log_slopes, groups = np.unique(np.log(slopes / middle).round(6), return_inverse=True)
        saved = np.bincount(groups, savings)
        # Just below each slope, so that a weight that lands on a move exactly keeps the better model.
        odds = np.exp(log_slopes - 1e-5)
        self._shares = np.concatenate([[0], (saved.cumsum() - saved / 2) / saved.sum(), [1]])
        self._weights = np.concatenate([[0], odds / (1 + odds), [1]])

        self._usual_input = max(1.0, float(np.percentile(reference.input_tokens, _USUAL_SIZE_PERCENTILE)))
        self._usual_output = float(reference.output_tokens.mean())
        usual_cost = input_rate * self._usual_input + output_rate * self._usual_output
        self._rates = (input_rate / usual_cost, output_rate / usual_cost) if usual_cost else None

    def weight(self, cost_weight: float, familiarity: Values) -> Values:
        """An unfamiliar prompt leans to quality: its cost weight is squared, so 0.5 acts as 0.25."""
        return np.interp(cost_weight ** (2 - familiarity), self._shares, self._weights)

    def unit(self, input_tokens: Values, output_limit: int | None = None, choices: int = 1) -> Values:
        """Dollars per unit of quality. Constant over usual sizes, which spends a budget best; larger beyond them."""
        if self._rates is None:
            return self._unit
        input_rate, output_rate = self._rates
        output = choices * min(self._usual_output, output_limit or self._usual_output)
        return self._unit * (input_rate * np.maximum(input_tokens, self._usual_input) + output_rate * output)


def _downgrades(quality: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """Walk each prompt's hull from its best model to its cheapest. Return each step's quality per dollar and saving."""
    rows = np.arange(len(quality))
    current = rank(quality, costs, 0, 1)[:, 0]
    slopes, savings = [], []
    while len(rows):
        saved = costs[rows, current, None] - costs[rows]
        lost = quality[rows, current, None] - quality[rows]
        slope = np.divide(lost, saved, out=np.full_like(saved, np.inf), where=saved > 0)
        moves = np.flatnonzero(np.isfinite(slope).any(axis=1))
        rows, current = rows[moves], slope[moves].argmin(axis=1)
        slopes.append(slope[moves, current])
        savings.append(saved[moves, current])
    return np.concatenate(slopes), np.concatenate(savings)
