import socket
import time
from email.utils import formatdate

import httpx
import pytest

from app.upstreams.failures import Fault, classify
from tests.support.data import HARD
from tests.support.gateway import eventually, user
from tests.support.upstream import Reply, Stream, chunk, completion, error


@pytest.mark.parametrize(
    "failure",
    [
        error(500),
        error(429),
        error(401),
        error(404, code="model_not_found"),
        Reply({"error": {"code": 502, "message": "model down"}}),
        Reply("<html>Bad gateway</html>"),
        Reply({"choices": []}),
        Reply({"choices": [{"message": {"tool_calls": [7]}}]}),
        Reply({}, 307, {"location": "/elsewhere"}),
    ],
)
def test_a_failing_model_gives_way_and_is_rested(gateway, upstream, failure):
    upstream.script("large", failure)
    assert [gateway.chat().json()["model"] for _ in range(2)] == ["medium", "medium"]
    assert upstream.models_called == ["large", "medium", "medium"]
    assert gateway.route().json()["model"] == "medium"


def test_an_unreachable_model_gives_way(start):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        gateway = start(large={"base_url": f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"})
        assert gateway.chat().headers["x-carrot-failed"] == "large=unavailable"


def test_a_callers_own_400_is_returned_and_rests_nothing(gateway, upstream):
    upstream.script("large", error(400, "temperature is too high", param="temperature", code="invalid_value"))
    response = gateway.chat()
    assert response.status_code == 400
    expected = {"message": "temperature is too high", "param": "temperature", "code": "invalid_value"}
    assert response.json()["error"] == expected | {"type": "invalid_request_error"}
    assert gateway.chat().json()["model"] == "large"
    assert upstream.models_called == ["large", "large"]


def test_a_feature_that_one_model_lacks_tries_another_and_rests_nothing(gateway, upstream):
    upstream.script("large", error(400, "this model does not support tools"))
    assert [gateway.chat().json()["model"] for _ in range(2)] == ["medium", "large"]


def test_a_rested_model_comes_back(gateway, upstream):
    upstream.script("large", error(429, headers={"retry-after-ms": "200"}))
    assert gateway.chat().json()["model"] == "medium"
    assert eventually(lambda: gateway.chat().json()["model"] == "large")


@pytest.mark.parametrize("shared", [{"quota": "team"}, {"upstream_model": "large"}])
def test_fault_17_deployments_that_share_a_quota_rest_together(start, upstream, shared):
    gateway = start(large=shared, medium=shared)
    upstream.script("large", error(429, headers={"retry-after": "20"}))
    assert gateway.chat().json()["model"] == "small"
    assert upstream.models_called == ["large", "small"]
    assert 10 < int(gateway.chat(model="medium").headers["retry-after"]) <= 20


def test_fault_17_attempts_and_time_are_bounded(start, upstream):
    upstream.default = lambda _: error(500)
    assert start(limits={"max_attempts": 2}).chat().status_code == 502
    assert len(upstream.calls) == 2
    upstream.default = lambda _: Reply(completion(), delay=600)
    assert start(limits={"total_seconds": 0.2}).chat().status_code == 504


def test_a_hung_model_leaves_time_for_the_next(start, upstream):
    upstream.script("large", Reply(completion(), delay=600))
    assert start(limits={"first_output_seconds": 1}).chat().json()["model"] == "medium"


def test_fault_18_when_all_rest_the_caller_hears_the_soonest(gateway, upstream):
    for model, seconds in (("large", "300"), ("medium", "12"), ("small", "100")):
        upstream.script(model, error(429, headers={"retry-after": seconds}))
    assert gateway.chat().status_code == 429
    response = gateway.chat()
    assert response.status_code == 429
    assert 5 < int(response.headers["retry-after"]) <= 12
    assert len(upstream.calls) == 3


@pytest.mark.parametrize(
    ("routing", "tried"), [({"fallback": False}, ["large"]), ({"models": ["large", "small"]}, ["large", "small"])]
)
def test_fault_19_restrictions_hold_on_every_retry(gateway, upstream, routing, tried):
    upstream.default = lambda _: Stream(chunk(role="assistant"), Stream.CUT)
    assert gateway.chat(stream=True, routing=routing).status_code == 502
    assert upstream.models_called == tried


def test_fault_21_a_caller_who_leaves_cancels_the_call_and_starts_no_other(gateway, upstream):
    upstream.script("large", Reply(completion(), delay=600))
    with pytest.raises(httpx.ReadTimeout):
        gateway.http.post("/v1/chat/completions", json={"model": "auto", "messages": user(HARD)}, timeout=1)
    eventually(lambda: upstream.calls[0].abandoned)
    [attempt] = gateway.record().attempts
    assert (attempt.outcome, attempt.usage.estimated) == ("cancelled", True)
    assert attempt.cost > 0
    assert upstream.models_called == ["large"]


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (429, {"error": {"code": "slow_down"}}, Fault.RATE_LIMITED),
        (429, {"error": {"message": "Request too large: token limit per minute"}}, Fault.RATE_LIMITED),
        (429, {"error": {"type": "insufficient_quota"}}, Fault.OUT_OF_CREDIT),
        (429, {"error": {"code": "project_spend_limit_exceeded"}}, Fault.OUT_OF_CREDIT),
        (400, {"error": {"message": "Your credit balance is too low"}}, Fault.OUT_OF_CREDIT),
        (200, {"error": {"code": 402, "message": "top up"}}, Fault.OUT_OF_CREDIT),
        (200, {"error": {"code": 408, "message": "slow"}}, Fault.TIMEOUT),
        (200, {"error": {"type": "invalid_request_error", "message": "no"}}, Fault.BAD_REQUEST),
        (403, {"error": {"code": 403, "message": "flagged by moderation"}}, Fault.BAD_REQUEST),
        (400, [{"error": {"code": 400, "message": "API key not valid"}}], Fault.KEY_REFUSED),
        (400, [{"error": {"message": "The input token count (9) exceeds the maximum"}}], Fault.CONTEXT_OVERFLOW),
        (400, {"error": {"code": "context_length_exceeded"}}, Fault.CONTEXT_OVERFLOW),
        (500, {"error": {"code": 500, "type": "exceed_context_size_error"}}, Fault.CONTEXT_OVERFLOW),
        (400, {"object": "error", "message": "maximum context length is 9"}, Fault.CONTEXT_OVERFLOW),
        (400, {"error": {"message": "tool_calls[0].id: string too long"}}, Fault.BAD_REQUEST),
        (503, {"error": "Loading model"}, Fault.UNAVAILABLE),
    ],
)
def test_a_failure_is_judged_by_its_body(status, body, fault):
    assert classify(status, body, {}).fault is fault


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "0.5"}, 0.5),
        ({"retry-after": "1e99"}, 3600),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert classify(429, {}, headers).retry_after == seconds


def test_retry_after_as_a_date():
    assert 80 < classify(429, {}, {"retry-after": formatdate(time.time() + 100, usegmt=True)}).retry_after <= 100
