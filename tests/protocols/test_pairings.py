"""Each official SDK against each kind of upstream."""

import json

import anthropic
import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.data import HARD
from tests.support.gateway import TOOLS, events_of, user
from tests.support.native import ANSWER, play_the_model
from tests.support.upstream import Stream, error

PROTOCOLS = ("chat", "responses", "messages")
PARAMETERS = TOOLS[0]["function"]["parameters"]
PRICES = {"input_per_mtok": 2, "cache_read_per_mtok": 0.2, "cache_write_per_mtok": 2.5, "output_per_mtok": 10}
PICTURE = "data:image/png;base64,AAAA"


def claude(gateway):
    return anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key or "callers-own-key", max_retries=0)


def chat_loop(gateway, stream):
    history, completions = [{"role": "system", "content": "Be brief."}, *user(HARD)], gateway.sdk.chat.completions
    for weight in (0, 1, 1):
        asked = {"model": f"auto:{weight}", "messages": history, "tools": TOOLS}
        if stream:
            with completions.stream(**asked) as events:
                answer = events.get_final_completion()
        else:
            answer = completions.create(**asked)
        message = answer.choices[0].message
        history.append(message)
        for call in message.tool_calls or ():
            assert json.loads(call.function.arguments) == {"city": "Paris"}
            history.append({"role": "tool", "tool_call_id": call.id, "content": "18 degrees"})
    return answer.model, message.content


def responses_loop(gateway, stream):
    history, tools = user(HARD), [{"type": "function", "name": "weather", "parameters": PARAMETERS, "strict": False}]
    for weight in (0, 1, 1):
        asked = {
            "model": f"auto:{weight}",
            "instructions": "Be brief.",
            "input": history,
            "tools": tools,
            "store": False,
        }
        if stream:
            with gateway.sdk.responses.stream(**asked) as events:
                answer = events.get_final_response()
        else:
            answer = gateway.sdk.responses.create(**asked)
        history += answer.output
        for call in (item for item in answer.output if item.type == "function_call"):
            assert json.loads(call.arguments) == {"city": "Paris"}
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": "18 degrees"})
    return answer.model, answer.output_text


def messages_loop(gateway, stream):
    history, tools, messages = user(HARD), [{"name": "weather", "input_schema": PARAMETERS}], claude(gateway).messages
    for weight in (0, 1, 1):
        asked = {
            "model": f"auto:{weight}",
            "system": "Be brief.",
            "messages": history,
            "tools": tools,
            "max_tokens": 500,
        }
        if stream:
            with messages.stream(**asked) as events:
                answer = events.get_final_message()
        else:
            answer = messages.create(**asked)
        history.append({"role": "assistant", "content": answer.content})
        for call in (block for block in answer.content if block.type == "tool_use"):
            assert (call.input, answer.stop_reason) == ({"city": "Paris"}, "tool_use")
            history += user(
                [
                    {"type": "tool_result", "tool_use_id": call.id, "content": "18 degrees"},
                    {"type": "text", "text": "Go on."},
                ]
            )
    assert (answer.usage.input_tokens, answer.usage.cache_creation_input_tokens, answer.usage.output_tokens) == (
        10,
        1000,
        100,
    )
    return answer.model, answer.content[0].text


LOOPS = dict(zip(PROTOCOLS, (chat_loop, responses_loop, messages_loop), strict=True))


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "plain"])
@pytest.mark.parametrize("theirs", PROTOCOLS)
@pytest.mark.parametrize("ours", PROTOCOLS)
def test_a_tool_loop_with_reasoning_stays_on_its_model_and_is_priced(start, upstream, ours, theirs, stream):
    """The weight turns to the cheapest after the first turn. The costs are those of faults 10 and 11."""
    play_the_model(upstream)
    gateway = start(key="operators", large={"protocols": [theirs]} | PRICES)
    assert LOOPS[ours](gateway, stream) == ("large", ANSWER)
    assert [call.path.partition("/")[0] for call in upstream.calls] == [theirs] * 3
    assert "Be brief." in repr(upstream.calls[-1].body)
    assert "carrot:" not in repr(upstream.calls)
    assert [row["cost"] for row in gateway.rows()] == pytest.approx([0.00352] * 3)


