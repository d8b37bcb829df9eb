"""Server-sent events."""

from typing import Any

import msgspec

from app.upstreams.failures import MAX_ANSWER_BYTES, Fault, UpstreamFailure

KEEP_ALIVE = b": keep-alive\n\n"
DONE = b"data: [DONE]\n\n"


def event(payload: Any) -> bytes:
    return b"data: " + msgspec.json.encode(payload) + b"\n\n"


class EventReader:
    """Splits on CR and LF only. httpx's own line iterator also breaks at U+2028, which JSON strings may hold."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._data: list[bytes] = []
        self._event_bytes = 0
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that this chunk completes."""
        if self._after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        self._event_bytes += len(chunk)
        if self._event_bytes > MAX_ANSWER_BYTES:
            raise UpstreamFailure(Fault.UNAVAILABLE, "an event of its stream was too large")

        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest

        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._event_bytes = 0
        return events

    def finish(self) -> list[bytes]:
        """Some servers close without the last blank line."""
        return self.feed(b"\n\n\n")
