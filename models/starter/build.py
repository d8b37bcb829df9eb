"""Fit the starter profile. Rebuild the shipped one with `python -m models.starter.build DATA_ROOT`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from config.settings import TIERS
from config.training import TrainingOptions
from models.arrays import Floats, logit, sigmoid
from models.outcomes.dataset import Outcomes
from models.outcomes.loading import load_outcomes
from models.prices import Price
from models.profile import KnownModel, Placement, Profile, train_profile
from models.profile_file import STARTER_PROFILE, save_profile
from models.starter.tiers import TIER_OF

# routellm is Apache-licensed too, but its two models cover too few tiers and most of its answers are one token long.
SOURCES = {
    "zeroeval": "ZeroEval (Bill Yuchen Lin, 2024), Apache-2.0",
    "mmlu-pro": "MMLU-Pro (Wang et al., arXiv:2406.01574), Apache-2.0",
    "reasoning-gym": "Reasoning Gym (Stojanovski et al., arXiv:2505.24760), Apache-2.0",
}
_ENCODER_CREDIT = "Token table from sentence-transformers/all-MiniLM-L12-v2, Apache-2.0"
# Only one source has frontier models, so that tier is a shift of the large one and has no column.
_COLUMNS = TIERS[:-1]
LEAST_SUPPORT = 10


def build_starter(sources: Sequence[Outcomes]) -> Profile:
    by_tier = [_average_by_tier(source) for source in sources]
    pooled = Outcomes(
        prompts=[prompt for part in by_tier for prompt in part.prompts],
        tasks=[task for part in by_tier for task in part.tasks],
        models=list(_COLUMNS),
        prices=by_tier[0].prices,
        scores=np.vstack([part.scores for part in by_tier]),
        input_tokens=np.vstack([part.input_tokens for part in by_tier]),
        output_tokens=np.vstack([part.output_tokens for part in by_tier]),
    )
    profile = train_profile(pooled, options=TrainingOptions(least_support=LEAST_SUPPORT))

    known: dict[str, KnownModel] = {}
    for source in sources:
        quality, output_tokens, *_ = profile.predictor.predict(source.prompts)
        for index, (name, price) in enumerate(zip(source.models, source.prices, strict=True)):
            column = min(TIERS.index(TIER_OF[name]), len(_COLUMNS) - 1)
            shift = _shift_to_match(np.sort(quality)[:, column], float(np.nanmean(source.scores[:, index])))
            ratio = float(np.nanmean(source.output_tokens[:, index]) / output_tokens[:, column].mean())
            known.setdefault(name, KnownModel(price, Placement(column, round(shift, 3), round(ratio, 3))))

    tiers = {tier: Placement(column) for column, tier in enumerate(_COLUMNS)}
    frontier = [model.placement for name, model in known.items() if TIER_OF[name] == "frontier"] or [tiers["large"]]
    shift, ratio = np.mean([(placement.logit_shift, placement.length_ratio) for placement in frontier], axis=0)
    tiers["frontier"] = Placement(len(_COLUMNS) - 1, float(shift), float(ratio))

    credits = (*SOURCES.values(), _ENCODER_CREDIT)
    description = replace(profile.description, models=known, tiers=tiers, tiered=True, credits=credits)
    # The dial needs only the range of sizes, so no prompt's own size is kept.
    sizes = 2 ** np.log2(profile.reference.input_tokens).round()
    return Profile(description, profile.predictor, profile.reference._replace(input_tokens=sizes))


def _average_by_tier(source: Outcomes) -> Outcomes:
    members = np.array([[TIER_OF[model] == tier for tier in _COLUMNS] for model in source.models], float)

    def averaged(values: Floats) -> Floats:
        counts = ~np.isnan(values) @ members
        return np.divide(np.nan_to_num(values) @ members, counts, out=np.full_like(counts, np.nan), where=counts > 0)

    return replace(
        source,
        models=list(_COLUMNS),
        prices=[Price(0, 0)] * len(_COLUMNS),
        scores=averaged(source.scores),
        input_tokens=averaged(source.input_tokens),
        output_tokens=averaged(source.output_tokens),
    )


def _shift_to_match(quality: Floats, mean_score: float) -> float:
    return float(brentq(lambda shift: sigmoid(logit(quality) + shift).mean() - mean_score, -20, 20))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: python -m models.starter.build DATA_ROOT, the folder that holds {', '.join(SOURCES)}")
    save_profile(build_starter([load_outcomes(Path(sys.argv[1], name)) for name in SOURCES]), STARTER_PROFILE)
