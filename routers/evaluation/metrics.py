"""Lift, peak and spend: what a router adds to the best mix of single models."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats

_BUDGETS = 50
NEAR_BEST = 0.01


class Curve(NamedTuple):
    """Points of mean cost and mean score."""

    costs: Floats
    scores: Floats


class Merit(NamedTuple):
    # Points of score, out of 100.
    lift: float
    peak: float
    # A share of the best model's cost. Infinite if the router never comes within a point of that model.
    spend: float


def upper_hull(curve: Curve) -> Curve:
    """The rising upper hull: mixing two points at random reaches the line between them."""
    hull: list[tuple[float, float]] = []
    for cost, negated in sorted(zip(curve.costs.tolist(), (-curve.scores).tolist(), strict=True)):
        score = -negated
        if hull and score <= hull[-1][1]:
            continue
        while len(hull) > 1:
            (cost_a, score_a), (cost_b, score_b) = hull[-2:]
            if (score_b - score_a) * (cost - cost_b) > (score - score_b) * (cost_b - cost_a):
                break
            hull.pop()
        hull.append((cost, score))
    return Curve(*np.array(hull).T)


def merit(router: Curve, models: Curve) -> Merit:
    ours, theirs = upper_hull(router), upper_hull(models)
    best_cost, best_score = theirs.costs[-1], theirs.scores[-1]
    # A free model has no place on a log scale.
    least = theirs.costs[0] or best_cost / 1000
    budgets = np.geomspace(least, best_cost, _BUDGETS) if best_cost else np.zeros(1)
    # A budget too small for the router's cheapest point is met by mixing that point with the cheapest model.
    if ours.costs[0] > theirs.costs[0]:
        ours = Curve(
            np.append(theirs.costs[0], ours.costs), np.append(min(theirs.scores[0], ours.scores[0]), ours.scores)
        )
    lift = np.mean(np.interp(budgets, *ours) - np.interp(budgets, *theirs))
    target = best_score - NEAR_BEST
    needed = np.interp(target, ours.scores, ours.costs) if ours.scores[-1] >= target else np.inf
    spend = needed / best_cost if best_cost else (np.inf if needed else 1.0)
    return Merit(100 * float(lift), 100 * float(ours.scores[-1] - best_score), float(spend))


class GapRecovered(NamedTuple):
    """RouteLLM's measures for two models, on the share of the score gap between them that a router recovers."""

    # The mean recovered share, over all shares of calls to the strong model.
    apgr: float
    # The share of calls to the strong model that recovers 50% and 80% of the gap.
    cpt50: float
    cpt80: float


def gap_recovered(strong_shares: Floats, scores: Floats, weak_score: float, strong_score: float) -> GapRecovered:
    order = strong_shares.argsort(kind="stable")
    shares = np.concatenate([[0], strong_shares[order], [1]])
    recovered = np.concatenate([[0], (scores[order] - weak_score) / (strong_score - weak_score), [1]])

    def calls_for(target: float) -> float:
        first = int((recovered >= target).argmax())
        return float(np.interp(target, recovered[first - 1 : first + 1], shares[first - 1 : first + 1]))

    return GapRecovered(float(np.trapezoid(recovered, shares)), calls_for(0.5), calls_for(0.8))
