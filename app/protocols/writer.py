"""Writing chat chunks in a caller's protocol."""

from abc import ABC, abstractmethod
from typing import Any

from app.chat.answer import Answer
from app.chat.request import ChatRequest, Json
from app.chat.sse import DONE, event
from app.chat.usage import usage_for_caller
from app.protocols.translation import add_delta, named_event, pack_reasoning


class Writer(ABC):
    def __init__(self, request: ChatRequest, answer: Answer) -> None:
        self.request = request
        self.answer = answer

    @abstractmethod
    def write(self, chunk: Json) -> bytes: ...

    @abstractmethod
    def close(self) -> bytes: ...

    @abstractmethod
    def whole(self) -> Json:
        """All that was written, as an unstreamed answer. Call `close` first."""


class ChatWriter(Writer):
    def __init__(self, request: ChatRequest, answer: Answer) -> None:
        super().__init__(request, answer)
        self._latest: Json = {}
        self._message: Json = {"role": "assistant", "content": None}
        self._finish_reason: str | None = None

    def write(self, chunk: Json) -> bytes:
        if not chunk.get("choices"):
            # Usage goes out last, if it was asked for. Azure opens with a chunk that has only filter results.
            self._latest = {**self._latest, **chunk} if chunk.get("usage") else self._latest
            return b""
        self._latest = chunk
        if not self.request.stream:
            add_delta(self._message, chunk["choices"][0]["delta"])
            self._finish_reason = chunk["choices"][0].get("finish_reason") or self._finish_reason
            return b""
        if self.request.wants_usage:
            chunk["usage"] = None
        else:
            chunk.pop("usage", None)
        return event(chunk)

    def close(self) -> bytes:
        return (
            event({**self._latest, "choices": [], "usage": self._usage()}) + DONE if self.request.wants_usage else DONE
        )

    def whole(self) -> Json:
        choice = {"index": 0, "message": self._message, "finish_reason": self._finish_reason}
        return {**self._latest, "object": "chat.completion", "choices": [choice], "usage": self._usage()}

    def _usage(self) -> Json:
        return usage_for_caller(self.answer.reported_usage, self.answer.usage())


class BlockWriter(Writer):
    """For protocols whose answer is a sequence of blocks, one open at a time.

    Tool calls wait until the end, because chat lets the arguments of several calls interleave.
    """

    REASONING, TEXT = "reasoning", "text"

    def __init__(self, request: ChatRequest, answer: Answer) -> None:
        super().__init__(request, answer)
        self.blocks: list[Json] = []
        self.finish_reason = "stop"
        self._events: list[Json] = []
        self._begun = False
        self._open: str | None = None
        self._pieces: list[str] = []
        self._calls: Json = {}

    def write(self, chunk: Json) -> bytes:
        for choice in chunk.get("choices") or ():
            delta = choice["delta"]
            self._add(self.REASONING, delta.get("reasoning_content") or delta.get("reasoning"))
            if state := delta.get("reasoning_state"):
                self._switch_to(self.REASONING)
                self._switch_to(None, state)
            self._add(self.TEXT, delta.get("content") or delta.get("refusal"))
            add_delta(self._calls, {"tool_calls": delta.get("tool_calls")})
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
        return self._flush()

    def close(self) -> bytes:
        self._switch_to(None)
        for call in self._calls.get("tool_calls", ()):
            self._write_call(call["id"], call["function"]["name"], call["function"]["arguments"] or "{}")
        self._end()
        return self._flush()

    def emit(self, kind: str, **fields: Any) -> None:
        self._events.append({"type": kind, **fields})

    def _add(self, kind: str, text: object) -> None:
        if text and isinstance(text, str):
            self._switch_to(kind)
            self._pieces.append(text)
            self._write_piece(kind, text)

    def _switch_to(self, kind: str | None, state: str | None = None) -> None:
        if not self._begun:
            self._begun = True
            self._begin()
        if kind == self._open:
            return
        if self._open:
            self._close_block(self._open, "".join(self._pieces), state or pack_reasoning(self.answer.model, []))
        self._open, self._pieces = kind, []
        if kind:
            self._open_block(kind)

    def _flush(self) -> bytes:
        events, self._events = self._events, []
        return b"".join(map(named_event, events)) if self.request.stream else b""

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _open_block(self, kind: str) -> None: ...

    @abstractmethod
    def _write_piece(self, kind: str, text: str) -> None: ...

    @abstractmethod
    def _close_block(self, kind: str, text: str, state: str) -> None: ...

    @abstractmethod
    def _write_call(self, call_id: str, name: str, arguments: str) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...
