import json

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chat.sse import EventReader
from tests.support.data import HARD
from tests.support.gateway import TOOLS, events_of, eventually, text_of, user
from tests.support.upstream import DONE, USAGE, Reply, Stream, chunk, completion, error, streamed, tool_call

QUOTA = {"error": {"message": "no credit", "type": "insufficient_quota"}}


def call_delta(arguments, call_id=None, **fields):
    opening = {"id": call_id, "type": "function"} if call_id else {}
    function = {"arguments": arguments} | ({"name": "weather"} if call_id else {})
    return chunk(tool_calls=[opening | {"function": function} | fields])


@pytest.mark.parametrize("ending", [(), (DONE,), (Stream.CUT,), (b"data: {broken\n\n",), (QUOTA,)])
def test_fault_1_a_stream_that_stops_short_ends_in_an_error(gateway, upstream, ending):
    upstream.script("large", Stream(chunk(content="Hel"), chunk(content="lo"), *ending))
    seen = []
    with pytest.raises(openai.APIError):
        seen.extend(gateway.sdk.chat.completions.create(model="auto", messages=user(HARD), stream=True))
    assert [(each.choices[0].delta.content, each.choices[0].finish_reason) for each in seen] == [
        ("Hel", None),
        ("lo", None),
    ]
    assert upstream.models_called == ["large"]
    assert gateway.record().attempts[0].outcome in ("unavailable", "out_of_credit")
    assert gateway.record().attempts[0].usage.estimated


def test_fault_2_an_error_as_the_first_event_is_an_http_error(gateway, upstream):
    upstream.script("large", Stream({"error": {"code": 400, "message": "bad input"}}))
    response = gateway.chat(stream=True)
    assert (response.status_code, response.json()["error"]["message"]) == (400, "bad input")
    assert upstream.models_called == ["large"]


def test_fault_3_usage_comes_last_and_only_when_asked_for(gateway, upstream):
    *chunks, last, done = events_of(gateway.chat(stream=True, stream_options={"include_usage": True}))
    assert (last["choices"], last["usage"], last["model"], done) == ([], USAGE, "large", "[DONE]")
    assert all(each["usage"] is None for each in chunks)

    *chunks, done = events_of(gateway.chat(stream=True))
    assert all(each["choices"] and "usage" not in each for each in chunks)
    assert upstream.calls[1].body["stream_options"] == {"include_usage": True}
    usage = gateway.record(1).attempts[0].usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (11, 7, False)


def test_stream_options_are_sent_only_when_streaming(gateway, upstream):
    gateway.chat(stream_options={"include_usage": True})
    assert "stream_options" not in upstream.calls[0].body


@pytest.mark.parametrize(
    "deltas",
    [
        pytest.param(
            [('{"city":', "a", 0), ('"Rome"}', None, 0), ('{"city":', "b", 0), ('"Oslo"}', None, 0)], id="fault_4"
        ),
        pytest.param(
            [('{"city":', "a", None), ('"Rome"}', None, None), ('{"city":', "b", None), ('"Oslo"}', None, None)],
            id="fault_5",
        ),
        pytest.param(
            [('{"city":', "a", 0), ('{"city":', "b", 1), ('"Rome"}', None, 0), ('"Oslo"}', None, 1)], id="interleaved"
        ),
    ],
)
def test_streamed_calls_get_their_own_indexes(gateway, upstream, deltas):
    steps = [
        call_delta(text, call_id, **({} if index is None else {"index": index})) for text, call_id, index in deltas
    ]
    upstream.script("large", Stream(chunk(role="assistant"), *steps, chunk(finish="stop"), DONE))
    with gateway.sdk.chat.completions.stream(model="auto", messages=user(HARD), tools=TOOLS) as stream:
        choice = stream.get_final_completion().choices[0]
    calls = [(call.id, json.loads(call.function.arguments)) for call in choice.message.tool_calls]
    assert calls == [("a", {"city": "Rome"}), ("b", {"city": "Oslo"})]
    assert choice.finish_reason == "tool_calls"


def test_fault_4_broken_arguments_in_history_pass_through(gateway, upstream):
    calling = {"role": "assistant", "tool_calls": [tool_call("a", arguments='{"city": '), {"function": None}]}
    messages = [*user(HARD), calling, {"role": "tool", "tool_call_id": "a", "content": "?"}]
    assert gateway.chat(messages=messages).status_code == 200
    assert upstream.calls[0].body["messages"] == messages


