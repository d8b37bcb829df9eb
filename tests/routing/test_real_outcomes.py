"""What must hold on real outcomes."""

from dataclasses import replace

import numpy as np
import pytest

from models.outcomes.loading import load_outcomes
from models.prices import Price
from models.profile import train_profile
from models.text import estimate_tokens
from routers.eligibility import Demand
from routers.evaluation.cross_validation import cross_validate
from routers.evaluation.summary import summarise
from routers.router import Router
from tests.support.data import SHARED, needs_shared_data

pytestmark = needs_shared_data
QUARTERS = (0, 0.25, 0.5, 0.75, 1)


@pytest.fixture(scope="module")
def zeroeval():
    return load_outcomes(SHARED / "zeroeval")


@pytest.fixture(scope="module")
def split(zeroeval):
    """A router, and prompts that it never saw."""
    rows = np.arange(len(zeroeval))
    return Router(train_profile(zeroeval.take(rows[rows % 10 > 0]))), zeroeval.take(rows[::10])


def choices(router, prompts, weight):
    estimates = router.estimate(prompts)
    decisions = (
        router.decide(Demand(p, estimate_tokens(p)), e, weight) for p, e in zip(prompts, estimates, strict=True)
    )
    return [decision.candidates[0].model.name for decision in decisions]


def test_lift_is_positive_and_costs_fall_strictly(zeroeval):
    [blend] = summarise(zeroeval, cross_validate(zeroeval, ["blend"])).methods
    assert blend.lift > 0.8
    assert blend.beats_hull
    costs = [point.cost for point in blend.curve if point.cost_weight in QUARTERS]
    assert len(costs) == 5
    assert (np.diff(costs) < -0.15 * costs[0]).all()


def test_hard_questions_keep_a_strong_model_behind_50000_tokens(zeroeval, split):
    router, unseen = split
    context = "The committee met on Tuesday to review the budget and the repairs to the roof.\n" * 3200
    assert estimate_tokens(context) > 50_000
    strong = {zeroeval.models[column] for column in zeroeval.scores.mean(axis=0).argsort()[-3:]}

    def share_to_strong(task, before):
        questions = [before + prompt for prompt, each in zip(unseen.prompts, unseen.tasks, strict=True) if each == task]
        return np.mean([model in strong for model in choices(router, questions, 0.5)])

    for hard in ("math-l5", "crux"):
        assert share_to_strong(hard, context) >= max(0.6, share_to_strong(hard, ""))
    assert share_to_strong("gsm", context) < 0.3
    bare = "Find all real $x$ with $\\sqrt{x^4 - 16} \\le x^2 - 3x$, and prove that there are no others."
    assert choices(router, [context + bare], 0.5)[0] in strong


@pytest.mark.parametrize("weight", QUARTERS)
def test_dividing_every_price_by_100_changes_no_choice(split, weight):
    router, unseen = split
    pool = [replace(model, price=Price(model.price.input / 100, model.price.output / 100)) for model in router.pool]
    assert choices(Router(router.profile, pool), unseen.prompts, weight) == choices(router, unseen.prompts, weight)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("mmlu-pro", (11_826, 11)),
        ("open-llm-lb-v2", (17_793, 18)),
        ("reasoning-gym", (4590, 7)),
        ("routellm", (15_344, 2)),
        ("routerbench-subset", (3150, 11)),
    ],
)
def test_every_set_loads_whole(name, shape):
    outcomes = load_outcomes(SHARED / name)
    assert outcomes.scores.shape == shape
    assert np.isfinite(outcomes.scores + outcomes.costs).all()


def test_token_estimates_are_near_real_counts(zeroeval):
    ratios = np.array([estimate_tokens(prompt) for prompt in zeroeval.prompts]) / zeroeval.prompt_tokens
    assert 0.8 < np.percentile(ratios, 2) < np.percentile(ratios, 98) < 1.25
