"""Why an attempt failed, sorted by what the gateway does next."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum
from typing import Any

# An answer, or an event of a stream, that is larger counts as a failure.
MAX_ANSWER_BYTES = 128 * 2**20
_LONGEST_REST_SECONDS = 3600
_LONGEST_MESSAGE = 2000


class Fault(StrEnum):
    # Any model would refuse this request: tell the caller, and rest nothing.
    BAD_REQUEST = "bad_request"
    # This model cannot take it: try another (with a larger window), and rest nothing.
    UNSUPPORTED = "unsupported"
    CONTEXT_OVERFLOW = "context_overflow"
    # Try another, and send nothing more to this quota for a while.
    RATE_LIMITED = "rate_limited"
    OUT_OF_CREDIT = "out_of_credit"
    # Try another, and keep this one as the last resort for a while.
    KEY_REFUSED = "key_refused"
    UNAVAILABLE = "unavailable"
    TIMEOUT = "timeout"


class UpstreamFailure(Exception):
    """`message` may quote the prompt, so it goes to the caller only, never to a log."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(fault.value)
        self.fault = fault
        self.message = message
        self.status = status
        self.code = code
        self.param = param
        self.retry_after = retry_after


_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|too many (input )?tokens|reduce the length"
    r"|(prompt|input|request|messages?|conversation)[\w ]{0,20} too (long|large)"
    r"|(prompt|input)[\w ()]{0,40} exceeds?\b|longer than the (model's )?max|token limit"
)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credits?)|credit[ _]balance|(spend|usage)_limit")
_BAD_KEY = re.compile(r"invalid_api_key|api[ _]key[ _](not valid|invalid|expired)|valid api key|authentication_error")
_REFUSED_CONTENT = re.compile(r"moderation|flagged|guardrail|content[ _](policy|filter)")
_UNSUPPORTED = re.compile(r"unsupported|not supported|(not|n't) support|only supported|enable-auto-tool-choice")
# The status that an error inside a 200 would have had, where it has a name instead of a number.
_STATUS_BY_NAME = (
    (re.compile(r"rate_limit|slow_down|resource_exhausted"), 429),
    (re.compile(r"model_not_found|not_found_error"), 404),
    (re.compile(r"invalid_request|invalid_argument|badrequest|context_length|exceed_context|invalid_prompt"), 400),
)


def classify(status: int, body: Any, headers: Mapping[str, str]) -> UpstreamFailure:
    """Judge by the body as well as the status: errors arrive inside 200s, and spent credit as a 400 or a 429."""
    error = _error_of(body)
    code, param = error.get("code"), error.get("param")
    message = str(error.get("message") or error.get("detail") or f"HTTP {status}")[:_LONGEST_MESSAGE]
    names = f"{code} {error.get('type')} {error.get('status')} {error.get('details')}".lower()
    words = f"{names} {message}".lower()
    if status < 300:
        named = next((number for pattern, number in _STATUS_BY_NAME if pattern.search(names)), 502)
        status = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else named

    if status == 402 or _NO_CREDIT.search(names) or (status == 400 and "credit balance is too low" in words):
        fault = Fault.OUT_OF_CREDIT
    elif status == 429:
        fault = Fault.RATE_LIMITED
    elif status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(words)):
        fault = Fault.CONTEXT_OVERFLOW
    elif status == 403 and _REFUSED_CONTENT.search(words):
        fault = Fault.BAD_REQUEST
    elif status in (401, 403) or (status == 400 and _BAD_KEY.search(words)):
        # Providers quote part of the key, which no replacement of the whole key would catch.
        return UpstreamFailure(Fault.KEY_REFUSED, f"the provider refused the gateway's key (HTTP {status})", status)
    elif status in (400, 415, 422):
        fault = Fault.UNSUPPORTED if _UNSUPPORTED.search(words) else Fault.BAD_REQUEST
    else:
        fault = Fault.TIMEOUT if status in (408, 504) else Fault.UNAVAILABLE
    code, param = (value if isinstance(value, str) else None for value in (code, param))
    return UpstreamFailure(fault, message, status, code, param, _retry_after(headers))


def _error_of(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini wraps its error in an array
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body if isinstance(body, str) else None}
    error = body.get("error") or body
    return error if isinstance(error, dict) else {**body, "message": body.get("message") or error}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        text = headers.get(name, "")
        try:
            seconds = float(text) * scale
        except ValueError:
            date = parsedate_tz(text)
            seconds = mktime_tz(date) - time.time() if date and date[0] < 10_000 else math.nan
        if seconds >= 0:
            return min(seconds, _LONGEST_REST_SECONDS)
    return None