SCHEMA = {"type": "object", "properties": {"sky": {"type": "string"}}}
RICH = {
    "chat": {
        "messages": user([{"type": "text", "text": "Sky?"}, {"type": "image_url", "image_url": {"url": PICTURE}}]),
        "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
        "reasoning_effort": "high",
        "max_tokens": 50,
    },
    "responses": {
        "input": user(
            [{"type": "input_text", "text": "Sky?"}, {"type": "input_image", "image_url": PICTURE, "detail": "auto"}]
        ),
        "text": {"format": {"type": "json_schema", "name": "output", "schema": SCHEMA}},
        "reasoning": {"effort": "high"},
        "max_output_tokens": 50,
    },
    "messages": {
        "messages": user(
            [
                {"type": "text", "text": "Sky?"},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            ]
        ),
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": SCHEMA}},
        "thinking": {"type": "adaptive"},
        "max_tokens": 50,
    },
}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


@pytest.mark.parametrize("theirs", PROTOCOLS)
@pytest.mark.parametrize("ours", PROTOCOLS)
def test_images_schemas_reasoning_and_limits_arrive(start, upstream, ours, theirs):
    play_the_model(upstream)
    response = start(large={"protocols": [theirs]}).http.post(PATHS[ours], json={"model": "large"} | RICH[ours])
    assert response.status_code == 200, response.text
    sent = json.loads(json.dumps(upstream.calls[0].body).replace(', "detail": "auto"', ""))
    assert sent.items() >= json.loads(json.dumps(RICH[theirs]).replace(', "detail": "auto"', "")).items()


@pytest.mark.parametrize("theirs", PROTOCOLS)
def test_what_the_gateway_writes_is_valid_by_the_sdks_types(start, upstream, theirs):
    play_the_model(upstream)
    gateway = start(large={"protocols": [theirs]})
    for tools in (False, True):
        asked = {"model": "large", "input": "Hi"} | (
            {"tools": [{"type": "function", "name": "weather", "parameters": {}, "strict": False}]} if tools else {}
        )
        Response.model_validate(gateway.http.post("/v1/responses", json=asked).json())
        events = events_of(gateway.http.post("/v1/responses", json=asked | {"stream": True}))
        assert [TypeAdapter(ResponseStreamEvent).validate_python(each).sequence_number for each in events] == list(
            range(len(events))
        )
        asked = {"model": "large", "messages": user("Hi"), "max_tokens": 9} | (
            {"tools": [{"name": "weather", "input_schema": PARAMETERS}]} if tools else {}
        )
        anthropic.types.Message.model_validate(gateway.http.post("/v1/messages", json=asked).json())
        for each in events_of(gateway.http.post("/v1/messages", json=asked | {"stream": True})):
            assert each["type"] == "ping" or TypeAdapter(anthropic.types.RawMessageStreamEvent).validate_python(each)


@pytest.mark.parametrize("theirs", PROTOCOLS)
@pytest.mark.parametrize("ours", PROTOCOLS)
def test_a_cut_stream_raises_in_every_sdk_and_an_early_failure_falls_back(start, upstream, ours, theirs):
    play_the_model(upstream, results_wanted=0)
    whole = upstream.default
    gateway = start(large={"protocols": [theirs]})
    upstream.default = lambda body: Stream(*whole(body).steps[: {"chat": 1, "responses": 4, "messages": 4}[theirs]])
    with pytest.raises((openai.APIError, anthropic.APIError), match="ended before"):
        LOOPS[ours](gateway, stream=True)

    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}
    upstream.default = lambda body: (
        Stream(*whole(body).steps[: theirs != "chat"], overloaded) if body["model"] == "large" else whole(body)
    )
    response = start(large={"protocols": [theirs]}).http.post(
        PATHS[ours], json={"model": "auto", "stream": True} | RICH[ours]
    )
    assert (response.headers["x-carrot-model"], "large" in response.text) == ("medium", False)


def test_errors_have_the_callers_shape(start, upstream):
    gateway = start(key="operators", large={"context_window": 50})
    asked = {"messages": user("word " * 99), "max_tokens": 9}
    with pytest.raises(anthropic.NotFoundError) as raised:
        claude(gateway).messages.create(model="nope", **asked)
    assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", "not_found_error")
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude(gateway).messages.create(model="auto", extra_body={"routing": {"models": ["large"]}}, **asked)
    assert gateway.http.post("/v1/messages", json=asked).json()["error"]["type"] == "authentication_error"
    assert gateway.http.post(
        "/v1/messages", json={"model": "small"} | asked, headers={"x-api-key": "operators"}
    ).is_success
    upstream.script("small", error(400, "no", code="bad"))
    with pytest.raises(openai.BadRequestError) as raised:
        gateway.sdk.responses.create(model="small", input="Hi")
    assert raised.value.code == "bad"
