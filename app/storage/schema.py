"""The tables as they are today. A change here needs a step in migrations.py."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

keys = Table(
    "keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("policy", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
)

# One row for each answer, to learn from.
answers = Table(
    "answers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("caller", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("profile", Text, nullable=False),
    Column("features", LargeBinary),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", Double, nullable=False),
    Column("cut_short", Boolean, nullable=False),
    Column("cost", Double, nullable=False),
    Column("predicted_cost", Double),
    Column("would_choose", Text),
    Column("would_cost", Double),
    Column("prompt", Text),
    Column("score", Double),
    Column("labelled_by", Text),
    Column("graded", Double),
)

# A `setup` names a profile together with the placement of the pool's models on it.
corrections = Table(
    "corrections",
    metadata,
    Column("setup", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("created", Double, nullable=False),
    Column("tensors", LargeBinary, nullable=False),
)

learning = Table(
    "learning",
    metadata,
    Column("setup", Text, primary_key=True),
    Column("live_version", Integer, nullable=False),
    Column("last_version", Integer, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("shifts", Text, nullable=False),
    Column("refitted", Double, nullable=False),
    Column("leased_until", Double, nullable=False),
)

learning_spend = Table(
    "learning_spend",
    metadata,
    Column("day", Text, primary_key=True),
    Column("dollars", Double, nullable=False),
)

ledger = Table(
    "ledger",
    metadata,
    Column("id", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("day", "key", "model", "status", "reason")),
    *(Column(name, Double) for name in ("cost_weight", "predicted_quality", "predicted_cost")),
    *(
        Column(f"{kind}_tokens", BigInteger, nullable=False)
        for kind in ("input", "output", "cache_read", "cache_write", "reasoning")
    ),
    Column("cost", Double, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("baseline", Text, nullable=False),
    Column("baseline_cost", Double, nullable=False),
    Column("seconds", Double),
    Column("budget_period", Text),
    # JSON: the attempts, the leading candidates and the exclusions.
    Column("detail", Text, nullable=False),
)

spend = Table(
    "spend",
    metadata,
    Column("key", Text, primary_key=True),
    Column("period", Text, primary_key=True),
    Column("settled", Double, nullable=False),
    Column("held", Double, nullable=False),
)

holds = Table(
    "holds",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False),
    Column("period", Text, nullable=False),
    Column("dollars", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("worker", Text, nullable=False),
)

workers = Table("workers", metadata, Column("id", Text, primary_key=True), Column("seen", Double, nullable=False))

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("ends", Double, nullable=False),
)

# The id is a hash of a key's name and a response's id.
responses = Table(
    "responses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("deployment", Text, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("created", Double, nullable=False),
)
