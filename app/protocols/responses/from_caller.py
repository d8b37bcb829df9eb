"""Read a Responses request into the shared representation."""

from app.chat.from_caller import parse_chat
from app.chat.request import ChatRequest, Json, Native, text_of
from app.errors import invalid
from app.protocols.translation import is_packed, reading, renamed, tool_call, unknown_field

_SAME = {name: name for name in ("model", "stream", "temperature", "top_p", "user")} | {
    "max_output_tokens": "max_tokens"
}
# These tune OpenAI's own servers, and change nothing that is asked of the model.
_HINTS = (
    *("metadata", "client_metadata", "include", "service_tier", "truncation", "stream_options"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "safety_identifier"),
)
_KNOWN = {
    *_SAME,
    *_HINTS,
    "input",
    "instructions",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "reasoning",
    "store",
}


def read_request(body: Json) -> ChatRequest:
    own = {name: body.pop(name) for name in ("cost_weight", "routing") if name in body}
    if body.get("background"):
        raise invalid("background", "the gateway cannot follow a response that runs in the background")
    native = Native(
        "responses", body, unknown_field(body, _KNOWN | {"background"}), [name for name in _HINTS if body.get(name)]
    )
    if body.get("store"):
        native.refuse("store")
    with reading("Responses"):
        chat = renamed(body, _SAME) | _tools(body, native) | _output(body, native)
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        given = body.get("input") or ""
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            _add_item(messages, item, native)
    return parse_chat(chat | own | {"messages": messages or [{"role": "user", "content": ""}]}, native)


def _tools(body: Json, native: Native) -> Json:
    tools = []
    for tool in body.get("tools") or ():
        if tool["type"] == "function":
            names = {name: name for name in ("name", "description", "parameters", "strict")}
            tools.append({"type": "function", "function": renamed(tool, names)})
        else:
            native.refuse(f"the tool {tool['type']}")
    if not tools:
        return {}
    chat = {"tools": tools} | renamed(body, {name: name for name in ("tool_choice", "parallel_tool_calls")})
    match body.get("tool_choice"):
        case {"type": "function", "name": name}:
            chat["tool_choice"] = {"type": "function", "function": {"name": name}}
        case dict():
            native.refuse("this tool_choice")
    return chat


def _output(body: Json, native: Native) -> Json:
    text, reasoning = body.get("text") or {}, body.get("reasoning") or {}
    chat = renamed(reasoning, {"effort": "reasoning_effort"}) | renamed(text, {"verbosity": "verbosity"})
    if field := unknown_field(reasoning, ("effort", "summary")):
        native.refuse(f"reasoning.{field}")
    form = dict(text.get("format") or {"type": "text"})
    kind = form.pop("type")
    if kind != "text":
        chat["response_format"] = {"type": kind} | ({"json_schema": form} if kind == "json_schema" else {})
    return chat


def _add_item(messages: list[Json], item: Json, native: Native) -> None:
    kind = item.get("type") or "message"
    if kind == "message" and item["role"] != "assistant":
        messages.append({"role": item["role"], "content": _content(item["content"], native)})
    elif kind == "function_call_output":
        output = _content(item["output"], native)
        if isinstance(output, list) and any(part["type"] != "text" for part in output):
            native.refuse("a tool result that is not text")
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": text_of(output)})
    elif kind == "reasoning" and not is_packed(item.get("encrypted_content")):
        native.signatures.append(signature_of(item))
    elif kind in ("message", "function_call", "reasoning"):
        # One chat message holds what Responses spreads over several items.
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": ""})
        _add_to_answer(messages[-1], kind, item, native)
    else:
        native.refuse(f"a {kind} item")


def signature_of(item: Json) -> str:
    """A stream may give an item's encrypted content in two versions, but its id stays the same."""
    state = item.get("encrypted_content")
    return str(state if is_packed(state) else item.get("id") or state)


def _add_to_answer(message: Json, kind: str, item: Json, native: Native) -> None:
    if kind == "message":
        message["content"] += text_of(_content(item["content"], native))
    elif kind == "function_call":
        message.setdefault("tool_calls", []).append(tool_call(item["call_id"], item["name"], item["arguments"]))
    else:
        message["reasoning_state"] = message.get("reasoning_state", "") + item["encrypted_content"]
        message["reasoning_content"] = message.get("reasoning_content", "") + text_of(item.get("summary"))


def _content(content: str | list[Json], native: Native) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts: list[Json] = []
    for part in content:
        match part:
            case {"type": "input_text" | "output_text", "text": text} | {"type": "refusal", "refusal": text}:
                parts.append({"type": "text", "text": text})
            case {"type": "input_image", "image_url": str()}:
                parts.append(
                    {"type": "image_url", "image_url": renamed(part, {"image_url": "url", "detail": "detail"})}
                )
            case {"type": "input_file", "file_data": str()}:
                parts.append(
                    {"type": "file", "file": renamed(part, {"filename": "filename", "file_data": "file_data"})}
                )
            case _:
                native.refuse(f"this {part['type']} part")
    return parts
