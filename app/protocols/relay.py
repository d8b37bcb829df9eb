"""Carry one upstream's answer to the caller: read it as chat chunks, check them, and write the caller's protocol."""

from typing import Any

import msgspec

from app.chat.answer import Answer, malformed
from app.chat.request import CHAT, ChatRequest, Json
from app.chat.tool_calls import ToolCallNumbers
from app.protocols.dialects import DIALECTS
from app.protocols.translation import SHAPE_ERRORS, named_event
from app.upstreams.failures import Fault, UpstreamFailure


class Relay:
    def __init__(self, request: ChatRequest, protocol: str, answer: Answer) -> None:
        """`protocol` is the upstream's."""
        reader = DIALECTS[protocol].reader
        self.reader = reader(answer.model) if reader else None
        self.passes_through = protocol == request.protocol
        self._answer = answer
        self._writer = DIALECTS[request.protocol].writer(request, answer)
        self._all_chat = self.passes_through and protocol == CHAT
        self._calls: dict[int, ToolCallNumbers] = {}
        self._finished: dict[int, bool] = {}
        # Until there is real output, events wait here, so that another model can still take over unseen.
        self._pending: list[bytes] = []
        self.has_output = False
        self.ended = False

    @property
    def complete(self) -> bool:
        return bool(self._finished) and all(self._finished.values())

    def read(self, data: bytes) -> None:
        """Take the data of one event of a stream."""
        if self.ended or not data:
            return
        if data.startswith(b"[DONE]"):
            self.ended = True
            return
        try:
            payload = msgspec.json.decode(data)
        except (ValueError, RecursionError):
            raise malformed() from None
        self._read_event(payload)

    def read_whole(self, whole: Any) -> None:
        """Take an unstreamed answer as if it had streamed."""
        if self.reader:
            for payload in self.reader.events(whole):
                self._read_event(payload)
            return
        for choice in self._answer.choices_of(whole):
            choice["delta"] = choice.pop("message", None)
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
        self._read_event({**whole, "object": "chat.completion.chunk"})

    def whole_for_caller(self, whole: Any) -> Json:
        if self._all_chat:
            return self._answer.read_completion(whole)
        self.read_whole(whole)
        self.closing_events()
        return {**whole, "model": self._answer.model} if self.passes_through else self._writer.whole()

    def take(self) -> bytes:
        """The events that are ready for the caller."""
        if not self.has_output:
            return b""
        ready, self._pending = b"".join(self._pending), []
        return ready

    def closing_events(self) -> bytes:
        # To the SDKs, a stream that just closes looks like success.
        if not self.complete:
            raise UpstreamFailure(Fault.UNAVAILABLE, "its stream ended before the answer was finished")
        if not (self.reader and self.passes_through):
            self._pending.append(self._writer.close())
        return self.take()

    def _read_event(self, payload: Any) -> None:
        reader = self.reader
        chunk = reader.chunk(payload) if reader else payload
        try:
            if chunk is not None or not reader:
                for choice in self._answer.choices_of(chunk):
                    self._read_choice(choice)
            if reader:
                self.ended, self.has_output = reader.ended, self.has_output or reader.has_output
            if not (reader and self.passes_through):
                self._pending.append(self._writer.write(chunk) if chunk else b"")
            elif self._writer.request.stream:
                reader.rename(payload)
                self._pending.append(named_event(payload))
        except SHAPE_ERRORS:
            raise malformed() from None

    def _read_choice(self, choice: Json) -> None:
        index = choice.setdefault("index", 0)
        # Azure's asynchronous filter sends choices without one.
        delta = choice["delta"] = choice.get("delta") or {}
        # The SDKs join every delta's strings, so the role must come once, and first.
        if index in self._finished:
            delta.pop("role", None)
        else:
            delta["role"] = delta.get("role") or "assistant"
        for call in self._answer.note(delta):
            if index not in self._calls:
                self._calls[index] = ToolCallNumbers()
            self._calls[index].renumber(call)
        if reason := choice.get("finish_reason"):
            self._finished[index] = True
            if reason == "stop" and index in self._calls:  # Gemini (googleapis/python-genai#2868)
                choice["finish_reason"] = "tool_calls"
        else:
            self._finished.setdefault(index, False)
        if not self.has_output:
            self.has_output = bool(reason) or any(value for field, value in delta.items() if field != "role")
