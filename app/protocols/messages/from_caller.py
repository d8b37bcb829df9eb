"""Read a Messages request into the shared representation."""

import msgspec

from app.chat.from_caller import parse_chat
from app.chat.request import ChatRequest, Json, Native, text_of
from app.errors import invalid
from app.protocols.translation import is_packed, reading, renamed, tool_call, unknown_field

_SAME = {name: name for name in ("model", "max_tokens", "stream", "temperature", "top_p")} | {"stop_sequences": "stop"}
# These tune Anthropic's own servers, and change nothing that is asked of the model.
_HINTS = ("metadata", "cache_control", "context_management", "diagnostics", "service_tier", "top_k")
_KNOWN = {*_SAME, *_HINTS, "messages", "system", "tools", "tool_choice", "thinking", "output_config"}
_EFFORT_BY_BUDGET = ((16_000, "high"), (4000, "medium"), (0, "low"))
THINKING_BLOCKS = ("thinking", "redacted_thinking")


def read_request(body: Json) -> ChatRequest:
    own = {name: body.pop(name) for name in ("cost_weight", "routing") if name in body}
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise invalid("messages", "must be a list of at least one message")
    native = Native("messages", body, unknown_field(body, _KNOWN), [name for name in _HINTS if body.get(name)])
    with reading("Messages"):
        chat = renamed(body, _SAME) | _tools(body, native) | _output(body)
        system = text_of(body.get("system"))
        chat["messages"] = [{"role": "system", "content": system}] if system else []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "assistant":
                chat["messages"].append(_assistant(blocks, native))
            else:
                chat["messages"] += _user(message["role"], blocks, native)
        if body["messages"][-1]["role"] == "assistant":
            native.refuse("a prefilled answer")
    return parse_chat(chat | own, native)


def signature_of(block: Json) -> str:
    return str(block.get("signature") or block.get("data") or "")


def _tools(body: Json, native: Native) -> Json:
    tools = []
    for tool in body.get("tools") or ():
        if tool.get("type") in (None, "custom"):
            names = {"name": "name", "description": "description", "input_schema": "parameters", "strict": "strict"}
            tools.append({"type": "function", "function": renamed(tool, names)})
        else:
            native.refuse(f"the tool {tool['type']}")
    if not tools:
        return {}
    chat: Json = {"tools": tools}
    if choice := body.get("tool_choice"):
        forced = {"type": "function", "function": {"name": choice.get("name")}}
        chat["tool_choice"] = {"any": "required", "tool": forced}.get(choice["type"], choice["type"])
        if choice.get("disable_parallel_tool_use"):
            chat["parallel_tool_calls"] = False
    return chat


def _output(body: Json) -> Json:
    config, thinking, chat = body.get("output_config") or {}, body.get("thinking") or {}, {}
    if thinking.get("type") == "enabled":
        chat["reasoning_effort"] = next(
            name for least, name in _EFFORT_BY_BUDGET if abs(thinking["budget_tokens"]) >= least
        )
    chat |= renamed(config, {"effort": "reasoning_effort"})
    if not config.get("format"):
        return chat
    schema = {"name": "output", "schema": config["format"]["schema"]}
    return chat | {"response_format": {"type": "json_schema", "json_schema": schema}}


def _assistant(blocks: list[Json], native: Native) -> Json:
    message: Json = {"role": "assistant", "content": None}
    for block in blocks:
        if block["type"] == "text":
            message["content"] = (message["content"] or "") + block["text"]
        elif block["type"] == "tool_use":
            call = tool_call(block["id"], block["name"], msgspec.json.encode(block["input"]).decode())
            message.setdefault("tool_calls", []).append(call)
        elif block["type"] not in THINKING_BLOCKS:
            native.refuse(f"a {block['type']} block")
        elif is_packed(signature_of(block)):
            message["reasoning_state"] = message.get("reasoning_state", "") + signature_of(block)
            message["reasoning_content"] = message.get("reasoning_content", "") + block.get("thinking", "")
        else:
            native.signatures.append(signature_of(block))
    return message if message.get("tool_calls") else message | {"content": message["content"] or ""}


def _user(role: str, blocks: list[Json], native: Native) -> list[Json]:
    results, parts = [], []
    for block in blocks:
        if block["type"] != "tool_result":
            parts += _parts(block, native)
            continue
        content = block.get("content")
        text = ("Error: " if block.get("is_error") else "") + text_of(content)
        results.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": text})
        # A chat tool result holds only text, so its pictures follow it.
        media = [each for each in content if each["type"] != "text"] if isinstance(content, list) else []
        parts += [part for each in media for part in _parts(each, native)]
    if results and role == "user":
        native.answered_calls = [result["tool_call_id"] for result in results]
    elif role == "user":
        native.answered_calls = []
    plain = parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts
    return results + ([{"role": role, "content": plain}] if parts or not results else [])


def _parts(block: Json, native: Native) -> list[Json]:
    match block:
        case {"type": "text"}:
            return [{"type": "text", "text": block["text"]}]
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return [{"type": "image_url", "image_url": {"url": url}}]
        case {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}:
            return [{"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}]
        case {"type": "document", "source": {"type": "base64", "media_type": kind, "data": data}} if not block.get(
            "citations"
        ):
            file = {"filename": block.get("title") or "document.pdf", "file_data": f"data:{kind};base64,{data}"}
            return [{"type": "file", "file": file}]
    native.refuse(f"this {block['type']} block")
    return []
