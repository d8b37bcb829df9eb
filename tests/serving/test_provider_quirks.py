"""Each model gets the request in the form that it takes."""

import pytest

from tests.support.data import HARD
from tests.support.gateway import TOOLS, user
from tests.support.upstream import error, tool_call

OPENAI = {"provider": "openai", "known_as": "gpt-6-sol", "protocols": ["chat"]}


def tool_history(*call_ids, **assistant):
    calling = {"role": "assistant", "content": None, "tool_calls": [tool_call(each) for each in call_ids], **assistant}
    return [*user(HARD), calling, *({"role": "tool", "tool_call_id": each, "content": "sunny"} for each in call_ids)]


def test_fault_12_each_attempt_is_built_afresh_and_changes_are_reported(start, upstream):
    gateway = start(large=OPENAI)
    response = gateway.chat(max_tokens=200, temperature=0.2, n=1, reasoning_effort=None)
    assert upstream.calls[0].body == {"model": "large", "messages": user(HARD), "max_completion_tokens": 200}
    assert response.headers["x-carrot-adjusted"] == "temperature=dropped"

    upstream.script("large", error(500))
    response = gateway.chat(max_tokens=200, temperature=0.2)
    assert upstream.calls[-1].body == {"model": "medium", "messages": user(HARD), "max_tokens": 200, "temperature": 0.2}
    assert "x-carrot-adjusted" not in response.headers


def test_tools_turn_default_reasoning_off_but_never_reasoning_that_was_asked_for(start, upstream):
    gateway = start(large=OPENAI)
    assert gateway.chat(tools=TOOLS, temperature=0.2).headers["x-carrot-adjusted"] == "reasoning_effort=none"
    assert (upstream.calls[0].body["reasoning_effort"], upstream.calls[0].body["temperature"]) == ("none", 0.2)
    assert gateway.chat(tools=TOOLS, reasoning_effort="high").json()["model"] == "medium"


@pytest.mark.parametrize("provider", ["deepseek", "ollama", "openrouter"])
def test_hosts_that_ignore_the_new_limit_field_get_the_old_one(start, upstream, provider):
    start(large={"provider": provider}).chat(max_completion_tokens=50)
    assert upstream.calls[0].body == {"model": "large", "messages": user(HARD), "max_tokens": 50}


def test_a_limit_above_the_models_own_is_lowered_and_reported(start, upstream):
    response = start(large={"max_output_tokens": 100}).chat(max_tokens=5000)
    assert (upstream.calls[0].body["max_tokens"], response.headers["x-carrot-adjusted"]) == (100, "max_tokens=100")


def test_developer_and_system_messages(start, upstream):
    messages = [{"role": "system", "content": "One."}, {"role": "developer", "content": "Two."}, *user(HARD)]
    gateway = start(large=OPENAI, medium={"provider": "vllm"})
    for model in ("large", "medium", "small"):
        gateway.chat(model=model, messages=messages)
    kept, merged, renamed = (call.body["messages"] for call in upstream.calls)
    assert kept == messages
    assert merged == [{"role": "system", "content": "One.\n\nTwo."}, *user(HARD)]
    assert [message["role"] for message in renamed] == ["system", "system", "user"]


def test_fault_24_long_call_ids_are_shortened_alike_in_call_and_result(start, upstream):
    gateway = start(large=OPENAI)
    for _ in range(2):
        gateway.chat(messages=tool_history("x" * 40 + "a", "x" * 40 + "b", "short"))
    _, calling, *results = upstream.calls[0].body["messages"]
    ids = [call["id"] for call in calling["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert (len(set(ids)), max(map(len, ids)), ids[2]) == (3, 40, "short")
    assert upstream.calls[1].body == upstream.calls[0].body


def test_fault_25_reasoning_content_follows_each_models_setting(start, upstream):
    gateway = start(large={"provider": "deepseek"}, medium={"reasoning_content": "remove"})
    for model in ("large", "medium", "small"):
        gateway.chat(model=model, messages=tool_history("a", reasoning_content="hmm"))
    gateway.chat(model="large", messages=tool_history("a"))
    assert [call.body["messages"][1].get("reasoning_content") for call in upstream.calls] == ["hmm", None, "hmm", ""]


def test_gemini_gets_its_own_signatures_back_and_a_stand_in_for_foreign_calls(start, upstream):
    gateway = start(large={"provider": "google", "known_as": "gemini-3.8-flash"})
    signed = tool_history("a")
    signed[1]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "real"}}
    for history in (signed, tool_history("a")):
        gateway.chat(messages=history)
    calls = [call.body["messages"][1]["tool_calls"][0] for call in upstream.calls]
    signatures = [call["extra_content"]["google"]["thought_signature"] for call in calls]
    assert signatures == ["real", "skip_thought_signature_validator"]
