"""Decode a JSON body within the stated depth."""

from typing import Any

import msgspec

from app.errors import ApiError

MAX_DEPTH = 128


def decode_body(content: bytes) -> dict[str, Any]:
    too_deep = f"the body is nested more than {MAX_DEPTH} levels deep"
    try:
        body = msgspec.json.decode(content)
    except RecursionError:
        raise ApiError(400, too_deep, "body_too_deep") from None
    except ValueError as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        raise ApiError(400, f"the body is not valid JSON: {reason}", "invalid_json") from None
    if not isinstance(body, dict):
        raise ApiError(400, "the body must be a JSON object", "invalid_json")

    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return body
    raise ApiError(400, too_deep, "body_too_deep")
