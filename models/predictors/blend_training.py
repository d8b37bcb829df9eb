"""Fit the default predictor."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from config.training import TrainingOptions
from models.arrays import Floats, Integers
from models.encoders.static import TERM_COUNT, SparseRows, StaticEncoder, batches
from models.encoders.token_table import base_table
from models.outcomes.dataset import Outcomes, assign_folds, representative_rows
from models.predictors.blend import Blend, ReadOut, Weights
from models.predictors.heads import fit_length_head, fit_linear_head, fit_score_head
from models.predictors.imputation import impute
from models.predictors.interface import REFERENCE_PROMPTS, Fit, Progress, Reference, part_of
from models.predictors.neighbours import Neighbours, closeness
from models.predictors.ridge import Design, fit_ridge

_FOLDS = 5
_SCORE_FACTORS, _LENGTH_FACTORS = 14, 6
# How loudly each block of features speaks in the ridge; the terms speak at 1.
_DENSE_GAIN, _NEIGHBOUR_GAIN = 0.7, 1.0
# A neighbour's outcomes are drawn to the overall mean with the force of this many prompts.
_NEIGHBOUR_PRIOR = 1.0
# Differences between models are half trusted when they explain this many prompts' worth of variance.
_HALF_TRUST = 2
_MOST_MISSING = 0.34


class _Features(NamedTuple):
    design: Design
    neighbours: Neighbours
    # Each prompt's closeness to each group of neighbours, as a sparse matrix.
    nearby: Any
    term_ids: Integers
    dense_mean: Floats


def fit(outcomes: Outcomes, options: TrainingOptions, progress: Progress) -> Fit:
    encoder = StaticEncoder.fit(base_table(), outcomes.prompts)
    progress(0.1)
    design, neighbours, nearby, term_ids, dense_mean = _features(encoder, outcomes.prompts, options.least_support)
    progress(0.25)

    scores = impute(outcomes.scores).clip(0, 1)
    log_lengths = impute(np.log1p(outcomes.output_tokens))
    score_axes, length_axes = _main_axes(scores, _SCORE_FACTORS), _main_axes(log_lengths, _LENGTH_FACTORS)
    targets = np.hstack(
        [(scores - scores.mean(axis=0)) @ score_axes, (log_lengths - log_lengths.mean(axis=0)) @ length_axes]
    )
    folds = assign_folds(outcomes.prompts, _FOLDS)
    ridge = fit_ridge(design, targets, folds, part_of(progress, 0.25, 1, 0.75))

    lengths = _fill_lengths(outcomes.output_tokens, log_lengths)
    filled = np.hstack([scores, lengths])
    means = filled.mean(axis=0)
    head_targets = _head_targets(np.hstack([outcomes.scores, outcomes.output_tokens]), filled)[ridge.validated]
    trust = _trust(
        ridge.held_out[:, : score_axes.shape[1]] @ score_axes.T, (scores - scores.mean(axis=0))[ridge.validated]
    )
    heads = _fit_heads(ridge.held_out, head_targets, score_axes, length_axes, means, trust)
    neighbour_outcomes = (nearby.T @ filled + _NEIGHBOUR_PRIOR * means) / (nearby.sum(axis=0) + _NEIGHBOUR_PRIOR)[
        :, None
    ]
    dense_weights = _DENSE_GAIN * ridge.dense_weights
    weights = Weights(
        term_ids=term_ids.astype(np.int32),
        terms=ridge.sparse_weights[: len(term_ids)].astype(np.float16),
        dense=dense_weights,
        neighbours=_NEIGHBOUR_GAIN * ridge.sparse_weights[len(term_ids) :],
        factor_offsets=-dense_mean @ dense_weights,
        heads=heads.astype(np.float32),
        neighbour_outcomes=neighbour_outcomes.astype(np.float32),
        mean_outcomes=means.astype(np.float32),
        longest_outputs=np.percentile(lengths, 99.9, axis=0).astype(np.float32),
        short_prompt=np.percentile([len(prompt) for prompt in outcomes.prompts], [5]),
    )

    validated = np.flatnonzero(ridge.validated)
    sample = representative_rows([outcomes.prompts[row] for row in validated], REFERENCE_PROMPTS)
    read_out = ReadOut(heads, weights.longest_outputs)
    typical = read_out(ridge.held_out[sample], read_out.neighbours_part(nearby[validated[sample]] @ neighbour_outcomes))
    quality, output_tokens = np.hsplit(typical, 2)
    return Fit(
        Blend(encoder, neighbours, weights),
        Reference(quality, output_tokens, outcomes.prompt_tokens[validated[sample]]),
    )


def _features(encoder: StaticEncoder, prompts: list[str], least_support: int) -> _Features:
    terms, dense, positions = _encode(encoder, prompts)
    neighbours = Neighbours.fit(positions, least_support)
    distances, groups = neighbours.search(positions)
    offsets = list(range(0, groups.size + 1, groups.shape[1]))
    nearby = _csr(SparseRows(closeness(distances).ravel(), groups.ravel(), offsets), len(neighbours))
    term_ids = np.flatnonzero(np.bincount(terms.indices, minlength=TERM_COUNT) >= max(2, least_support))
    terms, dense_mean = terms[:, term_ids], dense.mean(axis=0)
    design = Design(sparse.hstack([terms, _NEIGHBOUR_GAIN * nearby], "csr"), _DENSE_GAIN * (dense - dense_mean))
    return _Features(design, neighbours, nearby, term_ids, dense_mean)


def _encode(encoder: StaticEncoder, prompts: list[str]) -> tuple[Any, Floats, Floats]:
    encodings = map(encoder.encode, batches(prompts))
    parts = [(_csr(encoding.terms, TERM_COUNT), encoding.dense(), encoding.position()) for encoding in encodings]
    terms, dense, positions = zip(*parts, strict=True)
    return sparse.vstack(terms, "csr"), np.concatenate(dense), np.concatenate(positions)


def _csr(rows: SparseRows, width: int) -> Any:
    arrays = (rows.values, rows.indices.astype(np.int32), np.array(rows.offsets, np.int32))
    return sparse.csr_array(arrays, shape=(len(rows.offsets) - 1, width))


def _main_axes(values: Floats, most: int) -> Floats:
    """Principal components. Each gets its own penalty, so noisy differences shrink harder than shared difficulty."""
    centred = values - values.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :most]


def _fill_lengths(lengths: Floats, log_lengths: Floats) -> Floats:
    """Expected logarithms understate the mean, so scale the filled-in lengths by as much as the seen ones show."""
    seen_logs = np.log1p(lengths)
    guessed = np.where(np.isnan(lengths), log_lengths, np.nanmean(seen_logs, axis=0))
    shortfall = np.nanmean(1 + lengths, axis=0) / np.exp(np.nanmean(seen_logs, axis=0) + guessed.var(axis=0) / 2)
    return np.where(np.isnan(lengths), np.maximum(0, np.exp(log_lengths) * np.maximum(shortfall, 1) - 1), lengths)


def _trust(predicted: Floats, actual: Floats) -> float:
    """How far to believe that the gaps between models depend on the prompt, from 0 to 1."""
    predicted, actual = (values - values.mean(axis=1, keepdims=True) for values in (predicted, actual))
    explained = len(actual) * max(0.0, 1 - np.square(actual - predicted).sum() / (np.square(actual).sum() + 1e-9))
    return float(explained / (explained + _HALF_TRUST))


def _head_targets(observed: Floats, filled: Floats) -> Floats:
    """Keep a filled-in outcome only where most models were seen, as they are when one model is new."""
    mostly_seen = np.isnan(observed).mean(axis=1, keepdims=True) < _MOST_MISSING
    return np.where(mostly_seen, filled, observed)


def _fit_heads(
    factors: Floats, outcomes: Floats, score_axes: Floats, length_axes: Floats, means: Floats, trust: float
) -> Floats:
    """`outcomes` and `means` hold all the models' scores, then their lengths."""
    models = list(zip(outcomes.T, block_diag(score_axes, length_axes), means, strict=True))
    scores, lengths = models[: len(score_axes)], models[len(score_axes) :]
    blocks = [np.column_stack([fit(factors, *model) for model in scores]) for fit in (fit_linear_head, fit_score_head)]
    # The rule takes a maximum, which picks out noise: on weak evidence, draw the models' slopes together.
    for block in blocks:
        common = block[:-1].mean(axis=1, keepdims=True)
        block[:-1] = common + (block[:-1] - common) * trust
    return np.hstack([*blocks, np.column_stack([fit_length_head(factors, *model) for model in lengths])])
