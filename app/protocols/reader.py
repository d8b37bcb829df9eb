"""Reading an upstream's events as chat chunks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from app.chat.answer import malformed
from app.chat.request import Json
from app.protocols.translation import SHAPE_ERRORS
from app.upstreams.failures import classify


class Reader(ABC):
    def __init__(self, model: str) -> None:
        self.model = model
        self.id = ""
        # Output that chat has no form for, such as a hosted tool's, counts too.
        self.has_output = False
        self.ended = False
        self.signatures: list[str] = []
        self._created = int(time.time())

    def chunk(self, event: Any) -> Json | None:
        if not isinstance(event, dict) or event.get("type") == "error" or event.get("error"):
            raise classify(200, event, {})
        try:
            chunk = self._chunk(event)
        except SHAPE_ERRORS:
            raise malformed() from None
        return chunk and {"id": self.id, "object": "chat.completion.chunk", "created": self._created, **chunk}

    def events(self, whole: Any) -> list[Json]:
        """An unstreamed answer as the events that would have streamed it, so that one reading serves both."""
        if not isinstance(whole, dict) or whole.get("error"):
            raise classify(200, whole, {})
        try:
            return list(self.events_of(whole))
        except SHAPE_ERRORS:
            raise malformed() from None

    @abstractmethod
    def events_of(self, whole: Json) -> Iterator[Json]: ...

    @abstractmethod
    def rename(self, event: Json) -> None:
        """Make an event that passes through name the model as the caller knows it."""

    @abstractmethod
    def _chunk(self, event: Json) -> Json | None: ...
