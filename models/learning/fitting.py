"""Fit a correction to observations, and keep it only where it is no worse than the one in use."""

import numpy as np

from models.arrays import Floats, Integers, logit
from models.learning.correction import Corrected, Correction, Term
from models.learning.drift import episodes, shifts
from models.learning.observations import Observations
from models.predictors.glm import LOGISTIC, POISSON, Family, fit_glm
from models.predictors.interface import Reference
from models.predictors.neighbours import Neighbours

_LEAST_TO_FIT, _LEAST_HELD_OUT = 40, 5
_REFERENCE_ROWS, _LEAST_REFERENCE_ROWS = 768, 200
_REGIONS, _ROWS_PER_REGION = 16, 100
# This many outcomes make half of full evidence.
_HALF_EVIDENCE = 3
# A choice with less than this probability was an exploration.
_RANDOM_CHOICE = 0.5
_LARGEST_IMPORTANCE = 100
# Penalties on a model's own level, on the difficulty that all models share, and on a model's own slopes.
_LEVEL_PENALTY, _SHARED_PENALTY, _OWN_PENALTY = 1.0, 2.0, 16.0
_LARGEST_LENGTH_RATIO = 400


def refit(live: Correction, observations: Observations) -> Correction | None:
    """Return a correction that is no worse than `live` on held-out outcomes, or None to keep `live`."""
    live = live._replace(shifts=None)
    best = live
    graded = observations.take(~np.isnan(observations.scores))
    measured = observations.take(~np.isnan(observations.lengths))
    if _enough(graded):
        candidate = best._replace(quality=fit_quality(graded.take(~graded.held_out)))
        # Episodes are sought in what the features leave unexplained, so a new kind of traffic is not one.
        usual = ~episodes(graded.models, _residuals(candidate, graded))
        if not usual.all() and _enough(graded.take(usual)):
            graded = graded.take(usual)
            candidate = best._replace(quality=fit_quality(graded.take(~graded.held_out)))
        if _score_loss(candidate, graded.take(graded.held_out)) <= _score_loss(live, graded.take(graded.held_out)):
            best = candidate
    if _enough(measured):
        candidate = best._replace(length=fit_length(measured.take(~measured.held_out)))
        if _length_loss(candidate, measured.take(measured.held_out)) <= _length_loss(
            live, measured.take(measured.held_out)
        ):
            best = candidate
    if best is live:
        return None
    if len(observations.models) < _LEAST_REFERENCE_ROWS:
        return best
    recent = observations.take(np.arange(len(observations.models))[-_REFERENCE_ROWS:])
    quality, output_tokens, *_ = _apply(best, recent)
    return best._replace(
        reference=Reference(*(a.astype(np.float32) for a in (quality, output_tokens, recent.input_tokens)))
    )


def fit_quality(graded: Observations) -> Term:
    return _fit_term(LOGISTIC, graded, graded.scores, logit(_own(graded, graded.quality)))


def fit_length(measured: Observations) -> Term:
    ratios = np.minimum(measured.lengths / (1 + _own(measured, measured.output_tokens)), _LARGEST_LENGTH_RATIO)
    return _fit_term(POISSON, measured, ratios, np.zeros_like(ratios))


def recent_shifts(correction: Correction, observations: Observations) -> Floats:
    graded = observations.take(~np.isnan(observations.scores))
    residuals = _residuals(correction._replace(shifts=None), graded) if len(graded.scores) else graded.scores
    return shifts(graded.models, residuals, observations.quality.shape[1])


def _importance(probabilities: Floats) -> Floats:
    """An answer that had a 1 in 20 chance stands for 20 requests like it."""
    return np.minimum(1 / probabilities, _LARGEST_IMPORTANCE)


def _enough(observations: Observations) -> bool:
    held_out = int(observations.held_out.sum())
    return held_out >= _LEAST_HELD_OUT and len(observations.held_out) - held_out >= _LEAST_TO_FIT


def _own(observations: Observations, values: Floats) -> Floats:
    return values[np.arange(len(values)), observations.models]


def _apply(correction: Correction, observations: Observations) -> Corrected:
    return correction(observations.vectors, observations.quality, observations.output_tokens)


def _residuals(correction: Correction, graded: Observations) -> Floats:
    return graded.scores - _own(graded, _apply(correction, graded).quality)


def _score_loss(correction: Correction, graded: Observations) -> float:
    return float(np.sqrt(_importance(graded.probabilities)) @ np.square(_residuals(correction, graded)))


def _length_loss(correction: Correction, measured: Observations) -> float:
    expected = _own(measured, _apply(correction, measured).output_tokens) + 1e-3
    return float(np.sqrt(_importance(measured.probabilities)) @ (expected - measured.lengths * np.log(expected)))


def _fit_term(family: Family, seen: Observations, targets: Floats, offsets: Floats) -> Term:
    count = seen.quality.shape[1]
    centre = seen.vectors.mean(axis=0)
    scale = np.sqrt(np.square(seen.vectors - centre).sum(axis=1).mean()) + 0.05
    features = (seen.vectors - centre) / scale
    width = features.shape[1]

    # First what all models share, then how each departs from that.
    inputs = np.hstack([features, np.eye(count, dtype=np.float32)[seen.models]])
    penalties = np.repeat([_SHARED_PENALTY, _LEVEL_PENALTY], [width, count])
    shared = fit_glm(family, inputs, targets, np.zeros(width + count), penalties, offsets)
    penalties = np.repeat([_OWN_PENALTY, _LEVEL_PENALTY], [width, 1])
    heads = np.zeros((width + 1, count), np.float32)
    for model in np.unique(seen.models):
        rows = seen.models == model
        inputs = np.hstack([features[rows], np.ones((rows.sum(), 1), np.float32)])
        prior = np.append(shared[:width], shared[width + model])
        head = fit_glm(family, inputs, targets[rows], prior, penalties, offsets[rows])
        head[-1] += _selection_bias(family, inputs @ head + offsets[rows], targets[rows], seen.probabilities[rows])
        heads[:, model] = head

    regions = Neighbours.fit(seen.vectors, groups=min(_REGIONS, 1 + len(targets) // _ROWS_PER_REGION))
    cells: Integers = regions.search(seen.vectors, 1)[1][:, 0] * count + seen.models
    in_region = np.bincount(cells, minlength=len(regions) * count).reshape(-1, count)
    at_random = np.bincount(seen.models, seen.probabilities < _RANDOM_CHOICE, count)
    evidence, random_evidence = (number / (number + _HALF_EVIDENCE) for number in (in_region, at_random))
    return Term(regions, evidence, random_evidence, centre, heads[:-1] / scale, heads[-1], in_region.sum(axis=0))


def _selection_bias(family: Family, fitted: Floats, targets: Floats, probabilities: Floats) -> float:
    """The regression accounts for the router's preferences as far as the features show them. This is the rest: the
    change of level that inverse-probability weights call for, less its noise."""
    weights = _importance(probabilities)
    pulls = weights * (targets - family.mean(fitted))
    surprise = pulls.sum() ** 2 / (pulls @ pulls + 1e-9)
    if surprise <= 4:
        return 0.0
    level = 0.0
    for _ in range(8):
        expected = family.mean(fitted + level)
        level += float(np.clip(weights @ (targets - expected) / (weights @ family.variance(expected) + 1), -1, 1))
    return float(level * (1 - 4 / surprise))
