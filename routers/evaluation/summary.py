"""An evaluation as plain values, for the terminal, the JSON output and the report."""

from dataclasses import dataclass

import numpy as np

from config.settings import DEFAULT_COST_WEIGHT
from models.arrays import Floats
from models.outcomes.dataset import Outcomes
from models.predictors.methods import METHODS
from routers.evaluation.advice import Recommendation, recommend
from routers.evaluation.fold import WEIGHTS, Sweep
from routers.evaluation.metrics import GapRecovered, gap_recovered, merit, upper_hull
from routers.evaluation.scoring import (
    Results,
    beats_hull,
    merit_intervals,
    merit_samples,
    results_of,
    single_model_results,
)

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class ModelSummary:
    model: str
    cost: float
    score: float
    on_hull: bool


@dataclass(frozen=True)
class Point:
    cost_weight: float
    cost: float
    score: float
    shares: dict[str, float]


@dataclass(frozen=True)
class CalibrationBin:
    predicted: float
    observed: float
    outcomes: int


@dataclass(frozen=True)
class MethodSummary:
    method: str
    lift: float
    peak: float
    spend: float
    intervals: dict[str, tuple[float, float]]
    beats_hull: bool
    curve: list[Point]
    calibration: list[CalibrationBin]
    two_models: dict[str, float] | None


@dataclass(frozen=True)
class TaskSummary:
    task: str
    prompts: int
    router_cost: float
    router_score: float
    best_model_cost: float
    best_model_score: float
    most_chosen: str


@dataclass(frozen=True)
class Advice:
    """For the first method that can be served."""

    method: str
    recommendation: Recommendation
    # The weight that `tasks` is given at: the recommended one, or else the default.
    task_weight: float
    tasks: list[TaskSummary]


@dataclass(frozen=True)
class Evaluation:
    prompts: int
    missing_share: float
    best_model: str
    hull_spend: float
    models: list[ModelSummary]
    methods: list[MethodSummary]
    advice: Advice | None


def summarise(outcomes: Outcomes, sweeps: dict[str, Sweep]) -> Evaluation:
    singles = single_model_results(outcomes)
    curve = singles.curve()
    hull = set(zip(*upper_hull(curve), strict=True))
    models = [
        ModelSummary(name, float(cost), float(score), (cost, score) in hull)
        for name, cost, score in zip(outcomes.models, *curve, strict=True)
    ]
    best = int(np.lexsort((curve.costs, -curve.scores))[0])

    methods, advice = [], None
    for method, sweep in sweeps.items():
        results = results_of(outcomes, sweep.choices)
        lift, peak, spend = merit_intervals(merit_samples(outcomes, results))
        helps = beats_hull(outcomes, sweep.choices, lift)
        intervals = {"lift": lift[1:], "peak": peak[1:], "spend": spend[1:]}
        points = _points(outcomes, sweep, results)
        calibration = [] if sweep.quality is None else _calibration(sweep.quality, outcomes.scores)
        gap = _gap(points, models)
        methods.append(
            MethodSummary(
                method,
                lift.value,
                peak.value,
                spend.value,
                intervals,
                helps,
                points,
                calibration,
                gap and gap._asdict(),
            )
        )
        if advice is None and method in METHODS:
            recommendation = recommend(outcomes, results, helps)
            weight = DEFAULT_COST_WEIGHT if recommendation.cost_weight is None else recommendation.cost_weight
            advice = Advice(method, recommendation, weight, _tasks(outcomes, sweep, results, singles, best, weight))

    return Evaluation(
        prompts=len(outcomes),
        missing_share=float(np.isnan(outcomes.scores).mean()),
        best_model=outcomes.models[best],
        hull_spend=merit(curve, curve).spend,
        models=sorted(models, key=lambda model: -model.score),
        methods=methods,
        advice=advice,
    )


def _points(outcomes: Outcomes, sweep: Sweep, results: Results) -> list[Point]:
    points = []
    for weight, chosen, cost, score in zip(WEIGHTS, sweep.choices, *results.curve(), strict=True):
        columns, counts = np.unique(chosen, return_counts=True)
        shares = {outcomes.models[column]: float(n / len(chosen)) for column, n in zip(columns, counts, strict=True)}
        points.append(Point(float(weight), float(cost), float(score), shares))
    return points


def _calibration(predicted: Floats, scores: Floats) -> list[CalibrationBin]:
    seen = ~np.isnan(scores)
    predicted, scores = predicted[seen], scores[seen]
    bins = np.minimum(predicted * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    members = (bins == index for index in np.unique(bins))
    return [CalibrationBin(float(predicted[m].mean()), float(scores[m].mean()), int(m.sum())) for m in members]


def _gap(points: list[Point], models: list[ModelSummary]) -> GapRecovered | None:
    if len(models) != 2 or models[0].score == models[1].score:
        return None
    weak, strong = sorted(models, key=lambda model: model.score)
    shares, scores = np.array([(point.shares.get(strong.model, 0), point.score) for point in points]).T
    return gap_recovered(shares, scores, weak.score, strong.score)


def _tasks(
    outcomes: Outcomes, sweep: Sweep, router: Results, singles: Results, best: int, weight: float
) -> list[TaskSummary]:
    point = int(np.abs(WEIGHTS - weight).argmin())
    names, task_of, counts = np.unique(outcomes.tasks, return_inverse=True, return_counts=True)
    if not any(names):
        return []
    rows = (router.costs[point], router.scores[point], singles.costs[best], singles.scores[best])
    means = np.array([np.bincount(task_of, values) / counts for values in rows]).T.tolist()
    chosen = np.zeros((len(names), len(outcomes.models)), int)
    np.add.at(chosen, (task_of, sweep.choices[point]), 1)
    return [
        TaskSummary(str(name) or "(none)", int(count), mean[0], mean[1], mean[2], mean[3], outcomes.models[favourite])
        for name, count, mean, favourite in zip(names, counts, means, chosen.argmax(axis=1), strict=True)
    ]
