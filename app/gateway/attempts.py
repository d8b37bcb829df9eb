"""The order in which a plan's deployments are tried."""

import math
from collections.abc import Iterator

from app.gateway.plan import Option, Plan
from app.upstreams.health import Health


class Queue:
    def __init__(self, plan: Plan, health: Health) -> None:
        self._untried = list(plan.options)
        self._preferred = plan.preferred and plan.preferred.id
        self._health = health
        self._too_small = 0

    def __iter__(self) -> Iterator[Option]:
        return iter(self._next, None)

    def overflowed(self, window: int | None) -> None:
        """From here on, try only larger windows, and known ones first."""
        self._too_small = max(self._too_small, window or 0)
        self._untried.sort(key=lambda option: option.deployment.traits.context_window is None)

    def _next(self) -> Option | None:
        """Health is read afresh each time, since a failure may rest other deployments too."""
        last_resort = None
        index = 0
        while index < len(self._untried):
            option = self._untried[index]
            if option.deployment.replicas:
                spread = self._health.least_busy_first(option.deployment.replicas)
                spread.sort(key=lambda replica: replica.id != self._preferred)
                self._untried[index : index + 1] = [Option(replica, option.prediction) for replica in spread]
                continue
            resting, shaky = self._health.standing(option.deployment)
            if not resting and (option.deployment.traits.context_window or math.inf) > self._too_small:
                if not shaky:
                    return self._untried.pop(index)
                last_resort = index if last_resort is None else last_resort
            index += 1
        return None if last_resort is None else self._untried.pop(last_resort)
