"""What happened to a request. A record holds no prompt, answer or upstream message."""

import time

from msgspec import Struct, field

from app.gateway.plan import Plan
from app.storage.ids import new_id
from models.prices import Usage

ANSWERED, CANCELLED, FAILED, REFUSED = "answered", "cancelled", "failed", "refused"


class Attempt(Struct, gc=False):
    model: str
    # ANSWERED, CANCELLED, or the `Fault` that ended it.
    outcome: str = CANCELLED
    # None where the upstream refused the request or was never reached, which providers do not bill.
    usage: Usage | None = None
    cost: float = 0.0
    # Seconds from the request's start.
    began: float = 0.0
    ended: float = 0.0


class Record(Struct):
    plan: Plan
    caller: str
    # The request has a field that may change its price.
    unpriced: bool = False
    id: str = field(default_factory=new_id)
    attempts: list[Attempt] = field(default_factory=list)
    status: str = CANCELLED
    seconds: float = 0.0
    budget_period: str | None = None
    _started: float = field(default_factory=time.monotonic)

    @property
    def cost(self) -> float:
        return sum([attempt.cost for attempt in self.attempts])

    def age(self) -> float:
        return round(1e4 * (time.monotonic() - self._started)) / 1e4
