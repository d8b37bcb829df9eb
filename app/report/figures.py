"""How an evaluation's numbers are written."""

import math

from routers.evaluation.summary import MethodSummary


def per_thousand(dollars: float) -> str:
    return f"{1000 * dollars:.3f}"


def share(spend: float) -> str:
    return f"{spend:.2f}" if math.isfinite(spend) else "never"


def points(value: float, low: float, high: float) -> str:
    return f"{value:+.2f} [{low:+.2f}, {high:+.2f}]"


def merit_cells(method: MethodSummary) -> tuple[str, str, str]:
    """Lift, peak and spend, each with its interval."""
    low, high = method.intervals["spend"]
    return (
        points(method.lift, *method.intervals["lift"]),
        points(method.peak, *method.intervals["peak"]),
        f"{share(method.spend)} [{share(low)}, {share(high)}]" if math.isfinite(low) else "never",
    )
