"""Errors as callers see them."""

import logging
import traceback
from typing import Any

log = logging.getLogger("carrot")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.headers = headers or {}

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}


def invalid(param: str | None, message: str) -> ApiError:
    return ApiError(400, f"{param}: {message}" if param else message, "invalid_value", param)


def database_away(error: Exception) -> ApiError:
    log_bug("the database did not answer", error)
    return ApiError(503, "the database is away; try again", "database_unavailable", headers={"retry-after": "5"})


def log_bug(what: str, error: BaseException, request_id: str | None = None) -> None:
    """Log where an exception came from, but not its message, which could quote a prompt or a key."""
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s\n%s", what, type(error).__name__, where, extra={"fields": {"request_id": request_id}})
