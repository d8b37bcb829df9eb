"""The error that a caller gets when no model answered."""

import math
from collections.abc import Callable

from app.errors import ApiError
from app.upstreams.failures import Fault, UpstreamFailure
from routers.eligibility import CONTEXT_LENGTH_EXCEEDED

_OUT_OF_QUOTA = {Fault.RATE_LIMITED, Fault.OUT_OF_CREDIT}
_ABOUT_THE_REQUEST = {Fault.UNSUPPORTED, Fault.CONTEXT_OVERFLOW}


def all_resting(wait: float) -> ApiError:
    seconds = max(1, math.ceil(wait))
    message = f"every model that can take this request is resting; try again in {seconds} s"
    return ApiError(429, message, "rate_limit_exceeded", headers={"retry-after": str(seconds)})


def all_failed(
    failures: list[tuple[str, UpstreamFailure]], wait: float, had_fallback: bool, redact: Callable[[str], str]
) -> ApiError:
    last = failures[-1][1]
    faults = {failure.fault for _, failure in failures}
    if last.fault is Fault.BAD_REQUEST or faults <= _ABOUT_THE_REQUEST:
        code = CONTEXT_LENGTH_EXCEEDED if last.fault is Fault.CONTEXT_OVERFLOW else last.code
        status = last.status if last.fault is Fault.BAD_REQUEST and last.status else 400
        return ApiError(status, redact(last.message), code and redact(code), last.param and redact(last.param))

    headers = {"retry-after": str(math.ceil(wait))} if wait else {}
    # The SDKs would repeat every attempt twice more. With only one model to try, their retries are all there is.
    if had_fallback or last.fault in (Fault.OUT_OF_CREDIT, Fault.KEY_REFUSED):
        headers["x-should-retry"] = "false"
    message = redact("; ".join(f"{name}: {failure.message}" for name, failure in failures))
    if faults <= _OUT_OF_QUOTA:
        code = "rate_limit_exceeded" if Fault.RATE_LIMITED in faults else "insufficient_quota"
        return ApiError(429, message, code, headers=headers)
    if faults == {Fault.TIMEOUT}:
        return ApiError(504, message, "upstream_timeout", headers=headers)
    return ApiError(502, message, "upstream_error", headers=headers)
