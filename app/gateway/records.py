"""What happened to a request. A record holds no prompt, answer or upstream message."""

import os
import time
from dataclasses import dataclass, field

from app.gateway.plan import Plan
from app.storage.answers import id_at
from models.prices import Usage

ANSWERED, CANCELLED = "answered", "cancelled"


@dataclass(slots=True)
class Attempt:
    model: str
    # ANSWERED, CANCELLED, or the `Fault` that ended it.
    outcome: str = CANCELLED
    # None where the upstream refused the request or was never reached, which providers do not bill.
    usage: Usage | None = None
    cost: float = 0.0


@dataclass(slots=True)
class Record:
    plan: Plan
    caller: str
    id: str = field(default_factory=lambda: id_at(time.time()) + os.urandom(10).hex())
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return sum(attempt.cost for attempt in self.attempts)
