import pytest

from app.upstreams.speeds import Speeds
from tests.support.data import EASY, HARD
from tests.support.gateway import user
from tests.support.upstream import Reply, completion, error

CONTEXT = [{"role": "system", "content": "word " * 20_000}]
CACHING = {"large": {"cache_read_per_mtok": 0.05}, "medium": {"cache_read_per_mtok": 0.1}}


def answered(question, answer="Hello"):
    return [*CONTEXT, *user(question), {"role": "assistant", "content": answer}]


@pytest.fixture
def long_prompts(upstream):
    upstream.default = lambda _: completion(usage={"prompt_tokens": 19_000, "completion_tokens": 5})


def cost_of(gateway, model, messages, headers=None):
    return next(
        each["cost"]
        for each in gateway.route(messages=messages, headers=headers).json()["candidates"]
        if each["model"] == model
    )


@pytest.mark.parametrize("follow_up", ["ok, apply it", "What is 2 plus 3? Answer now."])
def test_fault_22_a_follow_up_is_as_hard_as_its_question(gateway, follow_up):
    def choice(messages):
        return gateway.route(messages=messages, cost_weight=0.3).json()["candidates"]

    assert choice([*answered(HARD), *user(follow_up)])[0]["quality"] == choice([*CONTEXT, *user(HARD)])[0]["quality"]
    assert choice([*answered(HARD), *user(EASY)])[0]["model"] != "large"


@pytest.mark.usefixtures("long_prompts")
def test_fault_22_a_warm_cache_is_a_reason_to_stay_but_a_gain_is_a_reason_to_switch(start):
    gateway = start(cost_weight=0.3, **CACHING)
    easy_next = [*answered(HARD), *user(EASY)]
    assert gateway.route(messages=easy_next).json()["model"] != "large"
    assert gateway.chat(messages=[*CONTEXT, *user(HARD)]).json()["model"] == "large"
    assert gateway.route(messages=easy_next).json()["model"] == "large"
    assert (
        cost_of(gateway, "large", easy_next)
        < cost_of(gateway, "large", [*answered(HARD, "Another chat"), *user(EASY)]) / 10
    )

    gateway.chat(messages=[*CONTEXT, *user(EASY)], model="medium")
    assert gateway.route(messages=[*answered(EASY), *user(HARD)], cost_weight=0.1).json()["model"] == "large"


@pytest.mark.usefixtures("long_prompts")
def test_fault_37_a_title_request_neither_follows_nor_moves_its_conversation(start):
    gateway = start(cost_weight=0.3, **CACHING)
    gateway.chat(messages=[*CONTEXT, *user(HARD)])
    title = gateway.chat(f"Give this chat a title:\n\nuser: {HARD}\nassistant: Hello", cost_weight=1)
    assert (title.json()["model"], title.headers["x-carrot-reason"]) == ("small", "ranked")
    assert gateway.chat(messages=[*answered(HARD), *user(EASY)]).json()["model"] == "large"


@pytest.mark.usefixtures("long_prompts")
def test_a_conversation_is_known_by_its_header_within_one_key_and_across_replicas(start, valkey, monkeypatch, tmp_path):
    shared = {
        "key": "operators",
        "valkey_url": valkey.url,
        "database_url": f"sqlite:///{tmp_path}/shared.db",
        **CACHING,
    }
    first = start(**shared)
    mine, theirs = (first.new_key(name) | {"x-conversation-id": "42"} for name in ("mine", "theirs"))
    monkeypatch.setenv("CARROT_STATE_DIR", str(tmp_path / "another-machine"))
    second = start(**shared)
    first.chat(messages=[*CONTEXT, *user(HARD)], headers=mine)
    trimmed = [*CONTEXT, *user(EASY)]
    assert cost_of(second, "large", trimmed, mine) < cost_of(second, "large", trimmed, theirs) / 10


@pytest.mark.usefixtures("long_prompts")
def test_a_cache_that_has_expired_counts_for_nothing(start):
    gateway = start(large={"cache_read_per_mtok": 0.05, "cache_seconds": 0})
    gateway.chat(messages=[*CONTEXT, *user(HARD)])
    assert cost_of(gateway, "large", [*answered(HARD), *user(EASY)]) > 0.09


@pytest.mark.usefixtures("long_prompts")
def test_a_conversation_keeps_to_one_deployment_of_its_model(start, upstream):
    gateway = start(large=CACHING["large"] | {"also_at": [{"base_url": upstream.url, "upstream_model": "spare"}]})
    gateway.chat(messages=[*CONTEXT, *user(HARD)])
    for _ in range(12):
        gateway.chat(messages=[*answered(HARD), *user(HARD)])
    assert len(set(upstream.models_called)) == 1


def test_speed_is_a_wait_and_a_rate():
    speeds = Speeds()
    for tokens in (0, 100, 500, 0, 900):
        speeds.observe("model", tokens, 2 + tokens / 50)
    assert speeds.current()["model"] == pytest.approx((2, 0.02), rel=0.02)


def test_max_latency_rules_out_a_model_once_it_is_known_to_be_slow(gateway, upstream):
    upstream.script("large", Reply(completion(usage={"prompt_tokens": 9, "completion_tokens": 3}), delay=0.5))
    assert gateway.chat(routing={"max_latency": 20}).json()["model"] == "large"
    shown = gateway.route(routing={"max_latency": 20}).json()
    assert (shown["model"], "routing.max_latency" in shown["excluded"][0]["reason"]) == ("medium", True)
    assert gateway.route(routing={"max_latency": 20}, max_tokens=3).json()["model"] == "large"


def test_tags_of_a_key_and_of_a_request_hold_on_every_fallback(start, upstream):
    gateway = start(key="operators", small={"tags": ["eu", "local"]}, medium={"tags": ["eu"]})
    key = gateway.new_key(tags=["eu"])
    assert gateway.chat(headers=key, routing={"tags": ["local"]}).json()["model"] == "small"
    assert gateway.chat(headers=key, routing={"tags": ["us"]}).status_code == 400
    assert gateway.chat(headers=key, model="large").status_code == 403
    upstream.reset()
    upstream.default = lambda _: error(500)
    assert gateway.chat(headers=key).status_code == 502
    assert upstream.models_called == ["medium", "small"]
