"""Turn an upstream's chunks into the stream that OpenAI's SDKs expect."""

from typing import Any

import msgspec

from app.chat.answer import Answer, malformed
from app.chat.request import Json
from app.chat.sse import DONE, event
from app.chat.usage import usage_for_caller
from app.upstreams.failures import Fault, UpstreamFailure


class _ToolCalls:
    """Numbers one choice's calls. Some upstreams give every call index 0, and some give none."""

    def __init__(self) -> None:
        self._by_id: dict[str, int] = {}
        self._by_upstream_index: dict[int, int] = {}
        self._count = 0
        self._open = 0

    def renumber(self, call: Json) -> None:
        call_id, given = str(call.get("id") or ""), call.get("index")
        known = self._by_upstream_index.get(given) if isinstance(given, int) else self._open if self._count else None
        if call_id in self._by_id:
            # Calls that share an id are still told apart by their own indexes.
            index = known if isinstance(given, int) and known is None else self._by_id[call_id]
        else:
            index = None if call_id and known in self._by_id.values() else known
        if index is None:
            index, self._count = self._count, self._count + 1
        if call_id:
            self._by_id[call_id] = index
        if isinstance(given, int):
            self._by_upstream_index[given] = index
        call["index"] = self._open = index


class ChunkRelay:
    def __init__(self, answer: Answer, wants_usage: bool) -> None:
        self._answer = answer
        self._wants_usage = wants_usage
        self._calls: dict[int, _ToolCalls] = {}
        self._finished: dict[int, bool] = {}
        self._latest: Json = {}
        # Until there is real output, events wait here, so that another model can still take over unseen.
        self._pending: list[bytes] = []
        self.has_output = False
        self.ended = False

    @property
    def complete(self) -> bool:
        return bool(self._finished) and all(self._finished.values())

    def read(self, data: bytes) -> None:
        if self.ended or not data:
            return
        if data.startswith(b"[DONE]"):
            self.ended = True
            return
        try:
            chunk = msgspec.json.decode(data)
        except (ValueError, RecursionError):
            raise malformed() from None
        self._read_chunk(chunk)

    def read_completion(self, completion: Any) -> None:
        """For an upstream that ignored `stream`."""
        for choice in self._answer.choices_of(completion):
            choice["delta"] = choice.pop("message", None)
        self._read_chunk({**completion, "object": "chat.completion.chunk"})

    def take(self) -> bytes:
        """The events that are ready for the caller."""
        if not self.has_output:
            return b""
        ready, self._pending = b"".join(self._pending), []
        return ready

    def closing_events(self) -> bytes:
        # To the SDK, a stream that just closes looks like success.
        if not self.complete:
            raise UpstreamFailure(Fault.UNAVAILABLE, "its stream ended before the answer was finished")
        if self._wants_usage:
            usage = usage_for_caller(self._answer.reported_usage, self._answer.usage())
            self._pending.append(event({**self._latest, "choices": [], "usage": usage}))
        return self.take() + DONE

    def _read_chunk(self, chunk: Any) -> None:
        choices = self._answer.choices_of(chunk)
        if not choices:
            # Usage goes out last, if it was asked for. Azure opens with a chunk that has only filter results.
            self._latest = {**self._latest, **chunk} if chunk.get("usage") else self._latest
            return
        for choice in choices:
            self._read_choice(choice)
        if self._wants_usage:
            chunk["usage"] = None
        else:
            chunk.pop("usage", None)
        self._latest = chunk
        self._pending.append(event(chunk))

    def _read_choice(self, choice: Json) -> None:
        index = choice.setdefault("index", 0)
        if not isinstance(index, int):
            raise malformed()
        # Azure's asynchronous filter sends choices without one.
        delta = choice["delta"] = choice.get("delta") or {}
        for call in self._answer.note(delta):
            if index not in self._calls:
                self._calls[index] = _ToolCalls()
            self._calls[index].renumber(call)
        if reason := choice.get("finish_reason"):
            self._finished[index] = True
            if reason == "stop" and index in self._calls:  # Gemini (googleapis/python-genai#2868)
                choice["finish_reason"] = "tool_calls"
        else:
            self._finished.setdefault(index, False)
        if not self.has_output:
            self.has_output = bool(reason) or any(value for field, value in delta.items() if field != "role")
