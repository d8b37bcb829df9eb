import json
import logging

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.data import HARD
from tests.support.gateway import user
from tests.support.upstream import Stream, chunk, error

JSON = {"content-type": "application/json"}


def body(**fields):
    return json.dumps({"model": "auto", "messages": user("hi")} | fields)


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ("{not json", 400, "not valid JSON"),
        (b'{"model": "\xff"}', 400, "not valid JSON"),
        ("", 400, "not valid JSON"),
        ("[]", 400, "JSON object"),
        (body(cost_weight=float("nan")), 400, "not valid JSON"),
        (body(cost_weight=2), 400, "cost_weight"),
        (body(cost_weight="NaN"), 400, "cost_weight"),
        (body(cost_weight=True), 400, "cost_weight"),
        (body(cost_weight=10**400), 400, "cost_weight"),
        (body(model="auto:2"), 400, "cost weight"),
        (body(model="auto:"), 400, "cost weight"),
        (body(model="nope"), 404, "'nope'"),
        (body(model=None), 400, "model"),
        (body(messages=[]), 400, "messages"),
        (body(messages=["hi"]), 400, "messages[0]"),
        (body(messages=user(7)), 400, "messages[0].content"),
        (body(max_tokens="many"), 400, "max_tokens"),
        (body(stream="yes"), 400, "stream"),
        (body(routing={"max_price": 1}), 400, "max_price"),
        (body(routing={"models": ["nope"]}), 400, "'nope'"),
        (body(routing={"min_quality": 7}), 400, "min_quality"),
        (body(extra=json.loads("[" * 200 + "]" * 200)), 400, "128 levels"),
        ("[" * 90_000, 400, "128 levels"),
        (body(extra="x" * 100_000), 413, "100000 bytes"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_bad_input_gets_an_openai_error_that_names_the_cause(start, upstream, content, status, cause):
    response = start(limits={"max_body_bytes": 100_000}).http.post(
        "/v1/chat/completions", content=content, headers=JSON
    )
    assert response.status_code == status
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}
    assert cause in response.json()["error"]["message"]
    assert upstream.calls == []


def test_a_body_of_unstated_length_is_limited_too(start):
    gateway = start(limits={"max_body_bytes": 1000})
    assert gateway.http.post("/v1/chat/completions", content=iter([b" " * 600] * 3), headers=JSON).status_code == 413


def test_other_mistakes_are_openai_errors_too(gateway):
    assert "X-Cost-Weight" in gateway.chat(headers={"X-Cost-Weight": "nan"}).json()["error"]["message"]
    assert "ends in /v1" in gateway.chat(path="/chat/completions").json()["error"]["message"]
    assert gateway.http.get("/v1/chat/completions").json()["error"]["code"] == "method_not_allowed"


_WORDS = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "text",
        "image_url",
        "tool_calls",
        "id",
        "function",
        "file",
        "user",
        "tool",
        "system",
        "data",
    ]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=8,
)
_FIELDS = [
    "tools",
    "tool_choice",
    "response_format",
    "n",
    "max_tokens",
    "stream",
    "stream_options",
    "routing",
    "stop",
    "reasoning_effort",
]
_MESSAGES = st.fixed_dictionaries(
    {"role": _WORDS}, optional=dict.fromkeys(["content", "tool_calls", "tool_call_id"], _VALUES)
)


def test_no_body_causes_a_500(start):
    quirks = {"reasoning": True, "thought_signatures": True, "max_tool_call_id": 9, "single_system_message": True}
    gateway = start(**dict.fromkeys(("small", "medium", "large"), quirks))

    @settings(max_examples=300, suppress_health_check=list(HealthCheck))
    @given(st.lists(_MESSAGES, min_size=1, max_size=3), st.dictionaries(st.sampled_from(_FIELDS), _VALUES, max_size=2))
    def check(messages, fields):
        assert gateway.chat(messages=messages, **fields).status_code in (200, 400)

    check()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example:8000"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:9", "content-type": "Application/JSON; charset=utf-8"}, 200),
    ],
)
def test_without_a_key_web_pages_cannot_spend(gateway, upstream, headers, status):
    assert gateway.chat(headers=headers).status_code == status
    assert len(upstream.calls) == (status == 200)


def test_with_a_key_only_its_holder_gets_in(start):
    gateway = start(key="gateway-key")
    assert gateway.chat().status_code == 401
    assert gateway.chat(headers={"authorization": "Bearer wrong"}).status_code == 401
    assert gateway.http.get("/v1/models").status_code == 401
    assert gateway.http.get("/healthz").status_code == 200
    assert gateway.chat(headers={"authorization": "Bearer gateway-key", "host": "llm.example"}).status_code == 200


def test_callers_credentials_and_addresses_go_nowhere(start, upstream, monkeypatch):
    monkeypatch.setenv("LARGE_API_KEY", "provider-key")
    gateway = start(large={"api_key_env": "LARGE_API_KEY"})
    own = {"authorization": "Bearer MINE", "cookie": "a=MINE", "x-api-key": "MINE", "openai-organization": "MINE"}
    for model in ("large", "small"):
        gateway.chat(model=model, headers=own, api_key="MINE", api_base=f"{upstream.url}/MINE")
    assert [call.headers.get("authorization") for call in upstream.calls] == ["Bearer provider-key", None]
    assert "MINE" not in repr(upstream.calls)


@pytest.mark.parametrize("stream", [False, True])
def test_fault_28_keys_reach_no_response_or_log_and_prompts_no_log(start, upstream, monkeypatch, caplog, stream):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("LARGE_API_KEY", "sk-CANARY-header")
    gateway = start(large={"base_url": f"{upstream.url}?key=CANARY-query", "api_key_env": "LARGE_API_KEY"})
    echo = f"bad keys CANARY-query and sk-CANARY-header for {HARD}"
    failures = [
        error(400, echo, code="CANARY-query", param="sk-CANARY-header"),
        error(500, echo),
        error(401, "Incorrect key: sk-CANARY***"),
        Stream(chunk(content="Hi"), error(500, echo).body),
        Stream(Stream.CUT),
    ]
    upstream.script("large", *failures)
    responses = [gateway.chat(model="large", stream=stream) for _ in failures]
    assert [call.query for call in upstream.calls] == [{"key": "CANARY-query"}] * len(failures)
    assert all("error" in response.text for response in responses)
    assert "CANARY" not in repr([(response.text, response.headers) for response in responses]) + caplog.text
    assert "large failed" in caplog.text
    assert "manifold" not in caplog.text
