"""Fill the gaps in sparse outcomes from the models that did answer the same prompt."""

import numpy as np

from models.arrays import Floats

_ROUNDS = 12
_CHUNK = 4096
_ROWS_TO_LEARN_FROM = 8192
# Until they are seen together, models are taken to agree this much, with the force of this many prompts.
_PRIOR_CORRELATION, _PRIOR_PROMPTS = 0.4, 30


def impute(values: Floats) -> Floats:
    """Replace each NaN by its expectation under a Gaussian over the columns, fitted by expectation-maximisation."""
    if not np.isnan(values).any():
        return values
    mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0) + 1e-3
    prior = np.outer(spread, spread) * (_PRIOR_CORRELATION + (1 - _PRIOR_CORRELATION) * np.eye(len(mean)))
    covariance = prior
    learning = values[np.argsort(np.isnan(values).sum(axis=1), kind="stable")[:_ROWS_TO_LEARN_FROM]]
    for _ in range(_ROUNDS):
        filled, uncertainty = _expect(learning, mean, covariance)
        scatter = (filled - mean).T @ (filled - mean) + uncertainty
        covariance = (scatter + _PRIOR_PROMPTS * prior) / (len(filled) + _PRIOR_PROMPTS)
        # A model that met only easy prompts is worse than its own average.
        filled = _expect(values, mean, covariance)[0]
        mean = filled.mean(axis=0)
    return filled


def _expect(values: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Return the filled rows, and the summed covariance of what was filled in."""
    filled, uncertainty = [], np.zeros_like(covariance)
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK]
        patterns, pattern_of, counts = np.unique(~np.isnan(chunk), axis=0, return_inverse=True, return_counts=True)
        both_seen = patterns[:, :, None] & patterns[:, None, :]
        gains = covariance @ (np.linalg.inv(np.where(both_seen, covariance, np.eye(len(mean)))) * both_seen)
        expected = mean + np.einsum("rij,rj->ri", gains[pattern_of], np.nan_to_num(chunk - mean))
        filled.append(np.where(np.isnan(chunk), expected, chunk))
        uncertainty += np.tensordot(counts, covariance - gains @ covariance, axes=1)
    return np.concatenate(filled), uncertainty
