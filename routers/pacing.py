"""Make a budget last its period by raising the cost weight, instead of stopping when it is gone."""

# Spending may run this far ahead of the calendar before the weight reaches 1. The slack rides out busy days early on,
# and narrows to the margin by which the period should end under its budget.
_EARLY_SLACK, _FINAL_MARGIN = 0.25, 0.02


def paced_weight(weight: float, spent: float, elapsed: float) -> float:
    """`spent` and `elapsed` are shares of the budget and of the period."""
    lead = spent - elapsed * (1 - _FINAL_MARGIN)
    pressure = lead / (_EARLY_SLACK * (1 - elapsed) + _FINAL_MARGIN * 0.9)
    return weight + (1 - weight) * min(1.0, max(0.0, pressure))
