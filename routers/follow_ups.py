"""A follow-up such as "ok, apply it" is as hard as the question that it follows."""

from collections.abc import Iterable
from itertools import islice

from routers.router import Estimate

_FOLLOW_UP_CHARACTERS = 40
_FAMILIAR = 0.5
_LOOK_BACK = 20


def question_behind(text: str, estimate: Estimate, earlier: Iterable[str]) -> str | None:
    """The latest earlier question of substance, unless `text` can stand alone."""
    if len(text) >= _FOLLOW_UP_CHARACTERS and estimate.familiarity >= _FAMILIAR:
        return None
    return next((each for each in islice(earlier, _LOOK_BACK) if len(each) >= _FOLLOW_UP_CHARACTERS), None)


def as_follow_up(own: Estimate, behind: Estimate) -> Estimate:
    """Go by the harder of the two."""
    return behind if behind.quality.mean() < own.quality.mean() else own
