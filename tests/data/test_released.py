"""What an earlier release stored must open, whole, and mean the same."""

import numpy as np
from sqlalchemy import inspect

from app.storage import migrations
from app.storage.ledger import totals
from models.profile_file import load_profile

LEDGER_ROW = """INSERT INTO ledger (id, day, key, model, status, reason, input_tokens, output_tokens, cache_read_tokens,
    cache_write_tokens, reasoning_tokens, cost, estimated, baseline, baseline_cost, detail)
    VALUES ('req_{}', '{}', '{}', 'small', '{}', 'ranked', 10, 20, 3, 0, 5, 0.25, {}, 'large', 1, '{{}}')"""


def test_a_profile_of_format_1_predicts_what_its_release_did():
    """The figures are from release 0.1.0, with the starter that it shipped."""
    quality, output_tokens, *_ = load_profile(None).predictor.predict(
        [
            "What is 17 times 23?",
            "Solve for x: 3x + 12 = 45. Show your working, and give the answer as a whole number.",
            "A car (mass 1,200 kg) brakes from 30 m/s to rest in 6 s. What is the mean force?\n"
            "A. 600 N\nB. 6,000 N\nC. 60 N",
        ]
    )
    np.testing.assert_allclose(
        quality, [[0.8953, 0.9336, 0.9536], [0.8365, 0.8677, 0.9438], [0.6723, 0.7812, 0.8275]], atol=2e-4
    )
    np.testing.assert_allclose(
        output_tokens, [[57.2, 117.5, 155.5], [60.2, 119.0, 159.4], [82.4, 100.8, 79.9]], atol=0.2
    )


def test_a_database_of_format_3_keeps_its_ledger(database, database_url, monkeypatch):
    rows = [
        (1, "2027-01-01", "team", "answered", "false"),
        (2, "2027-01-02", "team", "failed", "true"),
        (3, "2027-01-02", "other", "answered", "false"),
        (4, "2027-01-03", "team", "answered", "false"),
    ]
    with monkeypatch.context() as earlier:
        earlier.setattr(migrations, "STEPS", migrations.STEPS[:3])
        with database(database_url).begin() as connection:
            for row in rows:
                connection.exec_driver_sql(LEDGER_ROW.format(*row))

    engine = database(database_url)
    assert "ledger_totals" in [index["name"] for index in inspect(engine).get_indexes("ledger")]
    assert totals(engine, "team", ["model"], "2027-01-01", "2027-01-02") == [
        {"model": "small", "baseline": "large", "requests": 2, "unanswered": 1}
        | {"input_tokens": 20, "output_tokens": 40, "cache_read_tokens": 6, "reasoning_tokens": 10}
        | {"cost": 0.5, "estimated_cost": 0.25, "estimated_savings": 1.5}
    ]
    assert [row["requests"] for row in totals(engine, None, ["day"], "0001-01-01", "9999-12-31")] == [1, 2, 1]
