"""What the starter is worth on models and on tasks that it never saw: python -m benchmarks.starter DATA_ROOT"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.report.figures import points
from benchmarks.routing import table
from config.settings import Traits
from models.arrays import Integers
from models.outcomes.dataset import Outcomes, assign_folds
from models.outcomes.loading import load_outcomes
from models.profile import Profile
from models.starter.build import SOURCES, build_starter
from models.starter.tiers import TIER_OF
from routers.evaluation.cross_validation import join_sweeps
from routers.evaluation.fold import Sweep, sweep
from routers.evaluation.metrics import Curve, merit
from routers.evaluation.scoring import Interval, results_of, single_model_results
from routers.pool import PoolModel
from routers.router import Router

_FOLDS = 3
_POOLS = 20


def pools(outcomes: Outcomes, columns: list[int]) -> Iterator[list[int]]:
    """Random pools of one model from each tier, as a user would configure them."""
    random = np.random.default_rng(0)
    tiers = dict.fromkeys(TIER_OF[outcomes.models[column]] for column in columns)
    members = [[column for column in columns if TIER_OF[outcomes.models[column]] == tier] for tier in tiers]
    yield from map(list, sorted({tuple(int(random.choice(each)) for each in members) for _ in range(_POOLS)}))


def route_by_tier(starter: Profile, test: Outcomes) -> Sweep:
    tiers = starter.description.tiers
    pool = [
        PoolModel(m, price, Traits(), tiers[TIER_OF[m]], "") for m, price in zip(test.models, test.prices, strict=True)
    ]
    router = Router(starter, pool)
    return sweep(router, router.predict(test.prompts), test.prompt_tokens)


def lift_samples(outcomes: Outcomes, columns: list[int], starters: list[Profile], folds: Integers) -> list[list[float]]:
    """Bootstrap samples of the lift, for each pool."""
    samples = []
    for pool in pools(outcomes, columns):
        test = outcomes.of_models(pool)
        parts = [route_by_tier(starter, test.take(np.flatnonzero(folds == k))) for k, starter in enumerate(starters)]
        groups = np.arange(len(test))
        routed: list[Curve] = results_of(test, join_sweeps(parts, folds).choices).resampled(groups)
        samples.append([each.lift for each in map(merit, routed, single_model_results(test).resampled(groups))])
    return samples


def starters_without(sources: list[Outcomes], folds: list[Integers]) -> list[Profile]:
    return [
        build_starter([source.take(np.flatnonzero(fold != k)) for source, fold in zip(sources, folds, strict=True)])
        for k in range(_FOLDS)
    ]


def cell(samples: list[list[float]]) -> str:
    return f"{points(*Interval.reflected(np.mean(samples, axis=0)))}, {len(samples)} pools"


def main(data_root: Path) -> None:
    sources = [load_outcomes(data_root / name).sample(4000) for name in SOURCES]
    by_prompt = [assign_folds(source.prompts, _FOLDS) for source in sources]

    # Every other model of each tier, in the order of their names, is hidden; then the rest are.
    names = sorted(TIER_OF, key=lambda name: (TIER_OF[name], name.lower()))
    unseen_models: list[list[list[float]]] = [[] for _ in sources]
    for hidden in (set(names[::2]), set(names[1::2])):
        known = [source.of_models([i for i, m in enumerate(source.models) if m not in hidden]) for source in sources]
        starters = starters_without(known, by_prompt)
        for samples, source, folds in zip(unseen_models, sources, by_prompt, strict=True):
            samples += lift_samples(source, [i for i, m in enumerate(source.models) if m in hidden], starters, folds)

    by_task = [assign_folds(source.tasks, _FOLDS) for source in sources]
    starters = starters_without(sources, by_task)
    unseen_tasks = [
        lift_samples(source, list(range(len(source.models))), starters, folds)
        for source, folds in zip(sources, by_task, strict=True)
    ]
    rows = [["Unseen models and prompts", *map(cell, unseen_models)], ["Unseen tasks", *map(cell, unseen_tasks)]]
    table("The starter's lift", ["", *SOURCES], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
