"""Which other model to try, when a request is spent on learning."""

from collections.abc import Sequence

# A model with this many graded answers has an eighth of a new model's claim.
_KNOWN_AFTER = 10


def alternatives(graded: Sequence[float]) -> list[float]:
    """Given the graded answers of each model after the first choice, in rank order, return the probability of each.

    Close runners-up and unknown models come first, and every model keeps a chance.
    """
    claims = [1 / place**3 + 1 / (1 + count / _KNOWN_AFTER) ** 3 for place, count in enumerate(graded, 1)]
    total = sum(claims)
    return [claim / total for claim in claims]
