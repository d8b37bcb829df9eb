"""The correction, on simulated traffic whose truth is known."""

import numpy as np
import pytest

from models.learning.correction import Correction
from models.learning.fitting import recent_shifts, refit
from models.learning.observations import Observations
from routers.exploration import alternatives

HERE, THERE = np.eye(8, dtype=np.float32)[:2]


def traffic(vectors, models, true_scores, probabilities=1.0, seed=0):
    """The profile expects 0.5 and 100 tokens of both models, whose answers in fact run to 400."""
    random, count = np.random.default_rng(seed), len(models)
    return Observations(
        vectors=(vectors + random.normal(0, 0.02, (count, 8))).astype(np.float32),
        quality=np.full((count, 2), 0.5),
        output_tokens=np.full((count, 2), 100.0),
        input_tokens=np.full(count, 50.0),
        models=np.asarray(models, int),
        probabilities=np.broadcast_to(probabilities, count),
        scores=(random.random(count) < true_scores).astype(float),
        lengths=random.uniform(300, 500, count),
        held_out=np.arange(count) % 8 == 0,
    )


def predicted(correction, vector):
    quality, lengths, evidence, _ = correction(vector[None], np.full((1, 2), 0.5), np.full((1, 2), 100.0))
    return quality[0], lengths[0], None if evidence is None else evidence[0]


def test_without_exploration_only_what_was_seen_changes():
    there = np.arange(2000) % 3 == 0
    correction = refit(Correction(), traffic(np.where(there[:, None], THERE, HERE), there, np.where(there, 0.2, 0.9)))
    for vector, scores, lengths, evidence in (
        (HERE, [0.9, 0.5], [400, 101], [1, 0]),
        (THERE, [0.5, 0.2], [101, 400], [0, 1]),
    ):
        for found, expected in zip(predicted(correction, vector), (scores, lengths, evidence), strict=True):
            np.testing.assert_allclose(found, expected, rtol=0.05, atol=0.06)
    assert predicted(correction, 5 * np.ones(8, np.float32))[2].tolist() == [0, 0]


def test_the_probability_of_each_choice_removes_the_routers_bias():
    """The router sends model 1 the hard half, by a sign that the vectors do not show. Both models are equally good."""
    random = np.random.default_rng(0)
    hard, explored = random.random(20_000) < 0.5, random.random(20_000) < 0.1
    seen = traffic(HERE, hard ^ explored, np.where(hard, 0.3, 0.9), np.where(explored, 0.1, 0.9), seed=1)
    assert seen.scores[seen.models == 0].mean() - seen.scores[seen.models == 1].mean() > 0.4
    np.testing.assert_allclose(predicted(refit(Correction(), seen), HERE)[0], [0.6, 0.6], atol=0.04)


def test_a_refit_that_is_worse_on_held_out_outcomes_is_refused():
    seen = traffic(HERE, np.zeros(800), 0.9)
    live = refit(Correction(), seen)
    misleading = seen._replace(
        scores=np.where(seen.held_out, seen.scores, 0.0), lengths=np.where(seen.held_out, seen.lengths, 5.0)
    )
    assert refit(live, misleading) is None


def test_lengths_are_learned_without_any_feedback():
    seen = traffic(HERE, np.zeros(300), 0.9)._replace(scores=np.full(300, np.nan))
    quality, lengths, evidence = predicted(refit(Correction(), seen), HERE)
    assert (quality.tolist(), evidence) == ([0.5, 0.5], None)
    assert lengths[0] == pytest.approx(400, rel=0.05)


def test_a_sudden_fall_is_noticed_and_lapses_when_the_model_goes_unused():
    def shifts(*stretches):
        models, scores = np.concatenate([np.tile([model, score], (count, 1)) for model, score, count in stretches]).T
        return recent_shifts(Correction(), traffic(HERE, models, scores))

    assert shifts((0, 0.5, 3000)).tolist() == [0, 0]
    assert shifts((0, 0.5, 3000), (0, 0.25, 300))[0] < -0.05
    assert shifts((0, 0.5, 3000), (0, 0.25, 300), (1, 0.5, 1500)).tolist() == [0, 0]


def test_a_past_outage_is_not_held_against_a_model_but_a_lasting_fall_is():
    def level(*stretches):
        scores = np.concatenate([np.full(count, score) for score, count in stretches])
        return predicted(refit(Correction(), traffic(HERE, np.zeros(len(scores)), scores)), HERE)[0][0]

    assert level((0.8, 1500), (0.4, 700), (0.8, 300)) == pytest.approx(0.8, abs=0.03)
    assert level((0.8, 700), (0.4, 1500)) == pytest.approx(0.4, abs=0.03)


def test_exploration_favours_the_close_and_the_unknown_and_leaves_none_out():
    chances = alternatives([500, 500, 0, 500])
    assert sum(chances) == pytest.approx(1)
    assert min(chances[0], chances[2]) > chances[1] > chances[3] > 0
