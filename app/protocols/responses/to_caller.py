"""Write an answer, or a stream's error, for a Responses caller."""

import os
import time
from functools import cached_property
from itertools import count
from typing import Any

from app.chat.answer import Answer
from app.chat.request import ChatRequest, Json
from app.errors import ApiError
from app.protocols.responses.to_upstream import OWN_ID_MARK
from app.protocols.writer import BlockWriter

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ECHOED = ("instructions", "metadata", "temperature", "top_p", "max_output_tokens", "reasoning", "text")


def error_event(error: ApiError) -> Json:
    """The protocol puts the fields at the top level; the SDK raises only when it finds `error`."""
    return {
        "type": "error",
        "code": error.code,
        "message": error.message,
        "param": error.param,
        "sequence_number": 0,
        **error.body(),
    }


class ResponsesWriter(BlockWriter):
    def __init__(self, request: ChatRequest, answer: Answer) -> None:
        super().__init__(request, answer)
        self._sequence = count()
        self._item_id = ""

    def whole(self) -> Json:
        usage, cause = self.answer.usage(), _INCOMPLETE.get(self.finish_reason)
        cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        return {
            **self._response,
            "status": "incomplete" if cause else "completed",
            "incomplete_details": cause and {"reason": cause},
            "output": self.blocks,
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": cache,
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def emit(self, kind: str, **fields: Any) -> None:
        super().emit(f"response.{kind}", sequence_number=next(self._sequence), **fields)

    @cached_property
    def _response(self) -> Json:
        assert self.request.native
        asked = self.request.native.body
        return {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": self.answer.model,
            "error": None,
            "store": False,
            "tools": asked.get("tools") or [],
            "tool_choice": asked.get("tool_choice") or "auto",
            "parallel_tool_calls": asked.get("parallel_tool_calls") is not False,
            **{name: asked.get(name) for name in _ECHOED},
        }

    def _begin(self) -> None:
        for kind in ("created", "in_progress"):
            self.emit(kind, response={**self._response, "status": "in_progress", "output": []})

    def _open_block(self, kind: str) -> None:
        if kind == self.TEXT:
            self._add_item("msg", {"type": "message", "role": "assistant", "status": "in_progress", "content": []})
            self._in_item("content_part.added", content_index=0, part=_text_part(""))
        else:
            self._add_item("rs", {"type": "reasoning", "summary": []})
            self._in_item("reasoning_summary_part.added", summary_index=0, part={"type": "summary_text", "text": ""})

    def _write_piece(self, kind: str, text: str) -> None:
        if kind == self.TEXT:
            self._in_item("output_text.delta", content_index=0, delta=text, logprobs=[])
        else:
            self._in_item("reasoning_summary_text.delta", summary_index=0, delta=text)

    def _close_block(self, kind: str, text: str, state: str) -> None:
        if kind == self.TEXT:
            self._in_item("output_text.done", content_index=0, text=text, logprobs=[])
            self._in_item("content_part.done", content_index=0, part=_text_part(text))
            self._finish_item(
                {"type": "message", "role": "assistant", "status": "completed", "content": [_text_part(text)]}
            )
        else:
            part = {"type": "summary_text", "text": text}
            self._in_item("reasoning_summary_text.done", summary_index=0, text=text)
            self._in_item("reasoning_summary_part.done", summary_index=0, part=part)
            self._finish_item({"type": "reasoning", "summary": [part], "encrypted_content": state})

    def _write_call(self, call_id: str, name: str, arguments: str) -> None:
        call = {"type": "function_call", "call_id": call_id, "name": name}
        self._add_item("fc", {**call, "arguments": "", "status": "in_progress"})
        self._in_item("function_call_arguments.delta", delta=arguments)
        self._in_item("function_call_arguments.done", arguments=arguments, name=name)
        self._finish_item({**call, "arguments": arguments, "status": "completed"})

    def _end(self) -> None:
        response = self.whole()
        self.emit(response["status"], response=response)

    def _add_item(self, prefix: str, item: Json) -> None:
        self._item_id = _new_id(prefix)
        self.emit("output_item.added", output_index=len(self.blocks), item={"id": self._item_id, **item})

    def _in_item(self, kind: str, **fields: Any) -> None:
        self.emit(kind, item_id=self._item_id, output_index=len(self.blocks), **fields)

    def _finish_item(self, item: Json) -> None:
        self.blocks.append({"id": self._item_id, **item})
        self.emit("output_item.done", output_index=len(self.blocks) - 1, item=self.blocks[-1])


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _new_id(prefix: str) -> str:
    return f"{prefix}{OWN_ID_MARK}{os.urandom(12).hex()}"
