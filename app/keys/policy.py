"""A key's permissions."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from config.errors import InputError
from config.settings import Amount, CostWeight, Count, ModelSettings, Name, Section
from routers.pacing import paced_weight

# Whoever holds CARROT_API_KEY, or calls a gateway that has no key at all.
OPERATOR = "operator"
KEY_NAME = r"^[A-Za-z0-9][A-Za-z0-9_@-]{0,63}$"
Rate = Annotated[Count, Field(le=10**12)]


class Policy(Section):
    models: Annotated[tuple[Name, ...], Field(min_length=1, max_length=1000)] | None = None
    tags: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    cost_weight: CostWeight | None = None
    min_cost_weight: CostWeight = 0
    max_cost_weight: CostWeight = 1
    requests_per_minute: Rate | None = None
    tokens_per_minute: Rate | None = None
    budget: Annotated[Amount, Field(le=10**12)] | None = None
    period: Literal["day", "month"] = "month"
    pace: bool = False
    # Its feedback shapes everyone's routing.
    trusted: bool = False
    admin: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_cost_weight > self.max_cost_weight:
            raise ValueError("min_cost_weight is above max_cost_weight")
        if self.pace and not self.budget:
            raise ValueError("pace needs a budget")
        return self

    def allows(self, model: ModelSettings) -> bool:
        return (self.models is None or model.name in self.models) and all(tag in model.tags for tag in self.tags)

    def check_models(self, models: Collection[ModelSettings]) -> None:
        configured = [model.name for model in models]
        if unknown := [name for name in self.models or () if name not in configured]:
            raise InputError(f"there is no configured model {unknown[0]!r}")
        if not any(map(self.allows, models)):
            raise InputError("no configured model has all of these tags")


class Period(NamedTuple):
    """A day or month in UTC."""

    name: str
    elapsed: float
    seconds_left: float


def period_at(kind: str, seconds: float) -> Period:
    now = datetime.fromtimestamp(seconds, UTC)
    start = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if kind == "day":
        name, end = f"{now:%Y-%m-%d}", start + timedelta(days=1)
    else:
        start = start.replace(day=1)
        name, end = f"{now:%Y-%m}", (start + timedelta(days=32)).replace(day=1)
    return Period(name, (now - start) / (end - start), (end - now).total_seconds())


class Key(NamedTuple):
    name: str
    policy: Policy
    created: float = 0
    revoked: float | None = None
    # Settled dollars of the current period, and the share of it that has passed, as of the last reading.
    spent: float = 0
    elapsed: float = 0

    def weight(self, asked: float | None, configured: float) -> float:
        policy = self.policy
        default = configured if policy.cost_weight is None else policy.cost_weight
        weight = max(default if asked is None else asked, policy.min_cost_weight)
        if policy.pace and policy.budget:
            weight = paced_weight(weight, self.spent / policy.budget, self.elapsed)
        return min(weight, policy.max_cost_weight)


OPERATOR_KEY = Key(OPERATOR, Policy(trusted=True, admin=True))
