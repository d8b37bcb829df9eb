"""What passes through, what is refused, and what is reported."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.protocols.test_pairings import claude
from tests.support.data import HARD
from tests.support.gateway import TOOLS, user
from tests.support.native import message_of, play_the_model
from tests.support.upstream import completion, error, tool_call

MESSAGES, RESPONSES = {"protocols": ["messages"]}, {"protocols": ["responses"]}
MARKED = [{"type": "text", "text": HARD, "cache_control": {"type": "ephemeral"}}]


def post(gateway, path, headers=None, **body):
    return gateway.http.post(f"/v1/{path}", json={"model": "auto"} | body, headers=headers)


def test_one_protocol_on_both_sides_passes_through_untouched(start, upstream, monkeypatch):
    monkeypatch.setenv("LARGE_API_KEY", "provider-key")
    body = {"system": MARKED, "messages": user(MARKED), "max_tokens": 9, "next_years_field": 1}
    answer = message_of({}, [{"type": "server_tool_use", "id": "s", "name": "x", "input": {}}]) | {"novel": True}
    upstream.script("large", answer)
    headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "some-beta", "x-api-key": "MINE"}
    response = post(
        start(large=MESSAGES | {"api_key_env": "LARGE_API_KEY"}), "messages", headers, cost_weight=0, **body
    )
    [call] = upstream.calls
    assert (call.body, response.json()) == (body | {"model": "large"}, answer | {"model": "large"})
    assert {name: call.headers[name] for name in headers} == headers | {"x-api-key": "provider-key"}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}, "the tool web_search"),
        ("responses", {"input": "Hi", "store": True}, "store"),
        (
            "messages",
            {"messages": [*user("Hi"), {"role": "assistant", "content": "Well,"}], "max_tokens": 9},
            "prefilled",
        ),
        (
            "messages",
            {
                "messages": user([{"type": "search_result", "source": "x", "title": "y", "content": []}]),
                "max_tokens": 9,
            },
            "search_result",
        ),
    ],
)
def test_what_cannot_be_translated_goes_only_where_it_is_understood(start, upstream, path, body, cause):
    play_the_model(upstream, results_wanted=0)
    assert post(start(small={"protocols": [path]}), path, **body).json()["model"] == "small"
    for model in ("auto", "large"):
        refused = post(start(), path, **body | {"model": model})
        assert (refused.status_code, cause in refused.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize("fields", [{"n": 2}, {"logprobs": True}, {"top_k": 3}])
def test_chat_fields_with_no_equivalent_keep_a_request_on_chat(start, fields):
    assert start(large=MESSAGES, medium=RESPONSES).chat(**fields).json()["model"] == "small"


def test_what_a_translation_leaves_out_is_reported(start, upstream):
    play_the_model(upstream)
    gateway = start(large=MESSAGES)
    assert gateway.chat(temperature=0.2).headers["x-carrot-adjusted"] == "temperature=dropped, max_tokens=16384"
    response = post(gateway, "messages", model="small", messages=user("Hi"), max_tokens=9, top_k=3)
    assert response.headers["x-carrot-adjusted"] == "top_k=dropped"


def test_tools_that_a_model_takes_only_over_responses_go_that_way(start, upstream):
    play_the_model(upstream)
    gateway = start(large={"provider": "openai", "known_as": "gpt-6-astra"})
    assert gateway.chat(tools=TOOLS, temperature=0.2).json()["choices"][0]["finish_reason"] == "tool_calls"
    gateway.chat()
    assert [call.path for call in upstream.calls] == ["responses", "chat/completions"]
    assert "temperature" not in upstream.calls[0].body


def test_fault_4_broken_arguments_are_never_a_500(start, upstream):
    gateway = start(large=MESSAGES)
    history = [
        *user(HARD),
        {"role": "assistant", "tool_calls": [tool_call("a", arguments="{")]},
        {"role": "tool", "tool_call_id": "a", "content": "?"},
    ]
    assert gateway.chat(messages=history).json()["model"] == "medium"
    upstream.script("small", completion(None, tool_calls=[tool_call("a", arguments="{")]))
    assert post(gateway, "messages", model="auto:1", messages=user(HARD), max_tokens=9).json()["model"] == "medium"


def test_fault_23_signed_thinking_prefers_its_signer_and_is_removed_for_another(start, upstream):
    def signing(body):
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": f"signed-by-{body['model']}"}
        return message_of(body, [thinking, {"type": "text", "text": "Done."}])

    upstream.default = signing
    gateway = start(large=MESSAGES, small=MESSAGES)
    first = post(gateway, "messages", messages=user(HARD), max_tokens=900).json()
    history = [*user(HARD), {"role": "assistant", "content": first["content"]}, *user("And then?")]
    asked = {"model": "auto:1", "messages": history, "max_tokens": 900}
    assert post(gateway, "messages", **asked).headers["x-carrot-reason"] == "signed_reasoning"
    assert upstream.calls[-1].body == asked | {"model": "large"}

    upstream.script("large", error(529))
    assert post(gateway, "messages", **asked).headers["x-carrot-adjusted"] == "thinking=dropped"
    assert upstream.calls[-1].body["messages"][1]["content"] == [{"type": "text", "text": "Done."}]
    upstream.script("medium", completion())
    post(gateway, "messages", **asked | {"model": "medium"})
    assert "Hmm." not in repr(upstream.calls[-1].body)


def test_a_previous_response_pins_its_route_and_belongs_to_its_key(start, upstream, database_url):
    play_the_model(upstream)
    shared = {"key": "operators", "database_url": database_url, "large": RESPONSES, "small": RESPONSES}
    first = start(**shared)
    mine, theirs = first.new_key("mine"), first.new_key("theirs")
    previous = post(first, "responses", mine, input=HARD).json()["id"]
    second, going_on = start(**shared), {"model": "auto:1", "input": "More.", "previous_response_id": previous}
    assert post(second, "responses", mine, **going_on).json()["model"] == "large"
    assert upstream.calls[-1].body["previous_response_id"] == previous
    assert post(second, "responses", theirs, **going_on).json()["error"]["code"] == "previous_response_not_found"
    assert post(second, "responses", mine, **going_on | {"model": "small"}).status_code == 400
    upstream.script("large", error(500))
    assert post(second, "responses", mine, **going_on).status_code == 502
    assert "small" not in upstream.models_called


def test_count_tokens_asks_a_native_upstream_and_otherwise_estimates(start, upstream):
    upstream.script("large", {"input_tokens": 4242})
    messages = claude(start(large=MESSAGES)).messages
    assert messages.count_tokens(model="auto", messages=user(HARD)).input_tokens == 4242
    assert (upstream.calls[0].path, "max_tokens" in upstream.calls[0].body) == ("messages/count_tokens", False)
    assert 900 < messages.count_tokens(model="small", messages=user("word " * 1000)).input_tokens < 1100


def test_embeddings_pass_through_to_a_named_model_and_are_accounted_for(start, upstream):
    embedder = {
        "name": "embedder",
        "base_url": upstream.url,
        "routed": False,
        "provider": "openai",
        "known_as": "text-embedding-3-small",
    }
    gateway = start(key="operators", more=[embedder])
    result = gateway.sdk.embeddings.create(model="embedder", input=["ab", "b"], encoding_format="float")
    assert sorted(each.embedding[:2] for each in result.data) == [[0, 1], [1, 1]]
    assert upstream.calls[0].body == {"model": "embedder", "input": ["ab", "b"], "encoding_format": "float"}
    key = gateway.new_key(budget=1)
    assert post(gateway, "embeddings", key, model="embedder", input=["a"]).is_success
    assert [(row["cost"], row["estimated"]) for row in gateway.rows()] == [(pytest.approx(9 * 0.02e-6), False)] * 2
    assert "name one" in post(gateway, "embeddings", key, input=["a"]).json()["error"]["message"]


def test_a_budget_limits_the_output_in_each_protocols_own_field(start, upstream):
    play_the_model(upstream)
    gateway = start(key="operators", large=RESPONSES)
    assert post(gateway, "responses", gateway.new_key(budget=0.1), model="large", input="Hi").is_success
    assert upstream.calls[0].body["max_output_tokens"] < 5000


_WORDS = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "text",
        "image",
        "source",
        "tool_use",
        "tool_result",
        "thinking",
        "id",
        "name",
        "input",
        "reasoning",
        "function_call",
        "function_call_output",
        "call_id",
        "output",
        "user",
        "assistant",
        "message",
        "function",
        "format",
        "effort",
        "signature",
    ]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 9) | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=8,
)
_BLOCKS = st.lists(
    st.builds(lambda kind, more: more | {"type": kind}, _WORDS, st.dictionaries(_WORDS, _VALUES, max_size=3)),
    max_size=2,
)
_TURNS = st.lists(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant"]), "content": _BLOCKS | _VALUES}),
    min_size=1,
    max_size=3,
)
_FIELDS = st.sampled_from(
    ["tools", "tool_choice", "system", "thinking", "output_config", "text", "reasoning", "response_format", "stop"]
)


@pytest.mark.parametrize("path", ["chat/completions", "messages", "responses"])
def test_no_body_in_any_protocol_causes_a_500(start, upstream, path):
    upstream.default = lambda _: error(400, "not supported")
    gateway = start(large=MESSAGES, medium=RESPONSES)

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(_TURNS | _BLOCKS, st.dictionaries(_FIELDS, _BLOCKS | _VALUES, max_size=2))
    def check(turns, fields):
        assert (
            post(gateway, path, **{"input" if path == "responses" else "messages": turns}, **fields).status_code == 400
        )

    check()
