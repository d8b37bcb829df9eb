"""Tiny notes that workers share through a file, and replicas through Valkey. They hold hashes and numbers, no text."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from app.storage.shared import Shared

NOTE_BYTES = 24
_SLOTS, _CHECK_BYTES = 2**20, 8
_SHARED_SECONDS = 86_400


class Notes:
    """The file is a fixed table, so a later note may overwrite an earlier one. Each slot carries a hash of its name
    and content: an overwritten or half-written one reads as absent, and workers need no lock."""

    def __init__(self, folder: Path, shared: Shared) -> None:
        self._shared = shared
        self._file = os.fdopen(os.open(folder / "notes.v1", os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)

    async def write(self, name: str, note: bytes) -> None:
        digest, note = _digest(name.encode()), note.ljust(NOTE_BYTES, b"\0")
        self._seek(digest)
        self._file.write(_digest(digest + note)[:_CHECK_BYTES] + note)
        await self._shared.remember(digest.hex(), note, _SHARED_SECONDS)

    async def read(self, names: Sequence[str]) -> list[bytes | None]:
        digests = [_digest(name.encode()) for name in names]
        shared = await self._shared.recall([digest.hex() for digest in digests])
        return [note or self._read_slot(digest) for digest, note in zip(digests, shared, strict=True)]

    def close(self) -> None:
        self._file.close()

    def _read_slot(self, digest: bytes) -> bytes | None:
        self._seek(digest)
        slot = self._file.read(_CHECK_BYTES + NOTE_BYTES)
        check, note = slot[:_CHECK_BYTES], slot[_CHECK_BYTES:]
        return note if check == _digest(digest + note)[:_CHECK_BYTES] else None

    def _seek(self, digest: bytes) -> None:
        self._file.seek(int.from_bytes(digest) % _SLOTS * (_CHECK_BYTES + NOTE_BYTES))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]
