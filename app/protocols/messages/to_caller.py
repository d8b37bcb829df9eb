"""Write an answer, or an error, for a Messages caller."""

import os
from functools import cached_property

import msgspec

from app.chat.request import Json
from app.errors import ApiError
from app.protocols.writer import BlockWriter
from app.upstreams.failures import Fault, UpstreamFailure
from models.prices import Usage
from routers.eligibility import CONTEXT_LENGTH_EXCEEDED

_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


def error_body(error: ApiError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    # Agents shorten their history when they see these words.
    prefix = "prompt is too long: " if error.code == CONTEXT_LENGTH_EXCEEDED else ""
    return {"type": "error", "error": {"type": kind, "message": prefix + error.message}}


class MessagesWriter(BlockWriter):
    def whole(self) -> Json:
        return {**self._message, "content": self.blocks, **self._stop(), "usage": _usage(self.answer.usage())}

    @cached_property
    def _message(self) -> Json:
        return {"id": f"msg_{os.urandom(12).hex()}", "type": "message", "role": "assistant", "model": self.answer.model}

    def _stop(self) -> Json:
        return {"stop_reason": _STOP_REASONS.get(self.finish_reason, "end_turn"), "stop_sequence": None}

    def _begin(self) -> None:
        usage = _usage(self.answer.usage()) | {"output_tokens": 0}
        self.emit(
            "message_start",
            message={**self._message, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage},
        )

    def _open_block(self, kind: str) -> None:
        block = (
            {"type": "text", "text": ""} if kind == self.TEXT else {"type": "thinking", "thinking": "", "signature": ""}
        )
        self.emit("content_block_start", index=len(self.blocks), content_block=block)

    def _write_piece(self, kind: str, text: str) -> None:
        self._delta(
            {"type": "text_delta", "text": text} if kind == self.TEXT else {"type": "thinking_delta", "thinking": text}
        )

    def _close_block(self, kind: str, text: str, state: str) -> None:
        if kind == self.TEXT:
            self._stop_block({"type": "text", "text": text})
        else:
            self._delta({"type": "signature_delta", "signature": state})
            self._stop_block({"type": "thinking", "thinking": text, "signature": state})

    def _write_call(self, call_id: str, name: str, arguments: str) -> None:
        try:
            parsed = msgspec.json.decode(arguments, type=Json)
        except (msgspec.DecodeError, RecursionError):
            if self.finish_reason == "length":  # the stop reason tells the caller that the answer was cut off
                return
            raise UpstreamFailure(Fault.UNSUPPORTED, "its tool arguments were not a JSON object", 502) from None
        block = {"type": "tool_use", "id": call_id, "name": name}
        self.emit("content_block_start", index=len(self.blocks), content_block={**block, "input": {}})
        self._delta({"type": "input_json_delta", "partial_json": arguments})
        self._stop_block({**block, "input": parsed})

    def _end(self) -> None:
        self.emit("message_delta", delta=self._stop(), usage=_usage(self.answer.usage()))
        self.emit("message_stop")

    def _delta(self, delta: Json) -> None:
        self.emit("content_block_delta", index=len(self.blocks), delta=delta)

    def _stop_block(self, block: Json) -> None:
        self.emit("content_block_stop", index=len(self.blocks))
        self.blocks.append(block)


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens),
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
    }
