"""Real processes, PostgreSQL and Valkey."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from models.profile import train_profile
from models.profile_file import save_profile
from tests.support.data import HARD, made_up_outcomes
from tests.support.gateway import CARROT, TOOLS, eventually, serving, text_of, user
from tests.support.upstream import Reply, Stream, chunk, completion, error, streamed, tool_call


def test_two_replicas_share_keys_rates_tool_loops_and_the_ledger(config_file, postgres, valkey, upstream, tmp_path):
    command = [CARROT, "serve", "--config", config_file(database_url=postgres.new_database(), valkey_url=valkey.url)]

    def replica(name):
        return serving(
            command, tmp_path / f"{name}.log", CARROT_API_KEY="operators", CARROT_STATE_DIR=str(tmp_path / name)
        )

    with replica("a") as first, replica("b") as second:
        key = first.new_key(budget=5, requests_per_minute=2)
        eventually(lambda: second.route(headers=key).is_success)
        upstream.script("small", completion(None, tool_calls=[tool_call("a")]))
        message = first.chat(model="small", tools=TOOLS, headers=key).json()["choices"][0]["message"]
        history = [*user(HARD), message, {"role": "tool", "tool_call_id": "a", "content": "sunny"}]
        assert second.chat(messages=history, headers=key).json()["model"] == "small"
        assert first.chat(headers=key).status_code == 429
        eventually(lambda: [row["status"] for row in second.rows()] == ["answered", "answered", "refused"])


def test_sigterm_lets_a_stream_finish_and_charges_one_that_outlasts_the_drain(config_file, upstream, tmp_path, start):
    upstream.script("large", Stream(chunk(content="Hel"), 1, *streamed("lo").steps))
    upstream.script("small", Stream(chunk(content="Hel"), 600))
    command = [CARROT, "serve", "--config", config_file(limits={"drain_seconds": 4})]
    with serving(command, tmp_path / "log") as gateway, ThreadPoolExecutor() as callers:
        short, endless = (callers.submit(gateway.chat, model=model, stream=True) for model in ("large", "small"))
        eventually(lambda: len(upstream.calls) == 2)
        gateway.process.terminate()
        assert text_of(short.result()) == "Hello"
        assert "shutting_down" in endless.result().text
        gateway.process.wait()
    assert sorted((row["model"], row["status"]) for row in start().rows()) == [
        ("large", "answered"),
        ("small", "cancelled"),
    ]


def test_configuration_and_profile_reload_and_bad_ones_leave_the_old_serving(
    config_file, profile_path, upstream, tmp_path
):
    profile, log = shutil.copy(profile_path, tmp_path / "live.profile"), tmp_path / "log"
    config = config_file(profile=str(profile))
    upstream.script("large", Stream(chunk(content="Hel"), 5, *streamed("lo").steps))
    with serving([CARROT, "serve", "--config", config], log) as gateway, ThreadPoolExecutor() as caller:
        under_way = caller.submit(gateway.chat, stream=True)
        eventually(lambda: upstream.calls)
        config_file(profile=str(profile), aliases=["old"])
        eventually(lambda: gateway.chat(model="old").is_success)
        assert text_of(under_way.result()) == "Hello"

        profile.write_bytes(b"half a file")
        eventually(lambda: "is damaged" in log.read_text())
        assert gateway.chat(model="old").json()["model"] == "large"
        outcomes = made_up_outcomes()
        save_profile(train_profile(replace(outcomes, scores=outcomes.scores[:, ::-1])), profile)
        eventually(lambda: gateway.chat().json()["model"] == "small")

        config.write_text("models: oops")
        eventually(lambda: "models: Input should be a valid list" in log.read_text())
        assert gateway.chat(model="old").json()["model"] == "small"


def test_a_models_deployments_share_its_load_and_cover_for_each_other(start, upstream, monkeypatch):
    monkeypatch.setenv("FIRST_API_KEY", "first-key")
    gateway = start(
        large={"api_key_env": "FIRST_API_KEY", "also_at": [{"base_url": upstream.url, "upstream_model": "spare"}]}
    )
    assert {gateway.chat().json()["model"] for _ in range(40)} == {"large"}
    keys = {(call.body["model"], call.headers.get("authorization")) for call in upstream.calls}
    assert keys == {("large", "Bearer first-key"), ("spare", None)}

    upstream.reset()
    upstream.default = lambda body: error(500) if body["model"] == "large" else completion()
    assert {gateway.chat(model="large").status_code for _ in range(40)} == {200}
    assert upstream.models_called.count("large") <= 2
    health = {each["deployment"]: each["state"] for each in gateway.get("/v1/overview").json()["health"]}
    assert (health["large#1"], health["large#2"]) == ("failing", "healthy")


def test_overload_is_refused_with_a_retry_after(start, upstream):
    gateway = start(limits={"max_in_flight": 2})
    upstream.script("large", *[Reply(completion(), delay=2)] * 2)
    with ThreadPoolExecutor() as callers:
        slow = [callers.submit(gateway.chat) for _ in range(2)]
        eventually(lambda: len(upstream.calls) == 2)
        refused = gateway.chat()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert gateway.get("/healthz").is_success
    assert [each.result().status_code for each in slow] + [gateway.chat().status_code] == [200] * 3
