"""What the translators share."""

import base64
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from app.chat.request import Json
from app.errors import invalid

# What indexing into JSON of another shape than expected raises.
SHAPE_ERRORS = (KeyError, IndexError, TypeError, AttributeError, ValueError)
_STATE_PREFIX = "carrot:"


class Untranslatable(Exception):
    """The message names what has no equivalent."""


@contextmanager
def reading(protocol: str) -> Iterator[None]:
    try:
        yield
    except SHAPE_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
        raise invalid(None, f"this is not a valid {protocol} request: {cause}") from None


def renamed(source: Json, names: dict[str, str]) -> Json:
    return {new: source[old] for old, new in names.items() if source.get(old) is not None}


def unknown_field(body: Json, known: Collection[str]) -> str | None:
    return next((field[:60] for field, value in body.items() if field not in known and value is not None), None)


def pack_reasoning(model: str, items: list[Json]) -> str:
    """Wrap a model's own reasoning state, so that it survives a round trip through a caller of another protocol."""
    return _STATE_PREFIX + base64.b64encode(msgspec.json.encode([model, items])).decode()


def is_packed(signature: object) -> bool:
    return isinstance(signature, str) and signature.startswith(_STATE_PREFIX)


def unpack_reasoning(state: object, model: str) -> list[Json] | None:
    """Return the items if `model` made them. Stream accumulators join several states into one string."""
    if not state:
        return None
    try:
        parts = [
            msgspec.json.decode(base64.b64decode(part), type=tuple[str, list[Json]])
            for part in str(state).split(_STATE_PREFIX)[1:]
        ]
    except (ValueError, RecursionError):
        return None
    own = [items for maker, items in parts if maker == model]
    return [item for items in own for item in items] if own else None


def chunk_of(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def add_delta(message: Json, delta: Json) -> None:
    """Grow a chat message by a delta whose tool calls are numbered from 0."""
    for field in ("content", "refusal", "reasoning_content", "reasoning_state"):
        if delta.get(field):
            message[field] = (message.get(field) or "") + delta[field]
    for part in delta.get("tool_calls") or ():
        calls, function = message.setdefault("tool_calls", []), part.get("function") or {}
        if part["index"] == len(calls):
            calls.append(tool_call(part.get("id") or f"call_{len(calls)}", "", ""))
        whole = calls[part["index"]]["function"]
        whole["name"] = whole["name"] or function.get("name") or ""
        whole["arguments"] += function.get("arguments") or ""


def named_event(payload: dict[str, Any]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (payload["type"].encode().split()[0], msgspec.json.encode(payload))
