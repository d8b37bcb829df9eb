"""Hold a request's worst case against its key's budget before each attempt."""

import math
import time

from sqlalchemy.exc import SQLAlchemyError

from app.chat.request import ChatRequest
from app.errors import ApiError
from app.gateway.plan import Option
from app.gateway.records import Record
from app.keys.policy import Key, period_at
from app.ledger.ledger import Ledger
from app.storage.budgets import Balance, Hold, Raise
from app.upstreams.worst_case import with_limit, worst_cost

# The limit sent for a request that has none, if the budget can afford it.
_AMPLE_OUTPUT = 16_384
_LEAST_OUTPUT = 16
_TRIES = 4


class BudgetHold:
    """The hold is settled when the request's row reaches the ledger."""

    def __init__(self, key: Key, record: Record, ledger: Ledger) -> None:
        assert key.policy.budget is not None
        self._budget = key.policy.budget
        self._period = period_at(key.policy.period, time.time())
        self._record = record
        self._ledger = ledger
        self._held = 0.0
        self._balance = Balance(0, 0)
        self._least_wanted = math.inf
        self._settled_own = False
        record.budget_period = self._period.name

    async def cover(self, request: ChatRequest, option: Option) -> ChatRequest | None:
        """Return the request as it may be sent to this model, or None if the budget cannot bear it."""
        for _ in range(_TRIES):
            limited = self._affordable(request, option)
            wanted = self._record.cost + worst_cost(request, option.deployment, limited.demand.output_limit)
            if wanted <= self._held:
                return limited
            if wanted - self._held <= self._left() + 1e-9 and await self._raise_to(wanted, option.deployment.name):
                return limited
            if not self._settled_own and self._balance.held > self._held:
                # Requests that have just ended may still be holding their worst case.
                self._settled_own = True
                await self._ledger.settle_now()
                self._balance = Balance(self._balance.settled, self._held)
            elif self._affordable(request, option).demand.output_limit == limited.demand.output_limit:
                break
        self._least_wanted = min(self._least_wanted, wanted)
        return None

    def refusal(self) -> ApiError:
        left = max(0.0, self._budget - self._balance.settled)
        if self._least_wanted <= left:
            message = "the rest of this key's budget is held by requests in flight; try again shortly"
            return ApiError(429, message, "budget_held", headers={"retry-after": "1"})
        message = (
            f"this key has ${left:.4g} left of its ${self._budget:g} for {self._period.name}, "
            f"and this request could cost ${self._least_wanted:.4g}"
        )
        headers = {"retry-after": str(math.ceil(self._period.seconds_left)), "x-should-retry": "false"}
        return ApiError(429, message, "insufficient_quota", headers=headers)

    def _left(self) -> float:
        return self._budget - self._balance.settled - self._balance.held

    def _affordable(self, request: ChatRequest, option: Option) -> ChatRequest:
        if request.demand.output_limit:
            return with_limit(request, request.demand.output_limit)
        deployment, traits = option.deployment, option.deployment.traits
        room = (traits.context_window or math.inf) - 1.5 * request.demand.input_tokens
        ample = max(_LEAST_OUTPUT, min(_AMPLE_OUTPUT, traits.max_output_tokens or math.inf, room))
        one_token = worst_cost(request, deployment, 1)
        per_token = worst_cost(request, deployment, 2) - one_token
        available = self._left() + self._held - self._record.cost - one_token
        # Half, so that one request does not shut out the key's others. An answer cut short is money wasted, though.
        useful = max(
            _LEAST_OUTPUT, option.prediction.output_tokens / request.demand.choices if option.prediction else 0
        )
        affordable = max(useful, available / 2 / per_token) if per_token else ample
        return with_limit(request, int(min(ample, affordable)))

    async def _raise_to(self, dollars: float, model: str) -> bool:
        ledger, record = self._ledger, self._record
        hold = Hold(record.id, record.caller, self._period.name, dollars, model, ledger.worker)
        try:
            if not ledger.reachable:
                raise TimeoutError
            granted, self._balance = await ledger.holds.submit(Raise(hold, dollars - self._held, self._budget))
        except (SQLAlchemyError, TimeoutError):
            message = "this key's budget cannot be checked while the database is away"
            raise ApiError(503, message, "budget_unavailable", headers={"retry-after": "5"}) from None
        if granted:
            self._held = dollars
        return granted
