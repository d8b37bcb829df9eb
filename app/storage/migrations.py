"""Numbered steps from an empty database to today's. A released step never changes."""

from sqlalchemy import Connection, text

from config.errors import InputError

_POSTGRESQL_LOCK = 0xCA2207


def _m001_learning(connection: Connection) -> None:
    blob = "BYTEA" if connection.dialect.name == "postgresql" else "BLOB"
    for statement in (
        """CREATE TABLE keys (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, policy TEXT NOT NULL,
            created DOUBLE PRECISION NOT NULL, revoked DOUBLE PRECISION)""",
        f"""CREATE TABLE answers (id TEXT PRIMARY KEY, caller TEXT NOT NULL, model TEXT NOT NULL,
            probability DOUBLE PRECISION NOT NULL, profile TEXT NOT NULL, features {blob}, input_tokens BIGINT NOT NULL,
            output_tokens DOUBLE PRECISION NOT NULL, cut_short BOOLEAN NOT NULL, cost DOUBLE PRECISION NOT NULL,
            predicted_cost DOUBLE PRECISION, would_choose TEXT, would_cost DOUBLE PRECISION, prompt TEXT,
            score DOUBLE PRECISION, labelled_by TEXT, graded DOUBLE PRECISION)""",
        "CREATE INDEX answers_graded ON answers (graded) WHERE graded IS NOT NULL",
        f"""CREATE TABLE corrections (setup TEXT, version INTEGER, created DOUBLE PRECISION NOT NULL,
            tensors {blob} NOT NULL, PRIMARY KEY (setup, version))""",
        """CREATE TABLE learning (setup TEXT PRIMARY KEY, live_version INTEGER NOT NULL, last_version INTEGER NOT NULL,
            paused BOOLEAN NOT NULL, shifts TEXT NOT NULL, refitted DOUBLE PRECISION NOT NULL,
            leased_until DOUBLE PRECISION NOT NULL)""",
        "CREATE TABLE learning_spend (day TEXT PRIMARY KEY, dollars DOUBLE PRECISION NOT NULL)",
    ):
        connection.execute(text(statement))


def _m002_ledger(connection: Connection) -> None:
    for statement in (
        """CREATE TABLE ledger (id TEXT PRIMARY KEY, day TEXT NOT NULL, key TEXT NOT NULL, model TEXT NOT NULL,
            status TEXT NOT NULL, reason TEXT NOT NULL, cost_weight DOUBLE PRECISION,
            predicted_quality DOUBLE PRECISION, predicted_cost DOUBLE PRECISION, input_tokens BIGINT NOT NULL,
            output_tokens BIGINT NOT NULL, cache_read_tokens BIGINT NOT NULL, cache_write_tokens BIGINT NOT NULL,
            reasoning_tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL, estimated BOOLEAN NOT NULL,
            baseline TEXT NOT NULL, baseline_cost DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION,
            budget_period TEXT, detail TEXT NOT NULL)""",
        "CREATE INDEX ledger_by_key ON ledger (key, id)",
        """CREATE TABLE spend (key TEXT, period TEXT, settled DOUBLE PRECISION NOT NULL,
            held DOUBLE PRECISION NOT NULL, PRIMARY KEY (key, period))""",
        """CREATE TABLE holds (id TEXT PRIMARY KEY, key TEXT NOT NULL, period TEXT NOT NULL,
            dollars DOUBLE PRECISION NOT NULL, model TEXT NOT NULL, worker TEXT NOT NULL)""",
        "CREATE TABLE workers (id TEXT PRIMARY KEY, seen DOUBLE PRECISION NOT NULL)",
        "CREATE TABLE counters (name TEXT PRIMARY KEY, count BIGINT NOT NULL, ends DOUBLE PRECISION NOT NULL)",
    ):
        connection.execute(text(statement))


def _m003_responses(connection: Connection) -> None:
    for statement in (
        """CREATE TABLE responses (id TEXT PRIMARY KEY, deployment TEXT NOT NULL, tokens BIGINT NOT NULL,
            created DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX responses_by_age ON responses (created)",
    ):
        connection.execute(text(statement))


def _m004_ledger_totals(connection: Connection) -> None:
    connection.execute(
        text("""CREATE INDEX ledger_totals ON ledger (day, key, model, baseline, status, estimated, input_tokens,
            output_tokens, cache_read_tokens, reasoning_tokens, cost, baseline_cost)""")
    )


STEPS = [_m001_learning, _m002_ledger, _m003_responses, _m004_ledger_totals]


def migrate(connection: Connection) -> None:
    """Apply the missing steps in one transaction, under a lock, since workers start together."""
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_POSTGRESQL_LOCK})"))
    else:
        connection.execute(text("BEGIN IMMEDIATE"))
    connection.execute(text("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)"))
    applied = connection.scalar(text("SELECT max(number) FROM migrations")) or 0
    if applied > len(STEPS):
        raise InputError(f"the database has format {applied} and this release reads up to {len(STEPS)}; upgrade")
    for number, step in enumerate(STEPS[applied:], applied + 1):
        step(connection)
        connection.execute(text("INSERT INTO migrations VALUES (:number)"), {"number": number})
