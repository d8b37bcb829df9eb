"""Which upstreams to leave alone for now."""

import random
import time
from collections import Counter
from collections.abc import Iterable

from app.upstreams.deployment import Deployment
from app.upstreams.failures import Fault, UpstreamFailure
from app.upstreams.speeds import Speeds

_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5, 60
_NOT_THE_UPSTREAMS_FAULT = (Fault.BAD_REQUEST, Fault.UNSUPPORTED, Fault.CONTEXT_OVERFLOW)


class Health:
    """An upstream that asked for a pause gets one. One that merely failed becomes the last resort instead:
    a single error must not lock out callers who have no other model."""

    def __init__(self) -> None:
        self._quota_rests: dict[str, float] = {}
        self._shaky_until: dict[str, float] = {}
        self._streaks: Counter[str] = Counter()
        self.speeds = Speeds()
        self.in_flight: Counter[str] = Counter()

    def rest_left(self, deployment: Deployment) -> float:
        if deployment.replicas:
            return min(map(self.rest_left, deployment.replicas))
        until = self._quota_rests.get(deployment.quota)
        return max(0.0, until - time.monotonic()) if until else 0.0

    def _is_shaky(self, deployment: Deployment) -> bool:
        until = self._shaky_until.get(deployment.id)
        return until is not None and until > time.monotonic()

    def standing(self, deployment: Deployment) -> tuple[bool, bool]:
        """Whether it is resting, and whether it is shaky. A model stands as its best deployment does."""
        if deployment.replicas:
            return min(map(self.standing, deployment.replicas))
        return self.rest_left(deployment) > 0, self._is_shaky(deployment)

    def least_busy_first(self, replicas: Iterable[Deployment]) -> list[Deployment]:
        return sorted(replicas, key=lambda replica: (self.in_flight[replica.id], random.random()))

    def describe(self, deployment: Deployment) -> dict[str, object]:
        resting, shaky = self.standing(deployment)
        state = "resting" if resting else "failing" if shaky else "healthy"
        rest = round(self.rest_left(deployment))
        return {
            "deployment": deployment.id,
            "state": state,
            "rest_seconds": rest,
            "in_flight": self.in_flight[deployment.id],
        }

    def succeeded(self, deployment: Deployment) -> None:
        if self._streaks.pop(deployment.id, None):
            self._shaky_until.pop(deployment.id, None)

    def failed(self, deployment: Deployment, failure: UpstreamFailure) -> None:
        if failure.fault in _NOT_THE_UPSTREAMS_FAULT:
            return
        # Requests that were in flight together count as one failure.
        if not any(self.standing(deployment)):
            self._streaks[deployment.id] += 1
        streak = min(max(self._streaks[deployment.id], 1), 10)
        backoff = min(_FIRST_REST_SECONDS * 2 ** (streak - 1), _LONGEST_REST_SECONDS)
        if failure.retry_after is not None:
            self._rest(deployment, failure.retry_after)
        elif failure.fault is Fault.OUT_OF_CREDIT:
            self._rest(deployment, _LONGEST_REST_SECONDS)
        elif failure.fault is Fault.RATE_LIMITED:
            self._rest(deployment, backoff)
        else:
            self._shaky_until[deployment.id] = time.monotonic() + backoff

    def _rest(self, deployment: Deployment, seconds: float) -> None:
        self._quota_rests[deployment.quota] = time.monotonic() + max(seconds, self.rest_left(deployment))
