"""How few outcomes a new model or a new pool needs: python -m benchmarks.new_models DATA_ROOT"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.routing import SETS, table
from models.arrays import Integers
from models.learning.correction import Correction
from models.learning.fitting import fit_length, fit_quality
from models.learning.observations import Observations
from models.outcomes.dataset import Outcomes, assign_folds, text_hashes
from models.outcomes.loading import load_outcomes
from models.outcomes.selection import informative_rows
from models.predictors.interface import Prediction
from models.profile import Profile, train_profile
from models.starter.build import SOURCES, build_starter
from routers.evaluation.cross_validation import join_sweeps
from routers.evaluation.fold import sweep
from routers.evaluation.metrics import merit
from routers.evaluation.scoring import results_of, single_model_results
from routers.pool import own_pool
from routers.router import Router

_PROMPTS, _FOLDS = 6000, 3
_NEW_MODEL_OUTCOMES = 200
_NEW_POOL_PROMPTS, _DRAWS = 300, 5


def lift(outcomes: Outcomes, choices: Integers) -> float:
    return merit(results_of(outcomes, choices).curve(), single_model_results(outcomes).curve()).lift


def lift_with_new(outcomes: Outcomes, new: int | None) -> float:
    """Out of fold, with the model in column `new` known only on the prompts that `carrot add-model` picks."""
    folds, sweeps = assign_folds(outcomes.prompts, _FOLDS), []
    for fold in range(_FOLDS):
        train, test = (outcomes.take(np.flatnonzero(rows)) for rows in (folds != fold, folds == fold))
        if new is not None:
            others = train.of_models([column for column in range(len(train.models)) if column != new])
            hidden = np.setdiff1d(np.arange(len(train)), informative_rows(others, _NEW_MODEL_OUTCOMES))
            train.scores[hidden, new] = train.output_tokens[hidden, new] = np.nan
        router = Router(train_profile(train))
        sweeps.append(sweep(router, router.predict(test.prompts), test.prompt_tokens))
    return lift(outcomes, join_sweeps(sweeps, folds).choices)


def print_new_model(data: dict[str, Outcomes]) -> None:
    rows = []
    for name in ("zeroeval", "mmlu-pro"):
        outcomes = data[name]
        full = lift_with_new(outcomes, None)
        shares = np.array([lift_with_new(outcomes, column) / full for column in range(len(outcomes.models))])
        worst = f"{shares.min():.0%} ({outcomes.models[shares.argmin()]})"
        rows.append([name, f"{full:.2f}", f"{shares.mean():.0%}", worst])
    table(
        f"One model known from {_NEW_MODEL_OUTCOMES} outcomes", ["", "Full lift", "Mean share recovered", "Worst"], rows
    )


def from_starter(starter: Profile, own: Profile, train: Outcomes, test: Outcomes) -> Prediction:
    """Every model starts as the starter's medium tier, and is corrected by its outcomes as traffic would correct it."""
    pool = [replace(model, placement=starter.description.tiers["medium"]) for model in own_pool(own.description)]
    router = Router(starter, pool)
    vectors, quality, lengths = router.unpack_features([each.features for each in router.estimate(train.prompts)])
    rows, models = np.indices(train.scores.shape).reshape(2, -1)
    seen = Observations(
        *(values[rows] for values in (vectors, quality, lengths, train.prompt_tokens)),
        models=models,
        # Every model met every prompt, which is as good as a random choice.
        probabilities=np.full(len(rows), 0.25),
        scores=train.scores.ravel(),
        lengths=train.output_tokens.ravel(),
        held_out=np.zeros(len(rows), bool),
    )
    estimates = Router(starter, pool, Correction(fit_quality(seen), fit_length(seen))).estimate(test.prompts)
    quality, lengths = (np.array([each[field] for each in estimates]) for field in range(2))
    return Prediction(quality, lengths, np.ones(len(test)))


def print_new_pool(data: dict[str, Outcomes]) -> None:
    lifts = []
    for name, outcomes in data.items():
        # The starter may not have seen this set, nor its prompts under another name.
        hashes = text_hashes(outcomes.prompts)
        related = {name, "mmlu-pro" if name == "open-llm-lb-v2" else name}
        starter = build_starter([data[source] for source in SOURCES if source not in related])
        draws = []
        for seed in range(_DRAWS):
            drawn = np.random.default_rng(seed).choice(len(outcomes), _NEW_POOL_PROMPTS, replace=False)
            train, test = outcomes.take(drawn), outcomes.take(np.flatnonzero(~np.isin(hashes, hashes[drawn])))
            router = Router(train_profile(train))
            alone, prior = router.predict(test.prompts), from_starter(starter, router.profile, train, test)
            both = Prediction((alone[0] + prior[0]) / 2, (alone[1] + prior[1]) / 2, alone.familiarity)
            draws.append([lift(test, sweep(router, each, test.prompt_tokens).choices) for each in (alone, prior, both)])
        lifts.append(np.mean(draws, axis=0))
    names = ("Without the starter", "The starter as a prior", "The mean of those two predictions")
    rows = [
        [title, *(f"{x:+.2f}" for x in (*row, row.mean()))] for title, row in zip(names, np.array(lifts).T, strict=True)
    ]
    table(f"Lift of a new pool from {_NEW_POOL_PROMPTS} prompts, mean of {_DRAWS} draws", ["", *data, "mean"], rows)


if __name__ == "__main__":
    sets = {name: load_outcomes(Path(sys.argv[1], name)).sample(_PROMPTS) for name in SETS}
    print_new_pool(sets)
    print_new_model(sets)
