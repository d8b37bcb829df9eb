"""What a request asks of a model, and which models can give it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from config.settings import Traits
from routers.pool import PoolModel

CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
UNSUPPORTED = "unsupported_request"
RESTRICTED = "no_eligible_model"
NOT_ALLOWED = "not among the models or tags that the request and its key allow"


class Speed(NamedTuple):
    seconds_to_first_token: float
    seconds_per_token: float


@dataclass(slots=True)
class Demand:
    """A request as the router sees it, whatever protocol it came in."""

    question: str
    input_tokens: int
    output_limit: int | None = None
    choices: int = 1
    # Names of the `Traits` flags that a model must have.
    needs: tuple[str, ...] = ()
    allowed: frozenset[str] | None = None
    max_cost: float | None = None
    min_quality: float | None = None
    max_latency: float | None = None
    # By model: why no protocol of its can carry the request; the tokens that its cache holds; its recent speed.
    obstacles: Mapping[str, str] | None = None
    cached_tokens: Mapping[str, int] | None = None
    speeds: Mapping[str, Speed] | None = None

    @property
    def limited(self) -> bool:
        """Whether a prediction can rule a model out."""
        return self.max_cost is not None or self.min_quality is not None or self.max_latency is not None


class Exclusion(NamedTuple):
    code: str
    reason: str


class Eligibility:
    def __init__(self, pool: Sequence[PoolModel]) -> None:
        self._pool = pool
        self._smallest_window = min(model.traits.context_window or math.inf for model in pool)

    def exclusions(self, demand: Demand) -> dict[str, Exclusion]:
        """Rule models out on what is known before any prediction."""
        fits_all = demand.input_tokens + (demand.output_limit or 1) <= self._smallest_window
        if fits_all and demand.allowed is None and not demand.obstacles and not demand.needs:
            return {}
        excluded = {}
        for model in self._pool:
            if demand.allowed is not None and model.name not in demand.allowed:
                excluded[model.name] = Exclusion(RESTRICTED, NOT_ALLOWED)
            elif demand.obstacles and model.name in demand.obstacles:
                excluded[model.name] = Exclusion(UNSUPPORTED, demand.obstacles[model.name])
            elif demand.needs and (lacking := [need for need in demand.needs if getattr(model.traits, need) is False]):
                excluded[model.name] = Exclusion(UNSUPPORTED, f"does not support {', '.join(lacking)}")
            elif overflow := check_window(model.traits, demand):
                excluded[model.name] = overflow
        for need in demand.needs:
            support = {model.name: getattr(model.traits, need) for model in self._pool if model.name not in excluded}
            if any(support.values()):
                unknown = Exclusion(UNSUPPORTED, f"not known to support {need}")
                excluded.update({name: unknown for name, supported in support.items() if supported is None})
        return excluded


def check_window(traits: Traits, demand: Demand) -> Exclusion | None:
    if traits.context_window is None:
        return None
    output = demand.output_limit or 1
    needed = demand.input_tokens + min(output, traits.max_output_tokens or output)
    if needed <= traits.context_window:
        return None
    return Exclusion(CONTEXT_LENGTH_EXCEEDED, f"needs about {needed} tokens; its window is {traits.context_window}")


def check_limits(model: str, quality: float, cost: float, output_tokens: float, demand: Demand) -> Exclusion | None:
    if demand.max_cost is not None and cost > demand.max_cost:
        return Exclusion(RESTRICTED, f"predicted cost ${cost:.3g} is above routing.max_cost")
    if demand.min_quality is not None and quality < demand.min_quality:
        return Exclusion(RESTRICTED, f"predicted quality {quality:.3f} is below routing.min_quality")
    # A model of unknown speed passes, or it could never become known.
    if demand.max_latency is not None and (speed := (demand.speeds or {}).get(model)):
        seconds = speed.seconds_to_first_token + speed.seconds_per_token * output_tokens / demand.choices
        if seconds > demand.max_latency:
            return Exclusion(RESTRICTED, f"predicted latency {seconds:.2f} s is above routing.max_latency")
    return None
