"""One model behind each protocol. It checks what it gets against the SDKs' own types, thinks, calls a tool, and
answers once it has the result. Like the real ones, it insists on getting its own reasoning state back."""

import json
from collections.abc import Iterable, Mapping
from functools import cache

import anthropic.types.message_create_params
import openai.types.chat.completion_create_params
import openai.types.responses.response_create_params
from pydantic import TypeAdapter

from tests.support.upstream import DONE, Stream, chunk, completion, tool_call

THOUGHT, ANSWER, ARGUMENTS = "Let me look.", "It is sunny.", '{"city": "Paris"}'
_PARAMS = {
    "chat/completions": openai.types.chat.completion_create_params.CompletionCreateParamsBase,
    "responses": openai.types.responses.response_create_params.ResponseCreateParamsBase,
    "messages": anthropic.types.message_create_params.MessageCreateParamsBase,
}


@cache
def _adapter(path):
    return TypeAdapter(_PARAMS[path])


def _drain(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, Mapping):
        value = value.values()
    if isinstance(value, Iterable) and not isinstance(value, str):
        for each in value:
            _drain(each)


def validate(path, body):
    fields = {name: value for name, value in body.items() if name != "stream"}
    checked = _adapter(path).validate_python(fields)
    assert checked.keys() == fields.keys(), f"unknown fields: {fields.keys() - checked.keys()}"
    _drain(checked)


def named(*events):
    return Stream(*(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events))


def chat_turn(body, done, turn):
    usage = {"prompt_tokens": 1010, "completion_tokens": 100, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    assert all(message.get("reasoning_content") == THOUGHT for message in body["messages"] if message.get("tool_calls"))
    call = tool_call(f"call_{turn}", arguments=ARGUMENTS)
    if not body.get("stream"):
        return (
            completion(ANSWER, usage) if done else completion(None, usage, reasoning_content=THOUGHT, tool_calls=[call])
        )
    opening = tool_call(call["id"], arguments=ARGUMENTS[:5]) | {"index": 0}
    calling = [
        {"reasoning_content": THOUGHT},
        {"tool_calls": [opening]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS[5:]}}]},
    ]
    deltas = [{"content": ANSWER[:5]}, {"content": ANSWER[5:]}] if done else calling
    return Stream(
        *(chunk(**delta) for delta in deltas), chunk("stop" if done else "tool_calls"), chunk(usage=usage), DONE
    )


def messages_turn(body, done, turn):
    thinking = {"type": "thinking", "thinking": THOUGHT, "signature": f"signed-by-{body['model']}"}
    for message in body["messages"]:
        if message["role"] == "assistant" and "tool_use" in repr(message):
            assert message["content"][0] == thinking
    use = {"type": "tool_use", "id": f"toolu_{turn}", "name": "weather", "input": json.loads(ARGUMENTS)}
    return message_of(body, [{"type": "text", "text": ANSWER}] if done else [thinking, use])


def message_of(body, blocks):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 1000, "output_tokens": 100}
    stop = {"stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn", "stop_sequence": None}
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "their-name",
        "content": blocks,
        "usage": usage,
    }
    if not body.get("stream"):
        return message | stop
    events = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "ping"},
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        else:
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": part} for part in (ARGUMENTS[:5], ARGUMENTS[5:])],
            )
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return named(
        *events, {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 100}}, {"type": "message_stop"}
    )


def responses_turn(body, done, turn):
    given = body["input"] if isinstance(body["input"], list) else []
    for before, item in zip([{}, *given], given, strict=False):
        if item.get("type") == "function_call":
            assert before.get("encrypted_content") == f"sealed-by-{body['model']}"
    reasoning = {"type": "reasoning", "id": f"rs_{turn}", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    reasoning["encrypted_content"] = f"sealed-by-{body['model']}"
    call = {
        "type": "function_call",
        "id": f"fc_{turn}",
        "call_id": f"call_{turn}",
        "name": "weather",
        "arguments": ARGUMENTS,
    }
    part = {"type": "output_text", "text": ANSWER, "annotations": []}
    message = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed", "content": [part]}
    usage = {
        "input_tokens": 1010,
        "output_tokens": 100,
        "total_tokens": 1110,
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 1000}
    response = {
        "id": f"resp_{turn}",
        "object": "response",
        "created_at": 1,
        "model": "their-name",
        "error": None,
        "usage": usage,
    }
    response |= {"status": "completed", "output": [message] if done else [reasoning, call]}
    response |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    if not body.get("stream"):
        return response
    events = [{"type": "created", "response": response | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        emptied = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(
            item["type"], {"encrypted_content": "part"}
        )
        events.append({"type": "output_item.added", "output_index": index, "item": item | emptied})
        if item is message:
            events.append({"type": "content_part.added", "content_index": 0, "part": part | {"text": ""}} | at)
            events.append({"type": "output_text.delta", "content_index": 0, "delta": ANSWER, "logprobs": []} | at)
        elif item is call:
            events += [
                {"type": "function_call_arguments.delta", "delta": text} | at for text in (ARGUMENTS[:5], ARGUMENTS[5:])
            ]
        events.append({"type": "output_item.done", "output_index": index, "item": item})
    events.append({"type": "completed", "response": response})
    return named(*(each | {"type": f"response.{each['type']}", "sequence_number": n} for n, each in enumerate(events)))


TURNS = {"chat/completions": chat_turn, "messages": messages_turn, "responses": responses_turn}


def play_the_model(upstream, results_wanted=2):
    """Mistakes are answered with a 400 that holds them, so that they surface in the test."""

    def answer(body):
        path = upstream.calls[-1].path
        try:
            validate(path, body)
            done = not body.get("tools") or repr(body).count("18 degrees") >= results_wanted
            return TURNS[path](body, done, len(upstream.calls))
        except (AssertionError, ValueError) as mistake:
            return Stream({"type": "error", "error": {"code": 400, "message": f"{mistake!r} in {body}"}})

    upstream.default = answer
