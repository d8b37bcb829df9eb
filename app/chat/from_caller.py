"""Read a chat request: check what the gateway relies on, and leave the rest for the upstream to judge."""

from operator import itemgetter
from typing import Annotated, Any

import msgspec

from app.chat.request import CHAT, ChatRequest, Json, Native, text_of
from app.errors import invalid
from config.settings import parse_cost_weight
from models.text import estimate_tokens
from routers.eligibility import Demand

_TOKENS_PER_MESSAGE = 4
# Providers differ by several times, and the true figure needs the decoded media.
_TOKENS_PER_IMAGE, _TOKENS_PER_SMALL_IMAGE = 1000, 85
_BASE64_PER_AUDIO_TOKEN, _BASE64_PER_FILE_TOKEN = 2000, 100
DEFINITIONS = ("tools", "functions", "response_format")
_ANSWERING_ROLES = frozenset(("assistant", "tool"))
_role_of = itemgetter("role")
_MAX_CHOICES, _MAX_OUTPUT_LIMIT = 128, 2**31


class Routing(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    models: Annotated[frozenset[str], msgspec.Meta(min_length=1)] | None = None
    max_cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    min_quality: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    max_latency: Annotated[float, msgspec.Meta(gt=0)] | None = None
    tags: frozenset[str] = frozenset()
    fallback: bool = True


_NO_RESTRICTIONS = Routing()


def parse_chat(body: Json, native: Native | None = None) -> ChatRequest:
    model, messages = body.get("model"), body.get("messages")
    if not isinstance(model, str):
        raise invalid("model", 'must be a model\'s name, or "auto"')
    if not isinstance(messages, list) or not messages:
        raise invalid("messages", "must be a list of at least one message")
    routing = _read_routing(body.pop("routing", None))
    weight = body.pop("cost_weight", None)

    needs = _needs(body)
    question, input_tokens = _read_messages(messages, needs)
    for name in DEFINITIONS:
        if body.get(name):
            input_tokens += estimate_tokens(msgspec.json.encode(body[name]).decode())
    limit = _count(body, "max_completion_tokens", _MAX_OUTPUT_LIMIT), _count(body, "max_tokens", _MAX_OUTPUT_LIMIT)
    choices = _count(body, "n", _MAX_CHOICES) or 1
    if choices > 1:
        needs.add("multiple_choices")

    stream = bool(_typed(body, "stream", bool, "true or false"))
    return ChatRequest(
        body=body,
        model=model,
        cost_weight=None if weight is None else read_weight(weight, "cost_weight"),
        fallback=routing.fallback,
        stream=stream,
        wants_usage=bool((_typed(body, "stream_options", dict, "an object") or {}).get("include_usage")),
        demand=Demand(
            question,
            input_tokens,
            limit[0] or limit[1],
            choices,
            tuple(sorted(needs)),
            routing.models,
            routing.max_cost,
            routing.min_quality,
            routing.max_latency,
        ),
        answered_calls=_answered_calls(messages) or (native.answered_calls if native else []),
        tags=routing.tags,
        native=native,
        protocol=native.protocol if native else CHAT,
        continues=not _ANSWERING_ROLES.isdisjoint(map(_role_of, messages)),
    )


def read_weight(value: object, place: str) -> float:
    try:
        return parse_cost_weight(value)
    except ValueError as error:
        raise invalid(place, str(error)) from None


def _read_routing(routing: Any) -> Routing:
    try:
        return _NO_RESTRICTIONS if routing is None else msgspec.convert(routing, Routing)
    except msgspec.ValidationError as error:
        raise invalid("routing", str(error)) from None


def _typed(body: Json, name: str, kind: type, description: str) -> Any:
    value = body.get(name)
    if value is not None and type(value) is not kind:
        raise invalid(name, f"must be {description}")
    return value


def _count(body: Json, name: str, most: int) -> int | None:
    value = body.get(name)
    if value is None:
        return None
    # -1 is llama.cpp's and Ollama's "no limit".
    if type(value) not in (int, float) or value % 1 or not (1 <= value <= most or value == -1):
        raise invalid(name, f"must be a whole number from 1 to {most}")
    return int(value) if value > 0 else None


def _needs(body: Json) -> set[str]:
    needs = set()
    if _typed(body, "tools", list, "a list") or body.get("functions"):
        needs.add("tools")
        if body.get("tool_choice") not in (None, "auto", "none"):
            needs.add("forced_tool_choice")
    if response_format := _typed(body, "response_format", dict, "an object"):
        if response_format.get("type") == "json_schema":
            needs.add("json_schema")
        elif response_format.get("type") == "json_object":
            needs.add("json_mode")
    if body.get("stop"):
        needs.add("stop")
    if body.get("audio"):
        needs.add("audio")
    return needs


def _read_messages(messages: list[Any], needs: set[str]) -> tuple[str, int]:
    """Return the last thing that the user wrote and the size of the whole, and add the kinds of media to `needs`."""
    texts, question, tokens = [], "", _TOKENS_PER_MESSAGE * len(messages)
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise invalid(f"messages[{index}]", "must be an object with a role")
        content, calls = message.get("content"), message.get("tool_calls")
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            tokens += sum(media_tokens(part, needs) for part in content)
        elif content is not None and not isinstance(content, str):
            raise invalid(f"messages[{index}].content", "must be text, a list of parts, or null")
        text = text_of(content)
        texts.append(text)
        if text and message["role"] == "user":
            question = text
        if calls:
            if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
                raise invalid(f"messages[{index}].tool_calls", "must be a list of objects")
            texts.append(msgspec.json.encode([call.get("function") or call for call in calls]).decode())
    whole = "".join(texts)
    return question or whole, tokens + estimate_tokens(whole)


def media_tokens(part: Json, needs: set[str]) -> int:
    match part:
        case {"type": "image_url", "image_url": {"detail": "low"}}:
            needs.add("images")
            return _TOKENS_PER_SMALL_IMAGE
        case {"type": "image_url"}:
            needs.add("images")
            return _TOKENS_PER_IMAGE
        case {"type": "input_audio", "input_audio": {"data": str(data)}}:
            needs.add("audio")
            return len(data) // _BASE64_PER_AUDIO_TOKEN
        case {"type": "file", "file": dict(file)}:
            needs.add("files")
            return max(_TOKENS_PER_IMAGE, len(str(file.get("file_data"))) // _BASE64_PER_FILE_TOKEN)
    return 0


def _answered_calls(messages: list[Json]) -> list[str]:
    calls = []
    for message in reversed(messages):
        if message["role"] == "tool":
            calls.append(str(message.get("tool_call_id")))
        elif message["role"] not in ("system", "developer"):
            break
    return calls
