"""Remember which model made each tool call, across workers, restarts and replicas."""

import hashlib
import mmap
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from app.chat.request import ChatRequest, text_of
from app.storage.shared import Shared

_SLOTS = 2**20
_SHARED_SECONDS = 86_400
_MODEL_BITS = 24
# Shorter ids, such as call_0, recur in other conversations.
_UNIQUE_ID_LENGTH = 20


class ToolCallPins:
    """A fixed table in a shared file. Each slot holds a hash of a call and a hash of a model's name, and no text.

    A slot is one aligned word, so workers need no lock. A later call may overwrite it; the request is then routed on
    the question that started the tool loop. Replicas on other machines ask Valkey.
    """

    def __init__(self, folder: Path, shared: Shared) -> None:
        self._shared = shared
        with os.fdopen(os.open(folder / "tool-calls.v1", os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            file.truncate(_SLOTS * 8)
            self._slots = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")

    async def remember(self, request: ChatRequest, call_ids: Iterable[str], model: str) -> None:
        for call_id in call_ids:
            slot, mark = _locate(request, call_id)
            self._slots[slot] = mark | _model_mark(model)
            await self._shared.remember(f"call:{mark | slot:x}", model, _SHARED_SECONDS)

    async def maker(self, request: ChatRequest, models: Sequence[str]) -> str | None:
        """Which of `models` made the calls that this request answers."""
        slot, mark = _locate(request, request.answered_calls[0])
        noted = await self._shared.recall(f"call:{mark | slot:x}")
        local = self._slots[slot] ^ mark
        return next((model for model in models if (model == noted if noted else _model_mark(model) == local)), None)


def _locate(request: ChatRequest, call_id: str) -> tuple[int, int]:
    digest = hashlib.sha256(call_id.encode())
    if len(call_id) < _UNIQUE_ID_LENGTH:
        digest.update(request.demand.question.encode() if _has_user_text(request) else b"")
    number = int.from_bytes(digest.digest()[:8])
    return number % _SLOTS, number >> _MODEL_BITS << _MODEL_BITS


def _has_user_text(request: ChatRequest) -> bool:
    """Without any, the question is the whole history, which grows with each turn."""
    return any(message["role"] == "user" and text_of(message.get("content")) for message in request.body["messages"])


def _model_mark(model: str) -> int:
    return zlib.crc32(model.encode()) % (1 << _MODEL_BITS)
