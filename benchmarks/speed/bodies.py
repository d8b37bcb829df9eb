"""The requests that the benchmarks send."""

import base64
import random
from itertools import accumulate
from typing import Any

Body = dict[str, Any]
_HISTORY_CHARACTERS, _TOOLS = 180_000, 40
_SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "pattern", "text")}}


def asking(protocol: str, content: Any, **more: Any) -> Body:
    return _in(protocol, [{"role": "user", "content": content}]) | more


def agent_history(protocol: str, prompts: list[str]) -> Body:
    """About 200 kB: a task, then tool calls and their results."""
    count = sum(size < _HISTORY_CHARACTERS for size in accumulate(len(prompt) + 250 for prompt in prompts))
    turns = [{"role": "user", "content": prompts[count]}]
    for number, result in enumerate(prompts[:count]):
        turns += _tool_turn(protocol, f"call_{number:024}", f"tool_{number % _TOOLS}", result)
    tools = [_tool(protocol, f"tool_{number}", text[:200]) for number, text in enumerate(prompts[:_TOOLS])]
    return _in(protocol, turns) | {"tools": tools}


def large_image(protocol: str) -> Body:
    """5 MB as it is sent."""
    data = base64.b64encode(random.Random(0).randbytes(3_750_000)).decode()
    url = f"data:image/png;base64,{data}"
    parts = {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url},
        "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    }
    return asking(protocol, [parts[protocol]])


def _in(protocol: str, turns: list[Body]) -> Body:
    if protocol == "responses":
        return {"input": turns}
    return {"messages": turns} | ({"max_tokens": 4096} if protocol == "messages" else {})


def _tool(protocol: str, name: str, description: str) -> Body:
    named = {"name": name, "description": description}
    return {
        "chat": {"type": "function", "function": named | {"parameters": _SCHEMA}},
        "responses": named | {"type": "function", "parameters": _SCHEMA},
        "messages": named | {"input_schema": _SCHEMA},
    }[protocol]


def _tool_turn(protocol: str, call_id: str, name: str, result: str) -> list[Body]:
    function = {"name": name, "arguments": '{"path": "notes.txt"}'}
    use = {"type": "tool_use", "id": call_id, "name": name, "input": {"path": "notes.txt"}}
    return {
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ],
        "responses": [
            {"type": "function_call", "call_id": call_id} | function,
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ],
        "messages": [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
        ],
    }[protocol]
