"""How a request steers the choice, and which models may answer it."""

import base64
import random
from dataclasses import replace

import pytest

from tests.support.data import EASY, HARD
from tests.support.gateway import TOOLS, user
from tests.support.upstream import error, tool_call

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}


def words(count):
    return "word " * count


@pytest.mark.parametrize(
    ("fields", "header", "expected"),
    [
        ({"cost_weight": 0.1, "model": "auto:0.3"}, "0.2", 0.1),
        ({"cost_weight": 0, "model": "auto:0.3"}, "0.2", 0),
        ({"model": "auto:0.3"}, "0.2", 0.2),
        ({"model": "auto:0.3"}, None, 0.3),
        ({"model": "auto:quality"}, None, 0),
        ({"model": "auto:balanced"}, None, 0.5),
        ({"model": "auto:cheap"}, None, 1),
        ({"model": "old"}, None, 0.7),
        ({"model": "gpt-anything"}, None, 0.9),
        ({}, None, 0.7),
    ],
)
def test_the_first_weight_found_wins(start, fields, header, expected):
    gateway = start(cost_weight=0.7, aliases={"old": "auto", "gpt-*": "auto:0.9"})
    headers = {"X-Cost-Weight": header} if header else None
    assert gateway.route(headers=headers, **fields).json()["cost_weight"] == expected


def test_a_named_model_gets_the_request_and_no_other_does(gateway, upstream):
    assert gateway.chat(model="small").json()["model"] == "small"
    upstream.script("small", error(500))
    failed = gateway.chat(model="small")
    assert failed.status_code == 502
    assert "x-should-retry" not in failed.headers, "the SDK's retries are this caller's only ones"
    assert gateway.chat(model="small").status_code == 200, "one failure must not lock its callers out"
    assert upstream.models_called == ["small"] * 3


def test_an_unrouted_model_answers_only_by_name(start, upstream):
    judge = {"name": "judge", "base_url": upstream.url, "routed": False, "input_per_mtok": 0, "output_per_mtok": 0}
    gateway = start(more=[judge | {"context_window": 9000}])
    assert gateway.chat(cost_weight=1).json()["model"] == "small"
    assert gateway.chat(model="judge").json()["model"] == "judge"


def test_route_shows_every_candidate_and_why_others_are_out(start, upstream):
    gateway = start(small={"tools": False})
    shown = gateway.route(tools=TOOLS).json()
    assert shown["model"] == "large"
    assert [(each["model"], each["assumed"]) for each in shown["candidates"]] == [("large", False), ("medium", False)]
    assert shown["candidates"][0]["quality"] > shown["candidates"][1]["quality"]
    assert shown["excluded"] == [{"model": "small", "code": "unsupported_request", "reason": "does not support tools"}]
    assert upstream.calls == []


def test_a_placed_model_is_shown_as_assumed(start, upstream):
    new = {"name": "new", "base_url": upstream.url, "like": "large", "input_per_mtok": 2, "output_per_mtok": 2}
    gateway = start(more=[new | {"context_window": 9000}])
    first = gateway.route().json()["candidates"][0]
    assert (first["model"], first["basis"]) == ("new", "assumed, not measured: like large")
    assert gateway.chat().headers["x-carrot-prediction"] == "assumed"


@pytest.mark.parametrize(
    ("routing", "weight", "expected"),
    [
        ({"models": ["small", "medium"]}, 0, "medium"),
        ({"max_cost": 0.0005}, 0, "small"),
        ({"min_quality": 0.7}, 1, "large"),
    ],
)
def test_routing_constraints(gateway, routing, weight, expected):
    assert gateway.chat(routing=routing, cost_weight=weight).json()["model"] == expected


@pytest.mark.parametrize(
    ("model", "routing"),
    [("auto", {"max_cost": 1e-9}), ("large", {"max_cost": 1e-9}), ("large", {"models": ["small"]})],
)
def test_constraints_that_nothing_meets_are_refused(gateway, upstream, model, routing):
    response = gateway.chat(model=model, routing=routing)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "no_eligible_model")
    assert upstream.calls == []


def test_fault_12_tools_and_schemas_choose_the_model_and_are_never_dropped(start, upstream):
    gateway = start(large={"tools": False}, medium={"json_schema": False})
    assert gateway.chat(tools=TOOLS).json()["model"] == "medium"
    assert gateway.chat(tools=TOOLS, response_format=SCHEMA).json()["model"] == "small"
    assert (upstream.calls[1].body["tools"], upstream.calls[1].body["response_format"]) == (TOOLS, SCHEMA)


def test_fault_13_a_fallback_skips_a_window_that_is_too_small(start, upstream):
    gateway = start(medium={"context_window": 8000}, small={"context_window": 128_000})
    upstream.script("large", error(429))
    assert gateway.chat(words(10_000) + HARD).json()["model"] == "small"
    assert upstream.models_called == ["large", "small"]


