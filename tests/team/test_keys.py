import json
import sqlite3
import threading
import time

import pytest

from app.keys.policy import period_at
from routers.pacing import paced_weight
from tests.support.gateway import TOOLS, bearer, carrot, eventually
from tests.support.upstream import error


def test_the_admin_api_creates_lists_and_revokes_and_stores_only_a_hash(start, database_url, database):
    first, second = (start(key="operators", database_url=database_url) for _ in range(2))
    team = first.new_key(budget=5, period="day")
    assert first.chat(headers=team).status_code == 200
    eventually(lambda: second.chat(headers=team).status_code == 200)
    [listed] = first.get("/admin/keys").json()["data"]
    assert (listed["name"], listed["budget"], listed["revoked"]) == ("team", 5, None)
    with database(database_url).connect() as connection:
        stored = repr(connection.exec_driver_sql("SELECT * FROM keys").all())
    assert team["authorization"].split()[1] not in stored + repr(listed)

    assert first.http.delete("/admin/keys/team", headers=bearer("operators")).status_code == 200
    assert first.chat(headers=team).status_code == 401
    eventually(lambda: second.chat(headers=team).status_code == 401)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"name": "a b"}, "name"),
        ({"name": "operator"}, "operator"),
        ({"name": "a", "budget": -1}, "budget"),
        ({"name": "a", "pace": True}, "pace needs a budget"),
        ({"name": "a", "models": ["nope"]}, "'nope'"),
        ({"name": "a", "bugdet": 1}, "bugdet"),
    ],
)
def test_a_bad_key_is_refused_with_its_cause(team, wanted, cause):
    response = team.http.post("/admin/keys", json=wanted, headers=bearer("operators"))
    assert (response.status_code, cause in response.json()["error"]["message"]) == (400, True)


def test_a_keyless_gateway_cannot_lock_its_operator_out(gateway):
    assert gateway.http.post("/admin/keys", json={"name": "a"}).json()["error"]["code"] == "admin_key_first"


def test_only_admins_reach_admin_functions_and_others_requests(team):
    mine, theirs, admin = team.new_key("mine"), team.new_key("theirs"), team.new_key("boss", admin=True)
    request_id = team.chat(headers=theirs).headers["x-carrot-request-id"]
    team.chat(headers=mine)
    for method, path in (
        ("GET", "/admin/keys"),
        ("POST", "/admin/keys"),
        ("DELETE", "/admin/keys/theirs"),
        ("GET", "/metrics"),
    ):
        assert team.http.request(method, path, json={"name": "x"}, headers=mine).status_code == 403
        assert team.http.request(method, path).status_code == 401
    assert [row["key"] for row in team.rows(mine)] == ["mine"]
    assert sum(row["requests"] for row in team.get("/v1/overview", mine).json()["spend"]) == 1
    assert [team.get(f"/v1/requests/{request_id}", key).status_code for key in (mine, theirs, admin)] == [404, 200, 200]
    assert len(team.rows(admin)) == 2


def test_a_request_can_only_narrow_its_keys_models(team, upstream):
    key = team.new_key(models=["small", "medium"])
    assert team.chat(headers=key, routing={"models": ["large", "small"]}).json()["model"] == "small"
    assert team.chat(headers=key, routing={"models": ["large"]}).status_code == 400
    assert team.chat(headers=key, model="large").status_code == 403
    upstream.default = lambda _: error(500)
    assert team.chat(headers=key).status_code == 502
    assert "large" not in upstream.models_called + [model["id"] for model in team.get("/v1/models", key).json()["data"]]


def test_a_keys_weight_is_a_default_within_bounds(team):
    key = team.new_key(cost_weight=0.6, min_cost_weight=0.4, max_cost_weight=0.8)
    asked = ({}, {"cost_weight": 0}, {"model": "auto:1"}, {"cost_weight": 0.5})
    assert [team.route(headers=key, **each).json()["cost_weight"] for each in asked] == [0.6, 0.4, 0.8, 0.5]


