"""Cache-aware routing beside two simpler policies: python -m benchmarks.conversations DATA_ROOT

A simulation. Each conversation strings unseen prompts together behind a system prompt, and each turn gets the score
and output length that its prompt had alone. A model reads what it has already seen at a tenth of its input price.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.report.figures import per_thousand, points
from benchmarks.routing import table
from models.arrays import Floats
from models.outcomes.dataset import Outcomes, assign_folds
from models.outcomes.loading import load_outcomes
from models.prices import Usage
from models.profile import train_profile
from routers.eligibility import Demand
from routers.evaluation.metrics import Curve, upper_hull
from routers.evaluation.scoring import Interval
from routers.pool import own_pool
from routers.router import Estimate, Router

_CONVERSATIONS, _TURNS = 1000, 8
_SYSTEM_TOKENS = (2000, 20_000)
_CACHE_RATE, _WEIGHT = 0.1, 0.5
# The gateway remembers this many caches of a conversation.
_REMEMBERED = 2
_CHEAPER_WEIGHTS = (0.97, 0.9, 0.8, 0.65)
_POLICIES = ("cache-aware", "each turn alone", "pinned")


def converse(
    router: Router, test: Outcomes, estimates: list[Estimate], seed: int, policy: str, cost_weight: float = _WEIGHT
) -> Floats:
    """Return the mean cost, score and weighted objective of one conversation's turns."""
    random = np.random.default_rng(seed)
    history = int(np.exp(random.uniform(*np.log(_SYSTEM_TOKENS))))
    caches: dict[str, int] = {}
    turns = []
    for row in random.integers(len(test), size=_TURNS):
        history += int(test.input_tokens[row].mean())
        demand = Demand("", history)
        if policy == "cache-aware" and caches:
            demand.cached_tokens = dict(list(caches.items())[-_REMEMBERED:])
        candidates = router.decide(demand, estimates[row], cost_weight).candidates
        model = next(each.model for each in candidates if policy != "pinned" or not caches or each.model.name in caches)
        column = test.models.index(model.name)
        cost = model.price.charge(Usage(history, int(test.output_tokens[row, column]), caches.pop(model.name, 0)))
        caches[model.name] = history
        weight, unit = router.exchange(demand, estimates[row], cost_weight)
        turns.append((cost, test.scores[row, column], test.scores[row, column] - weight / (1 - weight) * cost / unit))
        # The same history under every policy, so that they face the same objective.
        history += int(test.output_tokens[row].mean())
    return np.mean(turns, axis=0)


def main(data_root: Path) -> None:
    rows = []
    for name in ("zeroeval", "mmlu-pro"):
        outcomes = load_outcomes(data_root / name)
        train, test = (outcomes.take(np.flatnonzero(assign_folds(outcomes.prompts, 2) == half)) for half in range(2))
        profile = train_profile(train)
        pool = [
            replace(m, price=replace(m.price, cache_read=_CACHE_RATE * m.price.input))
            for m in own_pool(profile.description)
        ]
        router = Router(profile, pool)
        estimates = router.estimate(test.prompts)
        runs = [
            np.array([converse(router, test, estimates, seed, p) for seed in range(_CONVERSATIONS)]) for p in _POLICIES
        ]
        draws = np.random.default_rng(0).integers(_CONVERSATIONS, size=(500, _CONVERSATIONS))
        cheaper = [
            [converse(router, test, estimates, seed, _POLICIES[0], w) for seed in range(_CONVERSATIONS)]
            for w in _CHEAPER_WEIGHTS
        ]
        hull = upper_hull(Curve(*np.mean([*cheaper, runs[0]], axis=1).T[:2]))
        for policy, run in zip(_POLICIES, runs, strict=True):
            gains = 100 * (runs[0][:, 2] - run[:, 2])
            lead = points(*Interval.of(np.append(gains.mean(), gains[draws].mean(axis=1))))
            cost, score, _ = run.mean(axis=0)
            compared = (
                ["", ""] if run is runs[0] else [lead, f"{1 - np.interp(score, hull.scores, hull.costs) / cost:.0%}"]
            )
            rows.append([f"{name}, {policy}", per_thousand(cost), f"{100 * score:.1f}", *compared])
    table(
        "Conversations (simulated)",
        ["", "$ per 1,000 turns", "Score", "Cache-aware's lead in the objective", "Its saving at that score"],
        rows,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
