from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.gateway import CARROT, bearer, eventually, serving, user
from tests.support.upstream import Reply, Stream, chunk, completion, error

# At large's $20 a million tokens, this limit makes a request cost up to ten cents.
TEN_CENTS = {"model": "large", "max_tokens": 4900}


def at_the_limit(body, delay=0):
    return Reply(completion(usage={"prompt_tokens": 20, "completion_tokens": body["max_tokens"]}), delay=delay)


def balance(engine):
    with engine.connect() as connection:
        [(settled, held)] = connection.exec_driver_sql("SELECT settled, held FROM spend").all()
        return settled, round(held, 9), connection.exec_driver_sql("SELECT count(*) FROM holds").scalar()


@pytest.mark.parametrize(("count", "budget", "admitted"), [(50, 1, 10), (8, 0.3, 3)], ids=["fault_30", "fault_31"])
def test_a_new_keys_budget_binds_at_once_across_workers(
    start, upstream, database, database_url, count, budget, admitted
):
    upstream.default = lambda body: at_the_limit(body, delay=0.3)
    first = start(key="operators", database_url=database_url)
    key = first.new_key(budget=budget)
    workers = [first, start(key="operators", database_url=database_url)]
    with ThreadPoolExecutor(count) as callers:
        answers = list(callers.map(lambda index: workers[index % 2].chat(headers=key, **TEN_CENTS), range(count)))
    assert sorted(answer.status_code for answer in answers) == [200] * admitted + [429] * (count - admitted)
    assert len(upstream.calls) == admitted
    engine = database(database_url)
    eventually(lambda: balance(engine) == (pytest.approx(admitted * 0.0981), 0, 0))
    refused = first.chat(headers=key, **TEN_CENTS)
    assert (refused.json()["error"]["code"], refused.headers["x-should-retry"]) == ("insufficient_quota", "false")


def test_what_a_request_did_not_use_is_free_for_the_next(team):
    key = team.new_key(budget=0.15)
    assert [team.chat(headers=key, **TEN_CENTS).status_code for _ in range(10)] == [200] * 10


def test_fault_30_a_dearer_fallback_needs_a_larger_hold(team, upstream):
    key = team.new_key(budget=0.05)
    upstream.script("small", error(500))
    upstream.script("medium", error(500))
    response = team.chat(headers=key, cost_weight=1, max_tokens=4950)
    assert response.headers["x-carrot-failed"] == "small=unavailable, medium=unavailable, large=over_budget"
    assert upstream.models_called == ["small", "medium"]


def test_the_hold_counts_every_choice_and_the_larger_limit_cannot_slip_through(team, upstream):
    key = team.new_key(budget=0.15)
    assert team.chat(headers=key, n=2, **TEN_CENTS).status_code == 429
    team.chat(headers=key, model="large", max_completion_tokens=10, max_tokens=10**6)
    assert (upstream.calls[0].body["max_tokens"], upstream.calls[0].body["max_completion_tokens"]) == (10, 10)


def test_without_a_limit_an_affordable_one_is_sent_and_reported(team, upstream, database):
    upstream.default = at_the_limit
    key = team.new_key(budget=0.1)
    answers = [team.chat(headers=key, model="large") for _ in range(8)]
    assert answers[0].headers["x-carrot-adjusted"] == f"max_tokens={upstream.calls[0].body['max_tokens']}"
    assert 2000 < upstream.calls[0].body["max_tokens"] < 5000
    assert answers[-1].status_code == 429
    team.rows()
    assert 0.08 < balance(database())[0] <= 0.1


def test_fault_20_and_21_failed_and_cancelled_attempts_are_charged_once(team, upstream, database):
    key = team.new_key(budget=1)
    words = [chunk(content="word ")] * 5
    upstream.script("large", Stream(*words, 600), Reply(completion(), delay=600), Stream(*words))
    body = {"messages": user("hi"), **TEN_CENTS}
    with team.http.stream("POST", "/v1/chat/completions", json=body | {"stream": True}, headers=key) as stream:
        next(stream.iter_bytes())
    with pytest.raises(httpx.ReadTimeout):
        team.http.post("/v1/chat/completions", json=body, headers=key, timeout=1)
    team.chat(headers=key, stream=True, **TEN_CENTS)
    rows = eventually(lambda: len(found := team.rows()) == 3 and found)
    assert [(row["status"], row["estimated"], row["cost"] > 0) for row in rows] == [
        (status, True, True) for status in ("cancelled", "cancelled", "failed")
    ]
    assert balance(database()) == (pytest.approx(sum(row["cost"] for row in rows)), 0, 0)


def test_a_dead_workers_hold_settles_as_estimated_spend(start, config_file, upstream, database, database_url, tmp_path):
    shared = {"database_url": database_url, "ledger": {"dead_after_seconds": 3}}
    survivor = start(key="operators", **shared)
    key = survivor.new_key(budget=1)
    upstream.script("large", Reply(completion(), delay=600))
    with (
        serving([CARROT, "serve", "--config", config_file(**shared)], tmp_path / "log") as doomed,
        ThreadPoolExecutor() as caller,
    ):
        caller.submit(doomed.chat, headers=key, **TEN_CENTS)
        eventually(lambda: upstream.calls)
        doomed.process.kill()
    [row] = eventually(survivor.rows)
    assert (row["status"], row["estimated"], row["model"]) == ("lost", True, "large")
    assert balance(database(database_url)) == (pytest.approx(0.1, rel=0.02), 0, 0)


def test_while_postgresql_is_away_budgets_fail_closed_and_other_traffic_is_spooled(start, postgres, upstream):
    gateway = start(key="operators", database_url=postgres.new_database(), ledger={"spool_bytes": 20_000})
    budgeted, free = gateway.new_key("budgeted", budget=1), gateway.new_key("free", requests_per_minute=10**6)
    postgres.stop()
    try:
        assert gateway.chat(headers=budgeted).json()["error"]["code"] == "budget_unavailable"
        assert upstream.calls == []
        assert gateway.get("/v1/requests").status_code == 503
        refused = eventually(lambda: (answer := gateway.chat(headers=free)).status_code != 200 and answer)
        assert (refused.json()["error"]["code"], gateway.get("/readyz").status_code) == ("ledger_full", 503)
    finally:
        postgres.start()
    answered = len(upstream.calls)
    assert answered > 10
    eventually(lambda: gateway.get("/readyz").json().get("database") == "ok")
    eventually(lambda: [row["status"] for row in gateway.rows()] == ["refused"] + ["answered"] * answered)
    assert gateway.chat(headers=budgeted).status_code == gateway.chat(headers=bearer("operators")).status_code == 200


def test_while_postgresql_hangs_budgets_fail_closed_and_rows_still_reach_the_disk(start, postgres, database, tmp_path):
    url = postgres.new_database()
    gateway = start(key="operators", database_url=url)
    budgeted, free = gateway.new_key("budgeted", budget=1), gateway.new_key("free")
    with database(url).begin() as blocking, ThreadPoolExecutor(40) as callers:
        blocking.exec_driver_sql("LOCK TABLE ledger, spend, keys, answers, learning, workers")
        assert set(callers.map(lambda _: gateway.chat(headers=budgeted, max_tokens=9).status_code, range(40))) == {503}
        request_id = gateway.chat(headers=free).headers["x-carrot-request-id"]
        eventually(lambda: any(request_id in path.read_text() for path in tmp_path.glob("state/spool-*/*.json")))
    eventually(lambda: len(gateway.rows()) == 41)
