import asyncio
import csv
import gc
import io
import json
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import psutil
import pytest

from app.ledger.spool import Spool
from app.storage.budgets import Hold, Raise, raise_holds
from app.storage.ids import id_at
from app.storage.ledger import add_rows, settle_orphans
from tests.support.gateway import CARROT, carrot, eventually, serving, user
from tests.support.upstream import Stream, chunk, completion, error, streamed


def scalar(engine, query):
    with engine.connect() as connection:
        return connection.exec_driver_sql(query).scalar()


def test_fault_8_a_row_has_the_attempts_the_tokens_and_the_reason(start, upstream, database_url):
    gateway = start(database_url=database_url, small={"tools": False, "context_window": 5})
    details = {"prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens_details": {"reasoning_tokens": 30}}
    upstream.script("large", error(500))
    upstream.script("medium", streamed("Hi", usage={"prompt_tokens": 100, "completion_tokens": 50} | details))
    row = gateway.get(f"/v1/requests/{gateway.chat(stream=True).headers['x-carrot-request-id']}").json()
    expected = {"key": "operator", "model": "medium", "status": "answered", "reason": "ranked", "cost_weight": 0}
    expected |= {"input_tokens": 100, "output_tokens": 50, "cache_read_tokens": 80, "reasoning_tokens": 30}
    expected |= {
        "cost": pytest.approx(300e-6),
        "estimated": False,
        "baseline": "large",
        "baseline_cost": pytest.approx(1500e-6),
    }
    assert {name: row[name] for name in expected} == expected
    assert [(each["model"], each["outcome"]) for each in row["attempts"]] == [
        ("large", "unavailable"),
        ("medium", "answered"),
    ]
    assert row["predicted_quality"] == pytest.approx(row["candidates"][1]["quality"], abs=1e-3)
    assert "window" in row["excluded"]["small"]
    assert row["seconds"] > 0


def test_the_report_adds_up_and_keeps_names_as_text(start, config_file, upstream, database_url):
    formula = {"name": "=1+1", "base_url": upstream.url, "routed": False, "input_per_mtok": 1, "output_per_mtok": 1}
    settings = {
        "database_url": database_url,
        "more": [formula | {"context_window": 999}],
        "ledger": {"baseline": "medium"},
    }
    gateway = start(key="operators", **settings)
    key = gateway.new_key()
    for model in ("small", "small", "=1+1"):
        gateway.chat(model=model, headers=key)
    gateway.rows()

    def report(*options):
        return carrot("report", "--config", config_file(**settings), *options).stdout

    [total] = json.loads(report("--by", "key", "--json"))
    assert (total["key"], total["requests"], total["input_tokens"], total["baseline"]) == ("team", 3, 33, "medium")
    assert (total["cost"], total["estimated_savings"]) == pytest.approx((25.8e-6, (3 * 39 - 25.8) * 1e-6))
    rows = csv.DictReader(
        io.StringIO(report("--csv", "--since", time.strftime("%Y-%m-%d", time.gmtime(time.time() - 3600))))
    )
    assert {row["model"] for row in rows} == {"'=1+1", "small"}
    assert json.loads(report("--until", "2020-01-01", "--json")) == []
    assert "Savings are estimates" in report()


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_clean_stop_loses_no_row_and_a_kill_only_what_was_not_yet_spooled(
    config_file, postgres, database, tmp_path, stop
):
    """PostgreSQL is away, so the rows' only place is the spool."""
    url = postgres.new_database()
    command = [CARROT, "serve", "--config", config_file(database_url=url)]
    with serving(command, tmp_path / "log") as gateway:
        postgres.stop()
        try:
            ids = [gateway.chat().headers["x-carrot-request-id"] for _ in range(20)]
            if stop == "kill":
                eventually(lambda: any(ids[-1] in path.read_text() for path in tmp_path.glob("state/spool-*/*.json")))
            getattr(gateway.process, stop)()
            gateway.process.wait()
        finally:
            postgres.start()
    with serving(command, tmp_path / "log") as gateway:
        eventually(lambda: [row["id"] for row in gateway.rows()] == ids)
        eventually(lambda: not list(tmp_path.glob("state/spool-*/*.json")))


