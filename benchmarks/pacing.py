"""A month of traffic on a budget, paced and with a hard stop: python -m benchmarks.pacing DATA_ROOT

A simulation on recorded outcomes. The router is fitted on half of each set, and the month draws from the other half.
"""

import sys
from pathlib import Path

import numpy as np

from app.keys.policy import Key, Policy
from benchmarks.routing import table
from config.settings import DEFAULT_COST_WEIGHT
from models.arrays import Floats
from models.outcomes.dataset import Outcomes, assign_folds
from models.outcomes.loading import load_outcomes
from models.profile import train_profile
from routers.eligibility import Demand
from routers.router import Estimate, Router

_REQUESTS, _DAYS = 12_000, 30
# Budgets, as shares of what the month would cost at the default weight.
_BUDGET_SHARES = (0.67, 0.4)


def arrival_times(random: np.random.Generator) -> Floats:
    """Shares of the month. Working hours are five times as busy as nights, and weekdays three times as weekends."""
    hours = np.arange(24 * _DAYS)
    rates = np.where((hours % 24 >= 8) & (hours % 24 < 18), 5, 1) * np.where(hours // 24 % 7 < 5, 3, 1)
    return np.sort(random.choice(hours, _REQUESTS, p=rates / rates.sum()) + random.random(_REQUESTS)) / len(hours)


def month(router: Router, test: Outcomes, estimates: list[Estimate], policy: Policy) -> tuple[float, float, float]:
    """Return the spend, the mean score with 0 for each refusal, and the share answered."""
    random = np.random.default_rng(0)
    costs, sizes = test.costs, test.prompt_tokens
    spent = score = answered = 0.0
    for elapsed, row in zip(arrival_times(random), random.integers(len(test), size=_REQUESTS), strict=True):
        weight = Key("team", policy, spent=spent, elapsed=elapsed).weight(None, DEFAULT_COST_WEIGHT)
        # As in the gateway, a model that the budget cannot bear gives way to the next.
        for candidate in router.decide(Demand("", sizes[row]), estimates[row], weight).candidates:
            column = test.models.index(candidate.model.name)
            if policy.budget is None or spent + costs[row, column] <= policy.budget:
                spent, score, answered = spent + costs[row, column], score + test.scores[row, column], answered + 1
                break
    return spent, score / _REQUESTS, answered / _REQUESTS


def main(data_root: Path) -> None:
    rows = []
    for name in ("zeroeval", "mmlu-pro"):
        outcomes = load_outcomes(data_root / name)
        train, test = (outcomes.take(np.flatnonzero(assign_folds(outcomes.prompts, 2) == half)) for half in range(2))
        router = Router(train_profile(train))
        estimates = router.estimate(test.prompts)
        unlimited = month(router, test, estimates, Policy())[0]
        for share in _BUDGET_SHARES:
            cells = []
            for pace in (True, False):
                spent, score, answered = month(router, test, estimates, Policy(budget=share * unlimited, pace=pace))
                cells += [f"{spent / (share * unlimited):.1%}", f"{answered:.0%}", f"{100 * score:.1f}"]
            rows.append([f"{name}, {share:.0%}", *cells])
    header = [
        "Set, budget",
        *(f"{way}: {figure}" for way in ("Paced", "Hard stop") for figure in ("spent", "answered", "score")),
    ]
    table("Pacing", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