@pytest.mark.parametrize(
    "field",
    [
        {"models": ["dear"]},
        {"service_tier": "priority"},
        {"web_search_options": {}},
        {"tools": [{"type": "web_search"}]},
        {"n_predict": -1},
    ],
)
def test_fields_that_change_the_price_are_refused_for_keys_and_flagged_for_the_operator(team, upstream, field):
    key = team.new_key()
    assert team.chat(headers=key, **field).json()["error"]["code"] == "unpriced_field"
    assert team.chat(headers=key, service_tier="auto", tools=TOOLS).status_code == 200
    assert team.chat(headers=bearer("operators"), **field).status_code == 200
    assert [row["estimated"] for row in team.rows()] == [False, True]


@pytest.mark.parametrize("counted_in", ["the database", "valkey", "the database while valkey is away"])
def test_rate_limits_hold_across_workers(start, valkey, database_url, counted_in):
    shared = {"database_url": database_url, "valkey_url": None if counted_in == "the database" else valkey.url}
    if "away" in counted_in:
        valkey.close()
    first = start(key="operators", **shared)
    by_requests, by_tokens = first.new_key("a", requests_per_minute=5), first.new_key("b", tokens_per_minute=1000)
    workers = [first, start(key="operators", **shared)] * 4
    answers = [worker.chat(headers=by_requests) for worker in workers]
    assert [answer.status_code for answer in answers] == [200] * 5 + [429] * 3
    assert 0 < int(answers[-1].headers["retry-after"]) <= 60
    assert [worker.chat("word " * 400, headers=by_tokens, max_tokens=10).status_code for worker in workers[:3]] == [
        200,
        200,
        429,
    ]
    assert first.chat("word " * 4000, headers=by_tokens).headers["x-should-retry"] == "false"


def test_a_busy_sqlite_does_not_lift_a_rate_limit(start, tmp_path):
    gateway = start(key="operators", database_url=f"sqlite:///{tmp_path / 'busy.db'}")
    key = gateway.new_key("a", requests_per_minute=1)
    assert gateway.chat(headers=key).status_code == 200
    writer = sqlite3.connect(tmp_path / "busy.db", check_same_thread=False)
    writer.execute("BEGIN IMMEDIATE")
    threading.Timer(1.5, writer.close).start()
    assert gateway.chat(headers=key).status_code == 429


def test_the_command_line_makes_the_same_keys(config_file, start):
    config = config_file()
    made = carrot("keys", "create", "team", "--config", config, "--budget", 2.5, "--model", "small", "--json")
    assert start().chat(headers=bearer(json.loads(made.stdout)["key"])).json()["model"] == "small"
    assert "of 2.5 this month" in carrot("keys", "list", "--config", config).stdout
    assert "already" in carrot("keys", "create", "team", "--config", config).stderr
    assert "budget" in carrot("keys", "create", "other", "--config", config, "--budget", "nan").stderr
    carrot("keys", "revoke", "team", "--config", config)
    assert json.loads(carrot("keys", "list", "--config", config, "--json").stdout)[0]["revoked"]


def test_periods_are_utc_days_and_months():
    noon_of_new_years_eve = 1798718400
    assert period_at("day", noon_of_new_years_eve) == ("2026-12-31", 0.5, 43_200)
    assert period_at("month", noon_of_new_years_eve) == ("2026-12", 30.5 / 31, 43_200)


def test_pacing_raises_the_weight_only_when_spending_is_ahead():
    assert paced_weight(0.3, spent=0.4, elapsed=0.5) == 0.3
    assert 0.3 < paced_weight(0.3, 0.52, 0.5) < paced_weight(0.3, 0.6, 0.5) < paced_weight(0.3, 0.7, 0.5) == 1


def test_a_paced_key_that_has_spent_ahead_gets_cheaper_models(team, database):
    key = team.new_key(budget=1000, pace=True)
    assert team.chat(headers=key).json()["model"] == "large"
    team.rows()
    with database().begin() as connection:
        connection.exec_driver_sql(
            f"UPDATE spend SET settled = {1000 * (period_at('month', time.time()).elapsed + 0.3)}"
        )
    eventually(lambda: team.route(headers=key).json()["model"] == "small")
