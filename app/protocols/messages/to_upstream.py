"""Write the body that a Messages upstream gets."""

import hashlib
import re
from collections.abc import Callable

import msgspec

from app.chat.request import LIMIT_FIELDS, ChatRequest, Json
from app.protocols.messages.from_caller import THINKING_BLOCKS, signature_of
from app.protocols.translation import Untranslatable, renamed, unknown_field, unpack_reasoning

VERSION = "2026-10-21"
# Messages requires a limit.
DEFAULT_LIMIT = 16_384
# That version has no sampling fields; the rest are hints to other servers.
_LEFT_OUT = (
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed", "verbosity"),
    *("store", "metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention", "safety_identifier"),
)
_KNOWN = {
    *(*LIMIT_FIELDS, *_LEFT_OUT, "model", "messages", "stream", "stream_options", "n", "stop", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort"),
}
_CALL_ID = re.compile(r"[\w-]+", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]+);base64,")


def passed_through(body: Json, is_foreign: Callable[[str], bool], changes: list[str]) -> Json:
    """The caller's own body, less the thinking that another model signed."""
    messages = []
    for message in body["messages"]:
        blocks = message["content"] if message["role"] == "assistant" and isinstance(message["content"], list) else ()
        kept = [
            block for block in blocks if block["type"] not in THINKING_BLOCKS or not is_foreign(signature_of(block))
        ]
        if len(kept) == len(blocks):
            messages.append(message)
        else:
            changes.append("thinking=dropped")
            messages += [{**message, "content": kept}] if kept else []
    return {**body, "messages": messages}


def translated(request: ChatRequest, model: str, changes: list[str]) -> Json:
    chat = request.body
    if field := unknown_field(chat, _KNOWN) or (request.demand.choices > 1 and "n"):
        raise Untranslatable(field)
    changes += [f"{field}=dropped" for field in _LEFT_OUT if chat.get(field) is not None]
    body = (
        renamed(chat, {"stream": "stream"})
        | _conversation(chat["messages"], model, changes)
        | _tools(chat)
        | _output(chat)
    )
    if stop := chat.get("stop"):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if chat.get("user"):
        body["metadata"] = {"user_id": chat["user"]}
    # Other protocols cache unasked. Here it costs extra, so only what is likely to go on is marked.
    if request.continues or "tools" in body:
        body["cache_control"] = {"type": "ephemeral"}
    return body


def _conversation(messages: list[Json], model: str, changes: list[str]) -> Json:
    system: list[Json] = []
    turns: list[Json] = []
    for message in messages:
        role, blocks = message["role"], _blocks(message.get("content"))
        if role in ("system", "developer"):
            if not turns:
                system += blocks
                continue
            changes.append("later_system_message=as_user")
        elif role == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": _call_id(message["tool_call_id"]), "content": blocks}]
        elif role == "assistant":
            thinking = unpack_reasoning(message.get("reasoning_state"), model) or []
            blocks = [*(block for block in thinking if block.get("type") in THINKING_BLOCKS), *blocks]
            blocks += map(_tool_use, message.get("tool_calls") or ())
        elif role != "user":
            raise Untranslatable(f"the role {role[:40]}")
        role = "assistant" if role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    if not turns or turns[-1]["role"] != "user":
        raise Untranslatable("a conversation that does not end with the user")
    return {"messages": turns} | ({"system": system} if system else {})


def _blocks(content: str | list[Json] | None) -> list[Json]:
    if not isinstance(content, list):
        return [{"type": "text", "text": content}] if content and not content.isspace() else []
    blocks = []
    for part in content:
        match part:
            case {"type": "text", "text": str(text)}:
                blocks += (
                    [renamed(part, {name: name for name in ("type", "text", "cache_control")})] if text.strip() else []
                )
            case {"type": "image_url", "image_url": {"url": str(url)}}:
                blocks.append({"type": "image", "source": _source(url)})
            case {"type": "file", "file": {"file_data": str(url)}} if url.startswith("data:application/pdf;"):
                blocks.append({"type": "document", "source": _source(url)})
            case _:
                raise Untranslatable(f"this {str(part.get('type'))[:40]} part")
    return blocks


def _source(url: str) -> Json:
    if inline := _DATA_URL.match(url):
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}


def _tool_use(call: Json) -> Json:
    try:
        arguments = msgspec.json.decode(call["function"].get("arguments") or "{}", type=Json)
    except (msgspec.DecodeError, RecursionError):
        raise Untranslatable("tool arguments that are not a JSON object") from None
    return {"type": "tool_use", "id": _call_id(call["id"]), "name": call["function"]["name"], "input": arguments}


def _call_id(call_id: str) -> str:
    return call_id if _CALL_ID.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:32]


def _tools(chat: Json) -> Json:
    if not chat.get("tools"):
        return {}
    names = {"name": "name", "description": "description", "parameters": "input_schema", "strict": "strict"}
    body: Json = {
        "tools": [{"input_schema": {"type": "object"}} | renamed(tool["function"], names) for tool in chat["tools"]]
    }
    wanted, one_at_a_time = chat.get("tool_choice"), chat.get("parallel_tool_calls") is False
    if wanted or one_at_a_time:
        if isinstance(wanted, dict):
            choice: Json = {"type": "tool", "name": wanted["function"]["name"]}
        else:
            choice = {"type": "any" if wanted == "required" else wanted or "auto"}
        body["tool_choice"] = choice | (
            {"disable_parallel_tool_use": True} if one_at_a_time and wanted != "none" else {}
        )
    return body


def _output(chat: Json) -> Json:
    body: Json = {}
    config: Json = {}
    if effort := chat.get("reasoning_effort"):
        body["thinking"] = {"type": "disabled" if effort == "none" else "adaptive"}
        config = {} if effort == "none" else {"effort": "low" if effort == "minimal" else effort}
    match chat.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            config["format"] = {"type": "json_schema", "schema": schema}
        case {"type": kind} if kind != "text":
            raise Untranslatable("a response_format without a schema")
    return body | ({"output_config": config} if config else {})
