"""Every paid call, written down as it ends, so that a killed run resumes without paying again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from filelock import FileLock, Timeout

from config.errors import InputError

JOURNAL_NAME = "journal.jsonl"


class Entry(msgspec.Struct, omit_defaults=True):
    # A digest of all that decides the call's result.
    key: str
    model: str
    cost: float
    # None for a call that failed but may have been billed.
    text: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    # A judge's verdict, if it could be read.
    score: float | None = None


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.entries: dict[str, Entry] = {}
        self.spent = 0.0
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # the write that a kill cut short
                break
            try:
                self._note(msgspec.json.decode(line, type=Entry))
            except msgspec.DecodeError:
                raise InputError(f"{file.name}, row {number} is damaged; delete that line to go on") from None
            whole += len(line)
        file.truncate(whole)

    def add(self, entry: Entry) -> None:
        self._file.write(msgspec.json.encode(entry) + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self._note(entry)

    def _note(self, entry: Entry) -> None:
        self.spent += entry.cost
        if entry.text is not None:
            self.entries[entry.key] = entry


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0), (folder / JOURNAL_NAME).open("a+b") as file:
            yield Journal(file)
    except Timeout:
        raise InputError(f"another run is collecting into {folder}") from None
