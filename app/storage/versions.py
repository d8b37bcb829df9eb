"""The versions of what was learned, which one is live, and whose turn it is to refit."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine, delete, insert, select, update

from app.storage.schema import corrections, learning
from app.storage.statements import insert_new
from config.errors import InputError

# The profile as it was trained.
UNCORRECTED = 0
_VERSIONS_KEPT = 50
_LEASE_SECONDS = 300
_NO_SHIFTS = "{}"


class State(NamedTuple):
    setup: str
    live_version: int = UNCORRECTED
    last_version: int = UNCORRECTED
    paused: bool = False
    shifts: str = _NO_SHIFTS
    refitted: float = 0.0
    leased_until: float = 0.0


class Versions:
    def __init__(self, engine: Engine, setup: str) -> None:
        self._engine = engine
        self._setup = setup
        self._state_query = select(learning).where(learning.c.setup == setup)
        with engine.begin() as connection:
            connection.execute(insert_new(connection, learning).values(State(setup)._asdict()))

    def state(self) -> State:
        with self._engine.connect() as connection:
            return State(*connection.execute(self._state_query).one())

    def tensors(self, version: int) -> bytes | None:
        query = select(corrections.c.tensors).where(
            corrections.c.setup == self._setup, corrections.c.version == version
        )
        with self._engine.connect() as connection:
            return connection.scalar(query)

    def history(self) -> dict[int, float]:
        """When each kept version was made."""
        query = select(corrections.c.version, corrections.c.created).where(corrections.c.setup == self._setup)
        with self._engine.connect() as connection:
            return {row.version: row.created for row in connection.execute(query.order_by(corrections.c.version))}

    def lease(self, state: State) -> State | None:
        """Claim the refit that follows `state`. Only one worker succeeds, and a dead one's claim runs out."""
        now = time.time()
        unclaimed = (learning.c.leased_until < now, learning.c.refitted == state.refitted, ~learning.c.paused)
        with self._engine.begin() as connection:
            claimed = self._update(connection, *unclaimed, leased_until=now + _LEASE_SECONDS)
        return self.state() if claimed else None

    def publish(self, leased: State, started: float, tensors: bytes | None, shifts: str) -> None:
        """End a refit. It is dropped if a rollback or a deletion has taken the lease away meanwhile."""
        values: dict[str, Any] = {"leased_until": 0, "refitted": started, "shifts": shifts}
        version = leased.last_version + 1
        if tensors:
            values |= {"live_version": version, "last_version": version}
        with self._engine.begin() as connection:
            if self._update(connection, learning.c.leased_until == leased.leased_until, **values) and tensors:
                connection.execute(
                    insert(corrections).values(setup=self._setup, version=version, created=started, tensors=tensors)
                )
                old = corrections.c.version <= version - _VERSIONS_KEPT
                connection.execute(delete(corrections).where(corrections.c.setup == self._setup, old))

    def roll_back(self, version: int | None) -> int:
        """Go back to `version`, or by one. Refits pause, or the next would undo it."""
        kept = [UNCORRECTED, *self.history()]
        if version is None:
            live = self.state().live_version
            version = max((earlier for earlier in kept if earlier < live), default=UNCORRECTED)
        if version not in kept:
            raise InputError(f"there is no version {version}; choose from {', '.join(map(str, kept))}")
        with self._engine.begin() as connection:
            self._update(connection, live_version=version, paused=True, shifts=_NO_SHIFTS, leased_until=0)
        return version

    def resume(self) -> None:
        with self._engine.begin() as connection:
            self._update(connection, paused=False, refitted=0)

    def _update(self, connection: Connection, *conditions: Any, **values: Any) -> bool:
        change = update(learning).where(learning.c.setup == self._setup, *conditions).values(values)
        return bool(connection.execute(change).rowcount)


def discard_versions(engine: Engine) -> None:
    """Drop all that was fitted, so that the next refit starts from the answers that remain."""
    with engine.begin() as connection:
        connection.execute(
            update(learning).values(live_version=UNCORRECTED, shifts=_NO_SHIFTS, refitted=0, leased_until=0)
        )
        connection.execute(delete(corrections))


def expire_versions(engine: Engine, retention_days: float) -> None:
    """Versions hold averages of embeddings, so all but the live ones age out too."""
    live = select(learning.c.live_version).where(learning.c.setup == corrections.c.setup).scalar_subquery()
    old = corrections.c.created < time.time() - 86_400 * retention_days
    with engine.begin() as connection:
        connection.execute(delete(corrections).where(old, corrections.c.version != live))
