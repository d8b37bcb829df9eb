"""Lay out the report's charts. The templates draw them as SVG."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from models.arrays import Floats
from routers.evaluation.metrics import Curve, upper_hull
from routers.evaluation.summary import Evaluation, MethodSummary

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 900, 440, 56, 680, 16, 392
# Okabe and Ito's colours, which colour-blind readers can tell apart, then three darker ones.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C510A", "#5E3C99", "#6B8E23")
_GREY = "#6b7280"
_NAMED_MODELS = 8
_LABEL_CHARACTER, _LABEL_LINE = 6, 12


@dataclass(frozen=True)
class Axis:
    title: str
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Shape:
    label: str
    colour: str
    points: str
    # line, dashed or area
    kind: str = "line"


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    title: str
    label: str = ""
    colour: str = _GREY


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)

    def draw(self, label: str, colour: str, xs: Iterable[float], ys: Iterable[float], kind: str = "line") -> None:
        points = " ".join(f"{self.x.place(x):.1f},{self.y.place(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self.shapes.append(Shape(label, colour, points, kind))


def frontier_chart(evaluation: Evaluation) -> Chart:
    """Quality against cost. The oracle is left out: it would flatten everything else."""
    methods = [method for method in evaluation.methods if method.method != "oracle"]
    models = Curve(*np.array([(1000 * model.cost, 100 * model.score) for model in evaluation.models]).T)
    curves = [Curve(*np.array([(1000 * p.cost, 100 * p.score) for p in method.curve]).T) for method in methods]
    hull = upper_hull(models)
    top = max(float(curve.scores.max()) for curve in (hull, *curves))
    floor = min(float(curve.scores.min()) for curve in (hull, *curves))
    margin = max(0.06 * (top - floor), 0.5)
    costs = np.concatenate([curve.costs for curve in (models, *curves)])
    chart = Chart(
        "Quality against cost",
        _log_axis("Dollars per 1,000 requests", costs[costs > 0].tolist() or [1.0]),
        _linear_axis("Mean score (points out of 100)", floor - margin, top + margin, BOTTOM, TOP),
    )
    # A mix of two models is a straight line in dollars, and so a curve on a log axis.
    budgets = np.union1d(np.geomspace(hull.costs[0] or 1e-9, hull.costs[-1] or 1e-9, 200), hull.costs)
    chart.draw("best mix of single models", _GREY, budgets, np.interp(budgets, *hull), "dashed")
    for method, curve, colour in zip(methods, curves, cycle(_COLOURS), strict=False):
        chart.draw(method.method, colour, *curve)
    for model in sorted(evaluation.models, key=lambda model: not model.on_hull):
        if 100 * model.score >= floor - margin:
            x, y = chart.x.place(1000 * model.cost), chart.y.place(100 * model.score)
            label = model.model.rpartition("/")[2][:28]
            title = f"{model.model}: {100 * model.score:.1f} points, ${1000 * model.cost:.3g} per 1,000"
            chart.dots.append(Dot(x, y, title, label if _has_room(x, y, label, chart.dots) else ""))
    return chart


def traffic_chart(method: MethodSummary) -> Chart:
    chart = Chart(
        "Share of requests by model",
        _linear_axis("Cost weight", 0, 1, LEFT, RIGHT),
        _linear_axis("Share of requests (%)", 0, 100, BOTTOM, TOP),
    )
    totals: Counter[str] = Counter()
    for point in method.curve:
        totals.update(point.shares)
    weights = np.array([point.cost_weight for point in method.curve])
    outline = np.concatenate([weights, weights[::-1]])
    below = np.zeros(len(weights))
    for (model, _), colour in zip(totals.most_common(_NAMED_MODELS), _COLOURS, strict=False):
        above = below + [100 * point.shares.get(model, 0) for point in method.curve]
        chart.draw(model.rpartition("/")[2], colour, outline, np.concatenate([above, below[::-1]]), "area")
        below = above
    if len(totals) > _NAMED_MODELS:
        chart.draw("others", _GREY, outline, np.concatenate([np.full(len(weights), 100), below[::-1]]), "area")
    return chart


def calibration_chart(method: MethodSummary) -> Chart:
    chart = Chart(
        "Predicted against observed quality",
        _linear_axis("Predicted quality", 0, 1, LEFT, RIGHT),
        _linear_axis("Observed score", 0, 1, BOTTOM, TOP),
    )
    bins = method.calibration
    chart.draw("perfect calibration", _GREY, (0, 1), (0, 1), "dashed")
    chart.draw(method.method, _COLOURS[0], (each.predicted for each in bins), (each.observed for each in bins))
    for each in bins:
        title = f"predicted {each.predicted:.2f}, observed {each.observed:.2f}, {each.outcomes:,} outcomes"
        chart.dots.append(Dot(chart.x.place(each.predicted), chart.y.place(each.observed), title, colour=_COLOURS[0]))
    return chart


def line_chart(title: str, x_title: str, xs: Floats, lines: Mapping[str, Floats]) -> Chart:
    values = np.concatenate(list(lines.values()))
    last = float(xs[max(map(len, lines.values())) - 1])
    x_axis = _linear_axis(x_title, 0, last, LEFT, RIGHT)
    chart = Chart(
        title, x_axis, _linear_axis(title, 0.98 * float(values.min()), 1.02 * float(values.max()), BOTTOM, TOP)
    )
    for (name, ys), colour in zip(lines.items(), cycle(_COLOURS), strict=False):
        chart.draw(name, colour, xs[: len(ys)], ys)
    return chart


def _linear_axis(title: str, low: float, high: float, start: float, end: float) -> Axis:
    def place(value: float) -> float:
        return start + (end - start) * (value - low) / (high - low)

    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 8)
    values = [step * index for index in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
    return Axis(title, place, [(place(value), f"{value:g}") for value in values])


def _log_axis(title: str, values: Sequence[float]) -> Axis:
    low, high = min(values) / 1.3, max(values) * 1.6

    def place(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(max(value, low) / low) / math.log(high / low)

    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [factor * 10.0**decade for decade in decades for factor in ((1, 2, 5) if len(decades) < 6 else (1,))]
    return Axis(title, place, [(place(tick), f"{tick:g}") for tick in ticks if low <= tick <= high])


def _has_room(x: float, y: float, label: str, dots: Sequence[Dot]) -> bool:
    return not any(
        abs(dot.y - y) < _LABEL_LINE
        and dot.x - _LABEL_CHARACTER * len(label) < x < dot.x + _LABEL_CHARACTER * len(dot.label)
        for dot in dots
        if dot.label
    )
