"""The official SDK, given only a new base URL."""

import json

import openai
import pytest

from tests.support.data import EASY, HARD
from tests.support.gateway import TOOLS, user
from tests.support.upstream import DONE, Stream, chunk, completion, tool_call


def test_plain_answer_names_the_model_and_its_costs(start, upstream):
    gateway = start(large={"upstream_model": "org/large"})
    raw = gateway.sdk.chat.completions.with_raw_response.create(model="auto", messages=user(HARD))
    answer = raw.parse()
    assert (answer.model, answer.choices[0].message.content) == ("large", "Hello")
    assert upstream.models_called == ["org/large"]
    assert raw.headers["x-carrot-model"] == "large"
    assert raw.headers["x-carrot-request-id"] == gateway.record().id
    assert float(raw.headers["x-carrot-cost"]) == pytest.approx((11 * 5 + 7 * 20) / 1e6)
    assert float(raw.headers["x-carrot-predicted-quality"]) == pytest.approx(0.9, abs=0.1)
    assert float(raw.headers["x-carrot-predicted-cost"]) == pytest.approx(300 * 20 / 1e6, rel=0.2)
    assert "x-carrot-prediction" not in raw.headers


def test_streamed_answer(gateway):
    chunks = list(gateway.sdk.chat.completions.create(model="auto", messages=user(HARD), stream=True))
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == "Hello"
    assert {each.model for each in chunks} == {"large"}
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_the_prompt_decides_at_the_middle_weight(gateway):
    # Behind the same context, both cost about the same, so only their difficulty differs.
    context = [{"role": "system", "content": "word " * 20_000}]
    models = [gateway.chat(model="auto:0.3", messages=context + user(p)).json()["model"] for p in (EASY, HARD)]
    assert models[0] != models[1] == "large"
    assert gateway.chat(HARD, cost_weight=0.1).json()["model"] == "large"
    assert gateway.chat(HARD, cost_weight=1).json()["model"] == "small"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call_id", ["call_0", "call_0123456789abcdefghijklmn"])
def test_a_tool_loop_stays_on_the_model_that_made_the_call(start, upstream, stream, call_id):
    call = tool_call(call_id)
    calling = Stream(chunk(role="assistant", tool_calls=[call | {"index": 0}]), chunk(finish="tool_calls"), DONE)
    upstream.script("small", calling if stream else completion(None, tool_calls=[call]))
    first, restarted = start(), start()
    if stream:
        with first.sdk.chat.completions.stream(model="auto:1", messages=user(HARD), tools=TOOLS) as events:
            message = events.get_final_completion().choices[0].message
    else:
        message = first.sdk.chat.completions.create(model="auto:1", messages=user(HARD), tools=TOOLS).choices[0].message
    assert json.loads(message.tool_calls[0].function.arguments) == {"city": "Paris"}

    history = [*user(HARD), message, {"role": "tool", "tool_call_id": call_id, "content": "sunny"}]
    raw = restarted.sdk.chat.completions.with_raw_response.create(model="auto:0", messages=history, tools=TOOLS)
    assert (raw.headers["x-carrot-model"], raw.headers["x-carrot-reason"]) == ("small", "tool_loop")
    after = [*history, {"role": "assistant", "content": "Sunny."}, *user(HARD)]
    assert restarted.sdk.chat.completions.create(model="auto:0", messages=after).model == "large"


def test_a_short_call_id_does_not_pin_another_conversation(gateway, upstream):
    upstream.script("small", completion(None, tool_calls=[tool_call("call_0")]))
    gateway.chat(EASY, model="small", tools=TOOLS)
    asked = {"role": "assistant", "tool_calls": [tool_call("call_0")]}
    other = [*user(HARD), asked, {"role": "tool", "tool_call_id": "call_0", "content": "sunny"}]
    assert gateway.chat(messages=other).json()["model"] == "large"


def test_models_are_listed(start):
    gateway = start(aliases={"our-old-model": "auto", "gpt-*": "auto"})
    listed = [model.id for model in gateway.sdk.models.list()]
    assert listed == [
        "auto",
        "auto:quality",
        "auto:balanced",
        "auto:cheap",
        "small",
        "medium",
        "large",
        "our-old-model",
    ]
    assert gateway.sdk.models.retrieve("small").id == "small"
    with pytest.raises(openai.NotFoundError):
        gateway.sdk.models.retrieve("nope")


def test_unknown_fields_pass_both_ways_and_nothing_is_added(gateway, upstream):
    upstream.script("large", completion(signature="abc") | {"provider": {"id": 7}})
    extra = {"top_k": 4, "seed": 2**70, "temperature": 0.1}
    answer = gateway.chat(cost_weight=0, routing={"fallback": True}, **extra).json()
    assert upstream.calls[0].body == {"model": "large", "messages": user(HARD), **extra}
    assert (answer["provider"], answer["choices"][0]["message"]["signature"]) == ({"id": 7}, "abc")
