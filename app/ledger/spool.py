"""Rows wait on disk, a batch to a file, until the database has them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from app.errors import log
from models.files import write_atomically

Rows = list[dict[str, Any]]
# Another worker's batch that has waited this long is replayed here too, in case that worker is dead.
_ADOPT_SECONDS = 2


class Spool:
    def __init__(self, folder: Path, worker: str, most_bytes: int) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder
        self._worker = worker
        self._most_bytes = most_bytes
        self._bytes = 0
        self._waiting()

    @property
    def full(self) -> bool:
        return self._bytes >= self._most_bytes

    def add(self, rows: Rows) -> None:
        content = msgspec.json.encode(rows)
        write_atomically(self._folder / f"{time.time_ns()}-{self._worker}.json", content)
        self._bytes += len(content)

    def replay(self, store: Callable[[Rows], None], most_batches: int | None = None) -> None:
        """Oldest first. `store` must skip rows that it has, since a batch is deleted only after it is stored."""
        adopt_before = str(time.time_ns() - _ADOPT_SECONDS * 10**9)
        ready = [path for path in self._waiting() if self._worker in path.name or path.name < adopt_before]
        for path in ready[:most_batches]:
            with suppress(FileNotFoundError):
                try:
                    store(msgspec.json.decode(path.read_bytes(), type=Rows))
                except msgspec.DecodeError:
                    log.error("set aside a damaged spool file: %s", path.rename(path.with_suffix(".damaged")))
                else:
                    path.unlink()
        self._waiting()

    def _waiting(self) -> list[Path]:
        sizes = {}
        for entry in os.scandir(self._folder):
            if entry.name.endswith(".json"):
                with suppress(FileNotFoundError):
                    sizes[entry.path] = entry.stat().st_size
        self._bytes = sum(sizes.values())
        return list(map(Path, sorted(sizes)))
