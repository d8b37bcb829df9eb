"""Learning through the real endpoints, on both databases."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import inspect, select, text, update

from app.keys.policy import Policy
from app.storage import allowance, migrations, schema
from app.storage.answers import expire_answers
from app.storage.ids import id_at
from app.storage.keys import create_key, revoke_key
from config.errors import InputError
from tests.support.data import EASY, HARD
from tests.support.gateway import TOOLS, bearer, carrot, eventually
from tests.support.upstream import completion


def stored(engine, at_least=0):
    def read():
        with engine.connect() as connection:
            rows = connection.execute(select(schema.answers).order_by(schema.answers.c.id)).all()
        return [rows] if len(rows) >= at_least else None

    return eventually(read)[0]


def condemn_large(gateway, headers=None):
    for _ in range(200):
        assert gateway.feedback(gateway.chat(model="large", headers=headers), 0, headers).status_code == 200


def choice(gateway, headers=None):
    return gateway.route(headers=headers).json()["model"]


def test_feedback_counts_once_and_no_prompt_is_stored(start, database, database_url):
    gateway = start(database_url=database_url)
    answer = gateway.chat(stream=True)
    assert [gateway.feedback(answer, score).status_code for score in (1, 0.25)] == [200, 200]
    [row] = stored(database(database_url))
    assert (row.model, row.score, row.labelled_by, row.probability, row.output_tokens) == (
        "large",
        0.25,
        "caller",
        1,
        7,
    )
    assert "manifold" not in repr(row)


def test_prompts_are_stored_when_the_operator_says_so(start, database, database_url):
    start(database_url=database_url, learning={"store_prompts": True}).chat("a\0b'; DROP TABLE answers")
    assert stored(database(database_url), 1)[0].prompt == "ab'; DROP TABLE answers"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"request_id": "req_" + "0" * 32, "score": 1}, 404),
        ({"request_id": "\0", "score": 1}, 404),
        ({"request_id": "x", "score": 2}, 400),
        ({"request_id": "x", "score": "good"}, 400),
        ({"score": 1}, 400),
    ],
)
def test_bad_feedback(gateway, body, status):
    assert gateway.http.post("/v1/feedback", json=body).status_code == status


def test_what_is_learned_is_shared_survives_a_restart_and_can_be_rolled_back(start, config_file, database_url):
    first, second = start(database_url=database_url), start(database_url=database_url)
    assert second.feedback(first.chat(), 0).status_code == 200, "feedback may reach another worker"
    with ThreadPoolExecutor() as meanwhile:
        others = meanwhile.submit(lambda: {second.chat(EASY).status_code for _ in range(300)})
        condemn_large(first)
        eventually(lambda: choice(first) == choice(second) == "medium")
        assert others.result() == {200}
    eventually(lambda: first.route().json()["candidates"][-1]["basis"] == "learned from feedback")
    assert choice(start(database_url=database_url)) == "medium"

    config = config_file(database_url=database_url)
    status = json.loads(carrot("learning", "status", "--json", "--config", config).stdout)
    assert [(each["graded"], each["quality"]) for each in status["models"][:2]] == [(0, None), (0, None)]
    assert status["models"][2]["graded"] == 201
    assert "unknown" in carrot("learning", "status", "--config", config).stdout

    assert "paused" in carrot("learning", "rollback", 0, "--config", config).stdout
    eventually(lambda: choice(first) == choice(second) == "large")
    carrot("learning", "resume", "--config", config)
    eventually(lambda: choice(first) == "medium")


def test_output_lengths_are_learned_from_answers_alone(gateway):
    def expected_length():
        return gateway.route().json()["candidates"][0]["output_tokens"]

    assert expected_length() > 200
    with ThreadPoolExecutor(4) as callers:
        eventually(
            lambda: list(callers.map(lambda _: gateway.chat(), range(40))) and expected_length() < 30, patience=120
        )


def test_one_keys_feedback_steers_only_that_key_and_can_be_forgotten(start, database, config_file):
    engine = database()
    rogue, honest = (bearer(create_key(engine, name, Policy())) for name in ("rogue", "honest"))
    gateway = start()
    assert gateway.chat().status_code == 401
    assert gateway.feedback(gateway.chat(headers=honest), 0, rogue).status_code == 404
    condemn_large(gateway, rogue)
    eventually(lambda: choice(gateway, rogue) == "medium")
    assert choice(gateway, honest) == "large"

    assert "Deleted 200" in carrot("learning", "forget", "rogue", "--config", config_file()).stdout
    assert [row.caller for row in stored(engine)] == ["honest"]
    eventually(lambda: choice(gateway, rogue) == "large")
    for name in ("rogue", "honest"):
        revoke_key(engine, name)
    eventually(lambda: gateway.chat(headers=honest).status_code == 401)
    assert gateway.chat().status_code == 401


def test_a_trusted_keys_feedback_steers_everyone(start, config_file):
    made = json.loads(carrot("keys", "create", "evals", "--trusted", "--json", "--config", config_file()).stdout)
    gateway = start(key="operators")
    condemn_large(gateway, bearer(made["key"]))
    eventually(lambda: choice(gateway, bearer("operators")) == "medium")
    assert made["key"] not in carrot("keys", "list", "--config", config_file()).stdout


def test_nothing_is_spent_on_learning_by_default(gateway, upstream):
    assert {gateway.chat().json()["model"] for _ in range(30)} == {"large"}
    assert len(upstream.calls) == 30


def test_exploring_obeys_restrictions_and_records_its_probability(start, database, database_url):
    gateway = start(database_url=database_url, learning={"explore_share": 0.5, "daily_cap": 10})
    answers = [gateway.chat(routing={"models": ["large", "small"]}) for _ in range(40)]
    seen = {(answer.json()["model"], answer.headers["x-carrot-reason"]) for answer in answers}
    assert seen == {("large", "ranked"), ("small", "explored")}
    assert {gateway.chat(model="large").json()["model"] for _ in range(20)} == {"large"}
    engine = database(database_url)
    rows = stored(engine, 60)
    assert [row.probability for row in rows] == [0.5] * 40 + [1] * 20
    explored = sum(row.cost for row in rows if row.model == "small")
    eventually(lambda: allowance.spent(engine, allowance.today()) == pytest.approx(explored))


def test_exploring_stops_at_the_cap_across_workers(start, upstream, database_url):
    upstream.default = lambda _: completion(usage={"prompt_tokens": 10, "completion_tokens": 1000})
    workers = [start(database_url=database_url, learning={"explore_share": 0.5, "daily_cap": 0.013}) for _ in range(2)]
    with ThreadPoolExecutor(8) as callers:
        asked = {"routing": {"models": ["large", "medium"]}, "max_tokens": 1000}
        list(callers.map(lambda index: workers[index % 2].chat(**asked), range(80)))
    assert upstream.models_called.count("medium") == 3


def judging(body):
    if body["messages"][0]["role"] != "system":
        return completion(f"I am {body['model']}")
    token = re.search(r"VERDICT-\w+", body["messages"][0]["content"])[0]
    return completion(f"{token}: {0.75 if 'I am large' in body['messages'][1]['content'] else 0.25}")


def test_a_shadow_is_judged_model_labelled_and_within_the_requests_restrictions(start, upstream, database):
    upstream.default = judging
    gateway = start(learning={"shadow_share": 1, "judge": "medium", "daily_cap": 10})
    for restricted in ({"routing": {"models": ["large", "small"]}}, {"model": "large"}, {"tools": TOOLS}):
        gateway.chat(**restricted)
    gateway.chat(routing={"max_cost": 0.007})
    assert gateway.chat().json()["choices"][0]["message"]["content"] == "I am large"
    engine = database()
    eventually(lambda: sum(row.score is not None for row in stored(engine)) == 2)
    *unjudged, served, shadow = stored(engine)
    assert [row.score for row in unjudged] == [None] * 4
    assert (served.score, shadow.score, served.labelled_by, shadow.id) == (0.75, 0.25, "model", f"{served.id}-shadow")
    assert len(upstream.calls) == 5 + 3


def test_observe_mode_serves_the_named_model_and_records_the_other_choice(start, config_file, database, upstream):
    response = start(observe=True, cost_weight=1).chat(HARD, model="large")
    assert (upstream.models_called, response.headers["x-carrot-would-choose"]) == (["large"], "small")
    stored(database(), 1)
    [seen] = json.loads(carrot("learning", "status", "--json", "--config", config_file()).stdout)["observed"]
    assert (seen["model"], seen["would_choose"], seen["requests"]) == ("large", "small", 1)
    assert seen["would_cost"] == pytest.approx(float(response.headers["x-carrot-would-cost"]))
    assert seen["would_cost"] < seen["predicted_cost"] / 10
    assert "would have chosen" in carrot("learning", "status", "--config", config_file()).stdout


def test_old_and_surplus_answers_expire_but_recent_grades_stay(start, database, database_url):
    gateway, engine = start(database_url=database_url), database(database_url)
    answers = [gateway.chat() for _ in range(5)]
    gateway.feedback(answers[1], 1)
    ids = [row.id for row in stored(engine, 5)]
    with engine.begin() as connection:
        aged = id_at(time.time() - 31 * 86_400)
        connection.execute(update(schema.answers).where(schema.answers.c.id == ids[4]).values(id=aged))
    assert expire_answers(engine, 30, most_ungraded=1) == 3
    assert [row.id for row in stored(engine)] == [ids[1], ids[3]]


def test_requests_are_served_and_kept_while_postgresql_is_away(start, postgres, database):
    url = postgres.new_database()
    gateway = start(database_url=url, learning={"explore_share": 0.5, "daily_cap": 10})
    postgres.stop()
    try:
        answers = [gateway.chat() for _ in range(20)]
        assert {answer.json()["model"] for answer in answers} == {"large"}, "the cap cannot be checked"
        assert gateway.feedback(answers[0], 1).status_code == 503
    finally:
        postgres.start()
    assert len(stored(database(url), 20)) == 20


def test_migrations_build_the_schema_once_and_refuse_a_later_one(database, database_url):
    with ThreadPoolExecutor(4) as workers:
        engine, *_ = workers.map(database, [database_url] * 4)
    for table in schema.metadata.sorted_tables:
        assert [column["name"] for column in inspect(engine).get_columns(table.name)] == list(table.columns.keys())
    with engine.begin() as connection:
        connection.execute(text(f"INSERT INTO migrations VALUES ({len(migrations.STEPS) + 1})"))
    with pytest.raises(InputError, match="upgrade"):
        database(database_url)


@pytest.mark.parametrize("url", ["mysql://me:CANARY@127.0.0.1/x", "CANARY", "sqlite://"])
def test_a_bad_database_url_is_named_and_not_shown(database, url):
    with pytest.raises(InputError, match="database_url must look like") as raised:
        database(url)
    assert "CANARY" not in str(raised.value)
