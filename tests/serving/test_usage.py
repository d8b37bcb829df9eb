import pytest

from tests.support.gateway import events_of
from tests.support.upstream import DONE, Stream, chunk, completion, error, streamed

CACHE_PRICES = {"input_per_mtok": 2, "cache_read_per_mtok": 0.2, "cache_write_per_mtok": 2.5, "output_per_mtok": 10}
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


def test_fault_6_a_real_count_beside_a_choice_is_kept(gateway, upstream):
    usage = {"prompt_tokens": 2852, "completion_tokens": 2}
    upstream.script("large", Stream(chunk(content="Hi"), chunk(finish="stop", usage=usage), DONE))
    assert events_of(gateway.chat(**WITH_USAGE))[-2]["usage"] == usage | {"total_tokens": 2854}
    assert gateway.record().cost == pytest.approx((2852 * 5 + 2 * 20) / 1e6)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_fault_7_missing_counts_are_estimated_with_the_tools(gateway, upstream, usage):
    upstream.default = lambda body: (
        streamed("Hello there", usage=usage) if body.get("stream") else completion(usage=usage)
    )
    prompt = "The quick brown fox jumps over the dog. " * 1000
    tools = [{"type": "function", "function": {"name": "f", "description": prompt[:8000]}}]
    plain = gateway.chat(prompt).json()["usage"]
    with_tools = events_of(gateway.chat(prompt, tools=tools, **WITH_USAGE))[-2]["usage"]
    assert plain["estimated"] and with_tools["estimated"]
    assert plain["prompt_tokens"] == pytest.approx(9000, rel=0.2)
    assert with_tools["prompt_tokens"] - plain["prompt_tokens"] == pytest.approx(1800, rel=0.2)
    assert plain["completion_tokens"] > 0


def test_fault_8_a_fallback_is_named_and_priced_as_itself(gateway, upstream):
    upstream.script("large", error(500))
    response = gateway.chat()
    assert response.json()["model"] == response.headers["x-carrot-model"] == "medium"
    assert float(response.headers["x-carrot-cost"]) == pytest.approx((11 * 1 + 7 * 4) / 1e6)
    assert (response.headers["x-carrot-failed"], response.headers["x-carrot-reason"]) == ("large=unavailable", "ranked")


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "fault_11"])
@pytest.mark.parametrize(
    ("usage", "prompt_tokens", "cost"),
    [
        pytest.param(
            {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}},
            1000,
            0.00156,
            id="fault_9",
        ),
        pytest.param(
            {"input_tokens": 10, "cache_creation_input_tokens": 1000, "output_tokens": 100},
            1010,
            0.00352,
            id="fault_10",
        ),
        pytest.param(
            {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_cache_hit_tokens": 800},
            1000,
            0.00156,
            id="deepseek",
        ),
        pytest.param({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 110}, 10, 0.00102, id="gemini"),
    ],
)
def test_cached_and_hidden_tokens_are_priced(start, upstream, stream, usage, prompt_tokens, cost):
    gateway = start(large=CACHE_PRICES)
    upstream.script("large", streamed("Hi", usage=usage) if stream else completion(usage=usage))
    shown = events_of(gateway.chat(**WITH_USAGE))[-2] if stream else gateway.chat().json()
    assert shown["usage"]["prompt_tokens"] == prompt_tokens
    assert gateway.record().cost == pytest.approx(cost)
