"""Write the body that a Responses upstream gets."""

from collections.abc import Callable

from app.chat.request import LIMIT_FIELDS, ChatRequest, Json, text_of
from app.protocols.responses.from_caller import signature_of
from app.protocols.translation import Untranslatable, renamed, unknown_field, unpack_reasoning

# The ids of items that the gateway wrote mean nothing to an upstream.
OWN_ID_MARK = "_carrot"
_SAME = (
    *("stream", "temperature", "top_p", "user", "metadata", "parallel_tool_calls", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention", "safety_identifier"),
)
_LEFT_OUT = ("presence_penalty", "frequency_penalty", "seed", "store")
_KNOWN = {
    *(*_SAME, *_LEFT_OUT, *LIMIT_FIELDS, "model", "messages", "stream_options", "n"),
    *("tools", "tool_choice", "response_format", "reasoning_effort", "verbosity"),
}


def passed_through(body: Json, is_foreign: Callable[[str], bool], changes: list[str]) -> Json:
    """The caller's own body, less the reasoning of another model."""
    if not isinstance(body.get("input"), list):
        return dict(body)
    items = [item for item in body["input"] if item.get("type") != "reasoning" or not is_foreign(signature_of(item))]
    dropped = len(items) < len(body["input"])
    if dropped:
        changes.append("reasoning=dropped")
    # An item with an id is refused without the reasoning item that came before it.
    return {
        **body,
        "input": [_without_id(item) if dropped or OWN_ID_MARK in str(item.get("id")) else item for item in items],
    }


def _without_id(item: Json) -> Json:
    if item.get("type") == "message" and item.get("role") == "assistant":
        return {"role": "assistant", "content": text_of(item["content"])}
    return (
        {name: value for name, value in item.items() if name != "id"} if item.get("type") == "function_call" else item
    )


def translated(request: ChatRequest, model: str, changes: list[str]) -> Json:
    chat = request.body
    if field := unknown_field(chat, _KNOWN) or (request.demand.choices > 1 and "n"):
        raise Untranslatable(field)
    changes += [f"{field}=dropped" for field in _LEFT_OUT if chat.get(field)]
    body = renamed(chat, {name: name for name in _SAME})
    body["input"] = [item for message in chat["messages"] for item in _items(message, model)]
    # The caller keeps the history, so the upstream need not.
    body |= {"store": False}
    if chat.get("tools"):
        body["tools"] = [
            {"type": "function", "parameters": None, "strict": False} | tool["function"] for tool in chat["tools"]
        ]
        if choice := chat.get("tool_choice"):
            body["tool_choice"] = (
                choice if isinstance(choice, str) else {"type": "function", "name": choice["function"]["name"]}
            )
    if chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": chat["reasoning_effort"]}
    text = renamed(chat, {"verbosity": "verbosity"})
    if form := chat.get("response_format"):
        text["format"] = {"type": form["type"], **form.get("json_schema", {})}
    return body | ({"text": text} if text else {})


def _items(message: Json, model: str) -> list[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": _content(content)}]
    if role in ("system", "developer", "user"):
        return [{"role": role, "content": _content(content)}]
    if role != "assistant":
        raise Untranslatable(f"the role {role[:40]}")
    reasoning = [
        item
        for item in unpack_reasoning(message.get("reasoning_state"), model) or ()
        if item.get("type") == "reasoning"
    ]
    calls = [
        {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["function"]["name"],
            "arguments": call["function"]["arguments"],
        }
        for call in message.get("tool_calls") or ()
    ]
    return [*reasoning, *([{"role": role, "content": text_of(content)}] if text_of(content) else []), *calls]


def _content(content: str | list[Json] | None) -> str | list[Json]:
    return [_part(part) for part in content] if isinstance(content, list) else content or ""


def _part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail") or "auto"}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    raise Untranslatable(f"this {str(part.get('type'))[:40]} part")