def test_fault_16_a_failure_before_real_output_falls_back_unseen(gateway, upstream):
    upstream.script("large", Stream(chunk(role="assistant", content=""), 0.05, QUOTA))
    response = gateway.chat(stream=True)
    assert (response.headers["x-carrot-model"], text_of(response)) == ("medium", "Hello")
    assert {each["model"] for each in events_of(response)[:-1]} == {"medium"}


def test_fault_16_when_all_fail_the_sdk_does_not_try_again(gateway, upstream):
    upstream.default = lambda _: Stream(chunk(role="assistant"), {"error": {"message": "overloaded"}})
    with pytest.raises(openai.InternalServerError) as raised:
        gateway.sdk.chat.completions.create(model="auto", messages=user(HARD), stream=True)
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert upstream.models_called == ["large", "medium", "small"]


def test_fault_16_a_long_silence_gets_headers_and_keep_alives_and_may_still_fall_back(start, upstream):
    gateway = start(limits={"keepalive_seconds": 0.05})
    upstream.script("large", Stream(chunk(role="assistant"), 0.5, QUOTA))
    response = gateway.chat(stream=True)
    assert response.text.startswith(": keep-alive\n\n")
    assert (text_of(response), events_of(response)[0]["model"]) == ("Hello", "medium")


def test_keep_alives_from_an_upstream_do_not_hold_off_the_deadline(start, upstream):
    gateway = start(limits={"first_output_seconds": 1})
    upstream.script("large", Stream(*[b": keep-alive\n\n", 0.05] * 2000))
    assert gateway.chat(stream=True).headers["x-carrot-failed"] == "large=timeout"
    eventually(lambda: upstream.calls[0].abandoned)


def test_a_stream_that_stalls_ends_in_an_error(start, upstream):
    upstream.script("large", Stream(chunk(content="Hel"), 600))
    events = events_of(start(limits={"idle_seconds": 0.1}).chat(stream=True))
    assert events[-1]["error"]["code"] == "upstream_timeout"


def test_fault_20_a_caller_who_leaves_closes_the_upstream_and_blames_no_one(gateway, upstream):
    upstream.script("large", Stream(*[chunk(content="word ")] * 5, 600))
    with gateway.sdk.chat.completions.create(model="auto", messages=user(HARD), stream=True) as stream:
        for _ in range(5):
            next(stream)
    eventually(lambda: upstream.calls[0].abandoned)
    [attempt] = gateway.record().attempts
    assert (attempt.outcome, attempt.usage.estimated, attempt.usage.output_tokens) == ("cancelled", True, 5)
    assert gateway.chat().json()["model"] == "large"


def test_the_habits_of_azure_and_openrouter_and_odd_line_breaks_are_absorbed(gateway, upstream):
    azure_opening = {"id": "", "model": "", "choices": [], "prompt_filter_results": []}
    no_delta = chunk() | {"choices": [{"index": 0, "content_filter_results": {}}]}
    steps = [
        b": OPENROUTER PROCESSING\n\n",
        azure_opening,
        chunk(content="a\u2028b\x85c"),
        chunk(finish="stop"),
        no_delta,
    ]
    upstream.script("large", Stream(*steps))
    chunks = gateway.sdk.chat.completions.create(model="auto", messages=user(HARD), stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == "a\u2028b\x85c"


def test_an_upstream_that_ignores_stream_still_streams(gateway, upstream):
    upstream.script("large", completion("whole"))
    assert text_of(gateway.chat(stream=True)) == "whole"
    upstream.script("large", Reply(error(400, "bad", code=400).body))
    assert gateway.chat(stream=True).status_code == 400


def test_a_break_after_the_last_word_is_still_an_answer(gateway, upstream):
    upstream.script("large", Stream(*streamed("Hi").steps[:3], 0.05, Stream.CUT))
    assert events_of(gateway.chat(stream=True))[-1] == "[DONE]"


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n")), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.integers(1, 9), min_size=1),
)
def test_events_survive_any_split_and_line_ending(payloads, newline, sizes):
    raw = "".join(f": note{newline}data: {payload}{newline}{newline}" for payload in payloads).encode()
    reader, events, step = EventReader(), [], 0
    while raw:
        size = sizes[step % len(sizes)]
        events += reader.feed(raw[:size])
        raw, step = raw[size:], step + 1
    assert events + reader.finish() == [payload.encode() for payload in payloads]
