from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.report.page import render_report
from models.outcomes.dataset import assign_folds
from routers.evaluation.advice import recommend
from routers.evaluation.cross_validation import cross_validate
from routers.evaluation.metrics import Curve, gap_recovered, merit, upper_hull
from routers.evaluation.scoring import results_of
from routers.evaluation.summary import summarise
from tests.support.data import made_up_outcomes


def curve(*points):
    return Curve(*np.array(points, float).T)


def test_lift_peak_and_spend_by_hand():
    models = curve((1, 0.5), (50, 0.55), (100, 0.8))
    assert merit(models, models) == pytest.approx((0, 0, (1 + 99 * 29 / 30) / 100))
    assert merit(curve((1, 0.52), (100, 0.82)), models) == pytest.approx((2, 2, (1 + 99 * 27 / 30) / 100))
    assert merit(curve((1, 0.5), (100, 0.7)), models).spend == np.inf


def test_a_router_gets_no_credit_at_budgets_that_it_cannot_meet():
    models = curve((1, 0.5), (100, 0.8))
    assert merit(curve((100, 0.8)), models).lift == pytest.approx(0)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1))
def test_the_hull_rises_bends_down_and_covers_every_point(points):
    hull = upper_hull(curve(*points))
    assert (np.diff(hull.scores) > 0).all()
    assert (np.diff(np.diff(hull.scores) / np.diff(hull.costs)) < 0).all()
    assert all(np.interp(cost, *hull) >= score - 1e-9 for cost, score in points)
    assert set(zip(*hull, strict=True)) <= set(points)


def test_apgr_and_cpt_by_hand():
    shares = np.linspace(0, 1, 11)
    assert gap_recovered(shares, 0.4 + 0.4 * shares, 0.4, 0.8) == pytest.approx((0.5, 0.5, 0.8))
    assert gap_recovered(np.array([0.2]), np.array([0.8]), 0.4, 0.8) == pytest.approx((0.9, 0.1, 0.16))


def test_a_repeated_prompt_stays_in_one_fold():
    folds = assign_folds([f"prompt {index % 50}" for index in range(200)], 5)
    assert (folds.reshape(4, 50) == folds[:50]).all()
    assert np.bincount(folds).tolist() == [40] * 5


@pytest.fixture(scope="module")
def learnable():
    outcomes = made_up_outcomes(1000)
    # Equal lengths make the proofs the clear place to spend.
    return replace(outcomes, output_tokens=np.full_like(outcomes.output_tokens, 100))


def test_routers_that_can_learn_the_task_beat_the_hull(learnable):
    methods = ["blend", "routerbench", "true-cost", "erm", "oracle"]
    evaluation = summarise(learnable, cross_validate(learnable, methods))
    lifts = {method.method: method.lift for method in evaluation.methods}
    assert all(method.beats_hull for method in evaluation.methods)
    assert max(lifts, key=lifts.get) == "oracle"
    assert lifts["erm"] == pytest.approx(lifts["blend"], abs=1)
    assert [task.task for task in evaluation.advice.tasks] == ["proofs", "sums"]


def test_on_noise_nothing_leaks_and_the_report_says_that_routing_does_not_help(learnable):
    noise = np.random.default_rng(0).random(learnable.scores.shape) < [0.5, 0.6, 0.8]
    tasks = ["<script>alert(1)</script>"] * len(learnable)
    outcomes = replace(learnable, scores=noise.astype(float), models=["a", "b", "<b>c</b>"], tasks=tasks)
    evaluation = summarise(outcomes, cross_validate(outcomes, ["blend"]))
    assert evaluation.methods[0].lift < 2
    assert not evaluation.methods[0].beats_hull
    assert evaluation.advice.recommendation.text == "Routing does not help here: use model <b>c</b>."

    page = render_report("<i>title</i>", evaluation)
    assert "Routing does not help here" in page
    assert page.count("<svg") == 3
    assert not any(markup in page for markup in ("<script", "<b>c", "<i>", "src=", "href="))


def test_a_recommended_weight_is_scored_on_prompts_that_did_not_choose_it(learnable):
    proofs = np.array(learnable.tasks) == "proofs"
    scores = np.ones_like(learnable.scores)
    scores[proofs, :2] = 0
    sweep = np.array([np.full(len(proofs), 2), np.where(proofs, 2, 0), np.zeros(len(proofs), int)])

    def advise():
        outcomes = replace(learnable, scores=scores)
        return recommend(outcomes, results_of(outcomes, sweep), beats_hull=True)

    honest = advise()
    assert "the best model's quality at 5" in honest.text
    scores[(assign_folds(learnable.prompts, 2) == 1) & ~proofs & (np.arange(len(proofs)) % 10 == 0), 0] = 0
    disappointed = advise()
    assert disappointed.cost_weight == honest.cost_weight
    assert disappointed.score_difference.value < -5
    assert "points below the best model's quality" in disappointed.text


def test_missing_outcomes_leave_the_estimate_and_widen_its_interval(learnable):
    scores = learnable.scores.copy()
    scores[np.random.default_rng(0).random(scores.shape) < 0.5] = np.nan
    sweeps = cross_validate(learnable, ["blend"])
    whole, half = (summarise(each, sweeps).methods[0] for each in (learnable, replace(learnable, scores=scores)))
    assert half.lift == pytest.approx(whole.lift, abs=1.5)
    assert np.ptp(half.intervals["peak"]) > np.ptp(whole.intervals["peak"])
