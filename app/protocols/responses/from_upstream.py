"""Read a Responses upstream's answer as chat chunks."""

from collections.abc import Iterator

from app.chat.request import Json, text_of
from app.protocols.reader import Reader
from app.protocols.responses.from_caller import signature_of
from app.protocols.translation import chunk_of, pack_reasoning, tool_call
from app.upstreams.failures import classify

_DELTAS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning_content",
    "response.reasoning_text.delta": "reasoning_content",
}


class ResponsesReader(Reader):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._streamed: set[int] = set()
        self._called = False

    def events_of(self, response: Json) -> Iterator[Json]:
        yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
        for index, item in enumerate(response["output"]):
            for stage in ("added", "done"):
                yield {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
        yield {"type": f"response.{response.get('status') or 'completed'}", "response": response}

    def rename(self, event: Json) -> None:
        if isinstance(event.get("response"), dict):
            event["response"]["model"] = self.model

    def _chunk(self, event: Json) -> Json | None:
        kind = event["type"]
        if kind in _DELTAS:
            self._streamed.add(event["output_index"])
            return chunk_of({_DELTAS[kind]: event["delta"]})
        match kind:
            case "response.created":
                self.id = event["response"]["id"]
                return chunk_of({"role": "assistant"})
            case "response.output_item.added":
                item = event["item"]
                self.has_output |= item["type"] not in ("message", "reasoning")
                if item["type"] == "function_call":
                    self._called = True
                    return _call(event["output_index"], tool_call(item["call_id"], item["name"], ""))
            case "response.function_call_arguments.delta":
                self._streamed.add(event["output_index"])
                return _call(event["output_index"], {"function": {"arguments": event["delta"]}})
            case "response.output_item.done":
                return self._finished_item(event["output_index"], event["item"])
            case "response.completed" | "response.incomplete":
                self.ended = True
                return self._ending(event["response"])
            case "response.failed":
                raise classify(200, event["response"], {})
        return None

    def _finished_item(self, index: int, item: Json) -> Json | None:
        """An item that came with no deltas is read whole."""
        unread = index not in self._streamed
        if item["type"] == "reasoning":
            self.signatures.append(signature_of(item))
            # Only the copy in this event is complete.
            state = pack_reasoning(self.model, [item] if item.get("encrypted_content") else [])
            summary = {"reasoning_content": text_of(item.get("summary"))} if unread and item.get("summary") else {}
            return chunk_of(summary | {"reasoning_state": state})
        if unread and item["type"] == "function_call":
            return _call(index, {"function": {"arguments": item["arguments"]}})
        if unread and item["type"] == "message":
            refusal = "".join(part.get("refusal", "") for part in item["content"])
            return chunk_of({"refusal": refusal} if refusal else {"content": text_of(item["content"])})
        return None

    def _ending(self, response: Json) -> Json:
        reason = "tool_calls" if self._called else "stop"
        if cause := (response.get("incomplete_details") or {}).get("reason"):
            reason = "content_filter" if cause == "content_filter" else "length"
        counts = response.get("usage") or {}
        usage = {
            "prompt_tokens": counts.get("input_tokens"),
            "completion_tokens": counts.get("output_tokens"),
            "prompt_tokens_details": counts.get("input_tokens_details"),
            "completion_tokens_details": counts.get("output_tokens_details"),
        }
        return chunk_of({}, reason) | {"usage": usage}


def _call(index: int, fields: Json) -> Json:
    return chunk_of({"tool_calls": [{"index": index, **fields}]})