@pytest.mark.parametrize(
    "fields",
    [{"max_tokens": 8000}, {"tools": [{"type": "function", "function": {"name": "f", "description": words(9000)}}]}],
)
def test_fault_13_the_fit_counts_tools_and_requested_output(start, fields):
    gateway = start(large={"context_window": 8000})
    assert gateway.chat().json()["model"] == "large"
    assert gateway.chat(**fields).json()["model"] == "medium"


def test_fault_14_overflow_in_the_upstreams_own_words_moves_to_a_larger_window(start, upstream):
    gateway = start(large={"context_window": 9000}, medium={"context_window": 9000}, small={"context_window": 99_000})
    overflow = error(400, "This model's maximum context length is 20 tokens")
    upstream.script("large", overflow, overflow)
    assert gateway.chat().json()["model"] == "small"
    upstream.script("small", error(400, "the prompt is too long"))
    response = gateway.chat()
    assert (response.status_code, response.json()["error"]["code"]) == (400, "context_length_exceeded")
    assert upstream.models_called == ["large", "small"] * 2
    assert all(call.body["messages"] == user(HARD) for call in upstream.calls)


def test_fault_14_no_window_fits(start, upstream):
    gateway = start(**{name: {"context_window": 100} for name in ("small", "medium", "large")})
    assert gateway.chat(words(500)).json()["error"]["code"] == "context_length_exceeded"
    assert upstream.calls == []


def test_fault_14_a_server_that_would_cut_the_prompt_is_not_sent_it_even_by_name(start, upstream):
    gateway = start(small={"provider": "ollama", "context_window": 100})
    assert gateway.chat(words(500), model="small").json()["error"]["code"] == "context_length_exceeded"


def test_fault_15_a_long_prompt_is_forwarded_and_priced_whole(gateway, upstream):
    prompt = words(24_000) + "\n\n" + HARD
    response = gateway.chat(prompt)
    assert upstream.calls[0].body["messages"] == user(prompt)
    assert float(response.headers["x-carrot-predicted-cost"]) == pytest.approx(24_000 * 5e-6, rel=0.2)
    assert float(response.headers["x-carrot-predicted-quality"]) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("slow", [False, True])
def test_fault_15_a_failed_prediction_falls_back_to_an_eligible_model(start, profile, caplog, slow):
    class Broken:
        def predict(self, texts):
            raise RuntimeError(f"cannot read {texts}")

    Broken.slow = slow
    response = start(profile=replace(profile, predictor=Broken()), large={"tools": False}).chat(tools=TOOLS)
    assert (response.json()["model"], response.headers["x-carrot-reason"]) == ("medium", "prediction_failed")
    assert "RuntimeError" in caplog.text
    assert "manifold" not in caplog.text


def test_the_question_counts_and_the_system_prompt_does_not(gateway):
    behind = [{"role": "system", "content": HARD * 50}, *user(EASY)]
    qualities = [
        {each["model"]: each["quality"] for each in gateway.route(messages=messages).json()["candidates"]}
        for messages in (behind, user(EASY))
    ]
    assert qualities[0] == qualities[1]


def test_fault_26_parts_route_like_plain_text(start):
    gateway = start(small={"images": True})
    assert gateway.route([{"type": "text", "text": EASY}]).json() == gateway.route(EASY).json()
    assert gateway.chat([IMAGE]).status_code == 200
    calling = {"role": "assistant", "content": None, "tool_calls": [tool_call("a")]}
    assert gateway.chat(
        messages=[*user(EASY), calling, {"role": "tool", "tool_call_id": "a", "content": "x"}]
    ).is_success


def test_fault_27_a_large_image_is_not_counted_as_text(start, upstream):
    gateway = start(large={"images": True, "context_window": 4000})
    data = base64.b64encode(random.Random(0).randbytes(450_000)).decode()
    content = [
        {"type": "text", "text": HARD},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
    ]
    assert gateway.chat(content).json()["model"] == "large"
    assert upstream.calls[0].body["messages"] == user(content)


def test_fault_36_only_vision_models_get_images_even_as_fallbacks(start, upstream):
    question = [{"type": "text", "text": "what is this?"}, IMAGE]
    gateway = start(small={"images": False}, large={"images": True})
    upstream.script("large", error(500))
    assert gateway.chat(question, cost_weight=1).status_code == 502
    assert upstream.models_called == ["large"]

    refused = start(**{name: {"images": False} for name in ("small", "medium", "large")}).chat(question)
    assert refused.status_code == 400
    assert "does not support images" in refused.json()["error"]["message"]


def test_a_model_of_unknown_vision_is_tried_when_none_is_known_to_have_it(start):
    assert start(large={"images": False}, medium={"images": False}).chat([IMAGE]).json()["model"] == "small"
