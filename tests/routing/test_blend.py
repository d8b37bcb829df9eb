"""The default predictor and its parts, each checked against a plain way of doing the same."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from tokenizers import Tokenizer

from models.arrays import unpack_text
from models.encoders.static import TERM_COUNT, StaticEncoder
from models.encoders.token_table import base_table
from models.predictors import ridge
from models.predictors.blend import load
from models.predictors.imputation import impute
from models.predictors.interface import no_progress
from models.predictors.neighbours import Neighbours
from models.profile import train_profile
from models.text import KIND_COUNT
from tests.support.data import EASY, HARD, made_up_outcomes

CONTEXT = "The committee met on Tuesday to review the budget and the repairs to the roof. " * 3000


def test_it_learns_quality_and_length(profile):
    quality, output_tokens, familiarity, _ = profile.predictor.predict([EASY, HARD])
    np.testing.assert_allclose(quality, [[0.92, 0.95, 0.98], [0.1, 0.5, 0.9]], atol=0.12)
    np.testing.assert_allclose(output_tokens, [[20] * 3, [300] * 3], rtol=0.2)
    assert familiarity.tolist() == [1, 1]


@pytest.mark.parametrize("separator", ["\n\n", "\n", ""])
@pytest.mark.parametrize("context", [CONTEXT, CONTEXT[:790]], ids=["long", "short"])
def test_it_sees_the_question_behind_context(profile, context, separator):
    behind = profile.predictor.predict([context + separator + question for question in (EASY, HARD)])
    np.testing.assert_allclose(behind.quality, profile.predictor.predict([EASY, HARD]).quality, atol=0.12)


@pytest.mark.parametrize(
    "text", ["", " \n", "今日はいい天気ですね", "Write a haiku about my cat", "\x00" * 9, "x" * 10**6], ids=len
)
def test_a_foreign_prompt_gets_the_overall_record(profile, text):
    quality, _, familiarity, _ = profile.predictor.predict([text])
    assert familiarity[0] == 0
    np.testing.assert_allclose(quality[0], made_up_outcomes().scores.mean(axis=0), atol=1e-5)


def test_a_batch_predicts_what_single_prompts_do(profile):
    texts = [EASY, "", HARD, CONTEXT + HARD, "one"]
    singly = [profile.predictor.predict([text]).quality[0] for text in texts]
    np.testing.assert_allclose(profile.predictor.predict(texts).quality, singly, atol=1e-4)


def test_the_neighbours_scores_are_part_of_a_prediction(profile):
    tensors = profile.predictor.tensors()
    tensors["weights.neighbour_outcomes"] = 0 * tensors["weights.neighbour_outcomes"]
    assert (profile.predictor.predict([EASY]).quality - load(tensors).predict([EASY]).quality > 0.05).all()


@pytest.mark.parametrize("kept", ["half", "one model a prompt"])
def test_sparse_outcomes_are_gaps_and_not_zeros(kept):
    outcomes = made_up_outcomes(900)
    random = np.random.default_rng(1)
    missing = np.arange(3) != random.integers(3, size=(900, 1))
    if kept == "half":
        missing &= random.random(missing.shape) < 0.75
    outcomes.scores[missing] = outcomes.output_tokens[missing] = np.nan
    quality, output_tokens, *_ = train_profile(outcomes).predictor.predict([EASY, HARD])
    np.testing.assert_allclose(quality, [[0.92, 0.95, 0.98], [0.1, 0.5, 0.9]], atol=0.15)
    np.testing.assert_allclose(output_tokens[1], 300, rtol=0.2)


@pytest.mark.parametrize("count", [2, 3, 7, 13])
def test_tiny_and_constant_data_give_finite_predictions(count):
    outcomes = made_up_outcomes(count)
    flat = replace(outcomes, scores=np.ones((count, 3)), output_tokens=np.zeros((count, 3)))
    for data in (outcomes, flat, outcomes.of_models([0])):
        quality, output_tokens, *_ = train_profile(data).predictor.predict([EASY, HARD])
        assert ((quality >= 0) & (quality <= 1.0001)).all()
        assert ((output_tokens >= 0) & (output_tokens < 1000)).all()


@given(st.text(st.characters(codec="utf-8", exclude_characters="0123456789\x0b\x0c[")))
def test_tokenising_word_by_word_equals_the_tokenizer(text):
    assert base_table().tokenize(text).tolist() == _TOKENIZER.encode(text, add_special_tokens=False).ids


@given(st.lists(st.sampled_from([*"ab.,(_'-$ é≠\u0338\x01", "un", "believable", "x" * 101])).map("".join))
def test_words_joined_by_punctuation_are_tokenised_as_the_tokenizer_does(text):
    assert base_table().tokenize(text).tolist() == _TOKENIZER.encode(text, add_special_tokens=False).ids


@given(st.lists(st.lists(st.sampled_from(["the ", "cat ", "sat, ", "unbelievable "])).map("".join), min_size=1))
def test_the_encoder_agrees_with_plain_counting(texts):
    table = base_table()
    encoding = StaticEncoder(table, np.ones(TERM_COUNT), np.ones((2, KIND_COUNT))).encode(texts)
    values, terms, offsets = encoding.terms
    for text, meaning, (start, end) in zip(texts, encoding.meaning, pairwise(offsets), strict=True):
        tokens = table.tokenize(text).tolist()
        weights = {term: 1 + np.log(count) for term, count in Counter([*tokens, *pairwise(tokens)]).items()}
        plain = np.array(sorted(weights.values()))
        np.testing.assert_allclose(np.sort(values[start:end]), plain / np.linalg.norm(plain), atol=1e-5)
        assert terms[start : start + len(set(tokens))].tolist() == sorted(set(tokens))
        pooled = sum((weights[t] * table.scales[t] * table.codes[t] for t in set(tokens)), np.zeros(len(meaning)))
        np.testing.assert_allclose(meaning, pooled / (np.linalg.norm(pooled) or 1), atol=1e-5)


def test_more_prompts_than_one_batch_holds_keep_their_places(profile):
    texts = [EASY, CONTEXT[:790] + HARD, ""]
    np.testing.assert_allclose(
        profile.predictor.predict(texts * 400).quality,
        np.tile(profile.predictor.predict(texts).quality, (400, 1)),
        atol=1e-4,
    )


_TOKENIZER = Tokenizer.from_str(unpack_text(base_table().tensors["tokenizer"]))


@pytest.mark.parametrize("count", [3, 200])
def test_faiss_agrees_with_brute_force(count):
    random = np.random.default_rng(0)
    centres = random.normal(size=(count, 8)).astype(np.float16).astype(np.float32)
    centres[1] = centres[0]
    queries = np.vstack([centres[:1], random.normal(size=(5, 8)).astype(np.float32)])
    distances, found = Neighbours(centres, 1).search(queries)
    exact = np.square(queries[:, None] - centres).sum(axis=2)
    np.testing.assert_allclose(distances, np.sort(exact)[:, : distances.shape[1]], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(exact, found, axis=1), distances, atol=1e-4)


def test_the_ridge_agrees_with_a_direct_solution(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([3.0]))
    random = np.random.default_rng(0)
    features = random.normal(0, 0.3, (120, 30)).astype(np.float32)
    targets, folds = features[:, :2] + random.normal(size=(120, 2)), np.arange(120) % 5

    def direct(rows):
        return np.linalg.solve(features[rows].T @ features[rows] + 3 * np.eye(30), features[rows].T @ targets[rows])

    fit = ridge.fit_ridge(
        ridge.Design(sparse.csr_array(features[:, :20]), features[:, 20:]), targets, folds, no_progress
    )
    np.testing.assert_allclose(np.vstack([fit.sparse_weights, fit.dense_weights]), direct(folds >= 0), atol=1e-3)
    np.testing.assert_allclose(fit.held_out[folds == 2], features[folds == 2] @ direct(folds != 2), atol=1e-3)


def test_a_model_that_met_only_easy_prompts_is_not_overrated():
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 1)) + random.normal(0, 0.3, (2000, 3))
    seen = values.copy()
    seen[values[:, 0] < 0, 2] = np.nan
    assert np.nanmean(seen[:, 2]) > 0.7
    assert abs(impute(seen)[:, 2].mean()) < 0.25
