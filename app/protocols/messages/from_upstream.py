"""Read a Messages upstream's answer as chat chunks."""

from collections.abc import Iterator

import msgspec

from app.chat.request import Json
from app.protocols.messages.from_caller import THINKING_BLOCKS, signature_of
from app.protocols.reader import Reader
from app.protocols.translation import chunk_of, pack_reasoning, tool_call

_FINISH_REASONS = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class MessagesReader(Reader):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._block: Json = {}
        self._usage: Json = {}

    def events_of(self, message: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message.get("usage")}
        yield {"type": "message_stop"}

    def rename(self, event: Json) -> None:
        if event["type"] == "message_start":
            event["message"]["model"] = self.model

    def _chunk(self, event: Json) -> Json | None:
        match event["type"]:
            case "message_start":
                self.id = event["message"]["id"]
                # Its output count is only a first token's, and would pass for real if the stream were cut.
                return chunk_of({"role": "assistant"}) | self._add_usage(
                    {**(event["message"].get("usage") or {}), "output_tokens": 0}
                )
            case "content_block_start":
                self.has_output = True
                self._block = dict(event["content_block"])
                return self._opening(event["index"])
            case "content_block_delta":
                return self._delta(event["index"], event["delta"])
            case "content_block_stop":
                return self._closing(event["index"])
            case "message_delta":
                reason = event["delta"].get("stop_reason")
                return chunk_of({}, reason and _FINISH_REASONS.get(reason, "stop")) | self._add_usage(
                    event.get("usage") or {}
                )
            case "message_stop":
                self.ended = True
        return None

    def _opening(self, index: int) -> Json | None:
        block = self._block
        if block["type"] == "tool_use":
            return chunk_of({"tool_calls": [{"index": index, **tool_call(block["id"], block["name"], "")}]})
        field, text = (
            ("content", block.get("text")) if block["type"] == "text" else ("reasoning_content", block.get("thinking"))
        )
        return chunk_of({field: text}) if text else None

    def _delta(self, index: int, delta: Json) -> Json | None:
        block = self._block
        if delta["type"] == "text_delta":
            return chunk_of({"content": delta["text"]})
        if delta["type"] == "thinking_delta":
            block["thinking"] = block.get("thinking", "") + delta["thinking"]
            return chunk_of({"reasoning_content": delta["thinking"]})
        if delta["type"] == "signature_delta":
            block["signature"] = delta["signature"]
        elif delta["type"] == "input_json_delta" and block["type"] == "tool_use" and delta["partial_json"]:
            block["streamed"] = True
            return _arguments(index, delta["partial_json"])
        return None

    def _closing(self, index: int) -> Json | None:
        block = self._block
        if block["type"] == "tool_use" and not block.get("streamed"):
            return _arguments(index, msgspec.json.encode(block.get("input") or {}).decode())
        if block["type"] in THINKING_BLOCKS:
            self.signatures.append(signature_of(block))
            return chunk_of({"reasoning_state": pack_reasoning(self.model, [block])})
        return None

    def _add_usage(self, counts: Json) -> Json:
        """Counts are running totals, and `input_tokens` leaves out the cache."""
        self._usage |= {name: value for name, value in counts.items() if value is not None}
        usage = self._usage
        read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        cache = {"cached_tokens": read, "cache_write_tokens": written}
        if for_an_hour := usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens"):
            cache["hour_cache_write_tokens"] = for_an_hour
        thinking = usage.get("output_tokens_details", {}).get("thinking_tokens", 0)
        return {
            "usage": {
                "prompt_tokens": usage.get("input_tokens", 0) + read + written,
                "completion_tokens": usage.get("output_tokens", 0),
                "prompt_tokens_details": cache,
                "completion_tokens_details": {"reasoning_tokens": thinking},
            }
        }


def _arguments(index: int, text: str) -> Json:
    return chunk_of({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
