"""Routers that choose between one strong and one weak model: RouteLLM's and Not Diamond's RoRF."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from models.arrays import Floats, Integers, sigmoid
from models.encoders.checkpoints import require_transformers
from models.encoders.sentence import embedding_store
from models.predictors.interface import Progress
from models.predictors.methods import fit_predictor
from routers.evaluation.descent import Loss, fit_penalised
from routers.evaluation.fold import WEIGHTS, Fold, Sweep
from routers.evaluation.metrics import Curve, merit

# How much each test prompt needs the strong model, given the columns of the strong and the weak one.
Need = Callable[[Fold, int, int, Progress], Floats]
_MF_RANK = 16


def two_model(need_of: Need, fold: Fold, progress: Progress) -> Sweep:
    """Weight w sends the share w of the prompts, those in least need, to the weak model."""
    strong, weak = _best_pair(fold)
    need = need_of(fold, strong, weak, progress)
    percentile = (need.argsort(kind="stable").argsort() + 0.5) / len(need)
    return Sweep(np.where(percentile > WEIGHTS[:, None], strong, weak))


def _best_pair(fold: Fold) -> tuple[int, int]:
    """The best model, and the partner with which it covers the single-model hull best."""
    models = Curve(fold.train_costs.mean(axis=0), fold.train_scores.mean(axis=0))
    strong = int(models.scores.argmax())

    def coverage(weak: int) -> float:
        return merit(Curve(models.costs[[strong, weak]], models.scores[[strong, weak]]), models).lift

    return strong, max((weak for weak in range(len(models.costs)) if weak != strong), key=coverage, default=strong)


def _embeddings(fold: Fold, progress: Progress) -> tuple[Floats, Floats]:
    store = embedding_store(fold.options)
    return store.embed(fold.train.prompts, progress), store.embed(fold.test.prompts)


def matrix_factorisation(fold: Fold, strong: int, weak: int, progress: Progress) -> Floats:
    """A bilinear score of prompt and model, fitted to every pair's wins under the Bradley-Terry model."""
    train, test = _embeddings(fold, progress)
    train, test = (np.column_stack([part, np.ones(len(part), np.float32)]) for part in (train, test))
    start = np.random.default_rng(0).normal(0, 0.05, (train.shape[1] + len(fold.train.models)) * _MF_RANK)
    loss_on = partial(_bradley_terry, train, fold.train_scores.astype(np.float32))
    projection, models = _factors(fit_penalised(loss_on, start, np.ones_like(start), fold.train.prompts), train)
    need: Floats = test @ projection @ (models[strong] - models[weak])
    return need


def _factors(parameters: Floats, features: Floats) -> list[Floats]:
    return np.split(parameters.reshape(-1, _MF_RANK).astype(np.float32), [features.shape[1]])


def _bradley_terry(features: Floats, scores: Floats, rows: Integers) -> Loss:
    features, scores = features[rows], scores[rows]
    margins = scores[:, :, None] - scores[:, None, :]
    prompt, winner, loser = np.nonzero(margins > 0)
    # Each prompt's many pairs repeat the same few outcomes.
    weights = margins[prompt, winner, loser] / max(1, scores.shape[1] / 2)
    winner, loser = prompt * scores.shape[1] + winner, prompt * scores.shape[1] + loser

    def loss(parameters: Floats) -> tuple[float, Floats]:
        projection, models = _factors(parameters, features)
        projected = features @ projection
        strength = (projected @ models.T).ravel()
        won = sigmoid(strength[winner] - strength[loser])
        pull = weights * (1 - won)
        slope = np.bincount(loser, pull, scores.size) - np.bincount(winner, pull, scores.size)
        by_model = slope.reshape(scores.shape).astype(np.float32)
        gradient = np.vstack([features.T @ (by_model @ models), by_model.T @ projected])
        return -float(weights @ np.log(won + 1e-7)), gradient.ravel()

    return loss


def _strong_wins(fold: Fold, strong: int, weak: int) -> Floats:
    """A tie goes to the weak model, which is cheaper."""
    return (fold.train_scores[:, strong] > fold.train_scores[:, weak]).astype(np.float32)


def frozen_classifier(fold: Fold, strong: int, weak: int, progress: Progress) -> Floats:
    """RouteLLM's classifier with its encoder left as published: a logistic head on sentence embeddings."""
    train, test = _embeddings(fold, progress)
    wins = _strong_wins(fold, strong, weak)

    def loss_on(rows: Integers) -> Loss:
        features, labels = train[rows], wins[rows]

        def loss(parameters: Floats) -> tuple[float, Floats]:
            logits = features @ parameters[:-1] + parameters[-1]
            error = sigmoid(logits) - labels
            return float((np.logaddexp(0, logits) - labels * logits).sum()), np.append(error @ features, error.sum())

        return loss

    penalised = np.append(np.ones(train.shape[1]), 0)
    return test @ fit_penalised(loss_on, np.zeros_like(penalised), penalised, fold.train.prompts)[:-1]


def tuned_classifier(fold: Fold, strong: int, weak: int, progress: Progress) -> Floats:
    """RouteLLM's classifier as published: the whole encoder is fine-tuned on which model wins."""
    wins = _strong_wins(fold, strong, weak)[:, None]
    labelled = replace(fold.train.of_models([strong]), scores=wins, output_tokens=np.ones_like(wins))
    labelled = replace(labelled, input_tokens=fold.train.prompt_tokens[:, None])
    return fit_predictor("roberta", labelled, fold.options, progress).predictor.predict(fold.test.prompts).quality[:, 0]


def random_forest(fold: Fold, strong: int, weak: int, progress: Progress) -> Floats:
    """RoRF: a forest tells which of the two answer correctly, and the weak one gets what it is likely to get right."""
    require_transformers()
    from sklearn.ensemble import RandomForestClassifier

    train, test = _embeddings(fold, progress)
    correct = fold.train_scores >= 0.5
    forest = RandomForestClassifier(n_estimators=100, max_depth=20, random_state=0, n_jobs=-1)
    forest.fit(train, 2 * correct[:, weak] + correct[:, strong])
    need: Floats = forest.predict_proba(test)[:, forest.classes_ < 2].sum(axis=1)
    return need
