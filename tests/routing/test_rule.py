"""Properties of the decision, on random pools."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from models.predictors.interface import Prediction, Reference
from models.prices import Price
from models.profile import Description, KnownModel, Placement, Profile
from routers.eligibility import Demand
from routers.router import Estimate, Router
from routers.rule import rank

seeds, weights, shares = st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1)
sizes = st.integers(1, 200_000)


def random_router(seed, price_level=1.0):
    random = np.random.default_rng(seed)
    count = int(random.integers(2, 8))
    prices = np.sort(10 ** random.uniform(-2, 2, count)) * price_level
    skill = np.linspace(-1, 1.5, count)
    quality = 1 / (1 + np.exp(-(skill + random.normal(0, 1, (300, 1)) + random.normal(0, 0.2, (300, count)))))
    reference = Reference(quality, random.uniform(50, 500, (300, 1)).repeat(count, 1), random.uniform(20, 300, 300))
    models = {f"m{i}": KnownModel(Price(price, 4 * price), Placement(i)) for i, price in enumerate(prices)}
    return Router(Profile(Description("blend", 300, models, {}), None, reference))


def decide(router, weight, size=100, familiarity=1.0, row=0, **demand):
    reference = router.profile.reference
    estimate = Estimate(reference.quality[row], reference.output_tokens[row], familiarity)
    return router.decide(Demand("", size, **demand), estimate, weight).candidates


@given(seeds, weights, weights, sizes, shares)
def test_raising_the_weight_never_raises_the_predicted_cost(seed, first, second, size, familiarity):
    router = random_router(seed)
    low, high = (decide(router, weight, size, familiarity)[0] for weight in sorted((first, second)))
    assert high.cost <= low.cost


@given(seeds, sizes, shares)
def test_the_ends_of_the_dial_are_the_best_and_the_cheapest(seed, size, familiarity):
    best, cheapest = (decide(random_router(seed), weight, size, familiarity) for weight in (0, 1))
    assert best[0].quality == max(candidate.quality for candidate in best)
    assert cheapest[0].cost == min(candidate.cost for candidate in cheapest)


@given(seeds, weights, sizes, st.sampled_from([0.01, 1000]))
def test_the_price_level_changes_no_ranking(seed, weight, size, level):
    usual, scaled = (decide(random_router(seed, each), weight, size) for each in (1, level))
    assert [each.model.name for each in usual] == [each.model.name for each in scaled]


@given(seeds)
def test_each_quarter_of_the_dial_takes_about_a_quarter_of_the_saving(seed):
    router = random_router(seed)
    quality, output_tokens, input_tokens = router.profile.reference
    costs = router.costs(input_tokens, output_tokens)
    prediction = Prediction(quality, output_tokens, np.ones(300))
    spent = np.array([costs[range(300), router.choose(prediction, costs, input_tokens, w / 4)].sum() for w in range(5)])
    np.testing.assert_allclose((spent[0] - spent) / (spent[0] - spent[-1]), np.linspace(0, 1, 5), atol=0.03)


@given(seeds, weights, sizes, shares)
def test_evaluation_chooses_what_the_server_chooses(seed, weight, size, familiarity):
    router = random_router(seed)
    quality, output_tokens, _ = router.profile.reference
    prediction, tokens = Prediction(quality[:5], output_tokens[:5], np.full(5, familiarity)), np.full(5, float(size))
    chosen = router.choose(prediction, router.costs(tokens, prediction.output_tokens), tokens, weight)
    assert [f"m{i}" for i in chosen] == [
        decide(router, weight, size, familiarity, row)[0].model.name for row in range(5)
    ]


@given(seeds, weights)
def test_an_unfamiliar_prompt_leans_to_quality(seed, weight):
    known, unknown = (decide(random_router(seed), weight, familiarity=each)[0] for each in (1.0, 0.0))
    assert unknown.quality >= known.quality


def test_ties_go_to_the_cheaper_and_free_models_to_the_better():
    assert rank(np.array([0.8, 0.8, 0.1]), np.array([2.0, 1.0, 0.5]), 0, 1).tolist() == [1, 0, 2]
    router = random_router(0, price_level=0)
    assert {decide(router, weight)[0].quality for weight in (0, 0.5, 1)} == {router.profile.reference.quality[0].max()}


def test_cost_is_tokens_times_price_with_the_limit_the_choices_and_long_context_rates():
    router = random_router(0)
    price = Price(1, 10, long_context=((1000, Price(2, 20)),))
    router = Router(router.profile, [replace(model, price=price) for model in router.pool])
    np.testing.assert_allclose(decide(router, 0.5, 100, output_limit=7, choices=3)[0].cost, (100 + 210) / 1e6)
    np.testing.assert_allclose(decide(router, 0.5, 2000, output_limit=7)[0].cost, (4000 + 140) / 1e6)
