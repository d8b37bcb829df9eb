"""Turn an evaluation into one plain recommendation."""

from typing import NamedTuple

import numpy as np

from models.outcomes.dataset import Outcomes, assign_folds, text_hashes
from routers.evaluation.fold import WEIGHTS
from routers.evaluation.metrics import NEAR_BEST, Curve
from routers.evaluation.scoring import Interval, Results, single_model_results

_STANDARD_ERRORS = 1.645


class Recommendation(NamedTuple):
    text: str
    # One of these two is set.
    cost_weight: float | None = None
    model: str | None = None
    # Against the best model, on the half of the prompts that did not choose the weight.
    cost_share: Interval | None = None
    score_difference: Interval | None = None


def recommend(outcomes: Outcomes, router: Results, beats_hull: bool) -> Recommendation:
    """Half of the prompts choose the weight and the model to compare with; the other half score that choice."""
    models = single_model_results(outcomes)
    overall = models.curve()
    single = _cheapest_reaching(overall, overall.scores.max() - NEAR_BEST)
    name = outcomes.models[single]
    if not beats_hull:
        return Recommendation(f"Routing does not help here: use model {name}.", model=name)
    only_when_cheap = Recommendation(
        f"For the best quality, use model {name}. Routing beats single models only at lower budgets.", model=name
    )

    choosing = assign_folds(outcomes.prompts, 2) == 0
    best = int(models.curve(choosing).scores.argmax())
    gains = router.scores[:, choosing] - models.scores[best, choosing]
    # The cheapest weight that merely looks good enough on one half tends to fall short on the other.
    cautious = gains.mean(axis=1) - _STANDARD_ERRORS * gains.std(axis=1) / np.sqrt(choosing.sum())
    point = _cheapest_reaching(Curve(router.curve(choosing).costs, cautious), min(-NEAR_BEST, cautious.max()))
    if gains[point].mean() < -NEAR_BEST:
        return only_when_cheap

    pair = Results(
        np.array([router.costs[point], models.costs[best]])[:, ~choosing],
        np.array([router.scores[point], models.scores[best]])[:, ~choosing],
    )
    costs, scores = np.array(pair.resampled(text_hashes(outcomes.prompts)[~choosing])).transpose(1, 2, 0)
    scoring = models.curve(~choosing)
    if costs[1, 0] == 0 or ((scoring.costs <= costs[0, 0]) & (scoring.scores >= scores[0, 0])).any():
        return only_when_cheap

    share, difference = Interval.of(costs[0] / costs[1]), Interval.of(100 * (scores[0] - scores[1]))
    quality = "the best model's quality"
    if difference.value < -100 * NEAR_BEST:
        quality = f"{-difference.value:.1f} points below {quality}"
    text = (
        f"Weight {WEIGHTS[point]:g}: {quality} at {share.value:.0%} of its cost "
        f"({difference.value:+.1f} points against {outcomes.models[best]}, "
        f"95% interval {difference.low:+.1f} to {difference.high:+.1f})."
    )
    return Recommendation(text, float(WEIGHTS[point]), None, share, difference)


def _cheapest_reaching(curve: Curve, score: float) -> int:
    return int(np.where(curve.scores >= score, curve.costs, np.inf).argmin())