def test_a_replayed_batch_counts_once_and_replaces_a_guess(start, database, database_url, tmp_path):
    gateway, engine = start(database_url=database_url), database(database_url)
    gateway.chat()
    gateway.rows()
    with engine.connect() as connection:
        row = connection.exec_driver_sql("SELECT * FROM ledger").one()._asdict()
    row |= {
        "id": id_at(time.time()) + "0" * 20,
        "key": "team",
        "budget_period": "2027-01",
        "cost": 0.25,
        "estimated": False,
    }
    hold = Hold(row["id"], "team", "2027-01", 0.75, "large", "cut-off")
    assert raise_holds(engine, [Raise(hold, 0.75, budget=1)]) == [(True, (0, 0.75))]
    settle_orphans(engine)
    assert scalar(engine, "SELECT settled FROM spend") == 0.75

    spool = Spool(tmp_path / "spool", "worker", 10**6)
    for _ in range(2):
        spool.add([row])
    (tmp_path / "spool" / "0-worker.json").write_text("[{")
    spool.replay(lambda rows: add_rows(engine, rows))
    assert (scalar(engine, "SELECT settled + held FROM spend"), scalar(engine, "SELECT count(*) FROM ledger")) == (
        0.25,
        2,
    )
    assert [path.name for path in (tmp_path / "spool").iterdir()] == ["0-worker.damaged"]


def test_fault_33_a_million_rows_expire_in_batches_while_requests_are_served(gateway, database):
    engine = database()
    with engine.begin() as connection:
        connection.exec_driver_sql(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
            INSERT INTO ledger SELECT printf('req_%012x', i), '', 'k', '', '', '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
            '', 0, 0, NULL, '{}' FROM n"""
        )
    served = 0
    tracemalloc.start()
    with ThreadPoolExecutor() as background:
        expiring = background.submit(asyncio.run, gateway.gateway.ledger.expire())
        while not expiring.done():
            assert gateway.chat().status_code == 200
            served += 1
            time.sleep(0.2)
        expiring.result()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6, "the rows were loaded"
    assert len(gateway.rows()) == served == scalar(engine, "SELECT count(*) FROM ledger") > 1


def test_fault_32_failed_and_abandoned_streams_leave_nothing_behind(start, upstream, caplog):
    caplog.set_level("ERROR", "carrot")
    gateway = start(learning={"enabled": False})
    gateway.gateway._on_record = lambda _: None
    endings = [streamed("Hi"), Stream(chunk(content="Hi"), Stream.CUT), Stream(chunk(content="Hi"), 600)]
    upstream.default = lambda body: upstream.calls.clear() or endings[int(body["user"]) % 3]

    async def send(count):
        async def caller(session, numbers):
            for number in numbers:
                body = {"model": "large", "messages": user("hi"), "stream": True, "user": str(number)}
                async with session.post("/v1/chat/completions", json=body) as response:
                    await (response.content.readany() if number % 3 == 2 else response.read())

        async with aiohttp.ClientSession(gateway.url) as session:
            numbers = iter(range(count))
            await asyncio.gather(*(caller(session, numbers) for _ in range(32)))

    def leftovers(count):
        asyncio.run(send(count))
        eventually(lambda: not gateway.gateway.serving.in_flight and gateway.rows())
        gc.collect()
        objects = gc.get_objects()
        tasks = sum(type(each) is asyncio.Task and not each.done() for each in objects)
        return len(objects), tasks, len(psutil.Process().net_connections())

    before, after = leftovers(1000), leftovers(9000)
    assert after[0] < before[0] + 5000
    assert max(after[1] - before[1], after[2] - before[2]) < 100
    assert sum(row["requests"] for row in gateway.get("/v1/overview").json()["spend"]) == 10_000


def test_an_answer_without_usage_is_marked_as_estimated(gateway, upstream):
    upstream.script("large", completion(usage=None))
    gateway.chat()
    [spend] = gateway.get("/v1/overview").json()["spend"]
    assert spend["estimated_cost"] == spend["cost"] > 0
