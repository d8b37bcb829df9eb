"""What an upstream has answered so far, and the reading of a whole, unstreamed answer."""

from typing import Any

from app.chat.request import Json
from app.chat.usage import read_usage, usage_for_caller
from app.upstreams.failures import Fault, UpstreamFailure, classify
from models.prices import Usage

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal")


class Answer:
    def __init__(self, model: str, estimated_input: int) -> None:
        self.model = model
        self.call_ids: list[str] = []
        self.output: list[str] = []
        self._content: list[str] = []
        self.reported_usage: Any = None
        self._estimated_input = estimated_input
        self._final_usage: Usage | None = None

    @property
    def text(self) -> str:
        """The visible answer, without reasoning or tool calls."""
        return "".join(self._content)

    def usage(self) -> Usage:
        return self._final_usage or read_usage(self.reported_usage, self._estimated_input, self.output)

    def choices_of(self, payload: Any) -> list[Json]:
        """Raise the error that a completion or chunk holds, or else note its usage and return its choices."""
        if not isinstance(payload, dict) or payload.get("error") or payload.get("object") == "error":
            raise classify(200, payload, {})
        self.reported_usage = payload.get("usage") or self.reported_usage
        choices = payload.get("choices") or []
        if not isinstance(choices, list):
            raise malformed()
        for choice in choices:
            if not isinstance(choice, dict):
                raise malformed()
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise classify(200, choice, {})
        payload["model"] = self.model
        return choices

    def note(self, message: Any) -> list[Json]:
        """Keep the text of a message or delta, in case its tokens must be estimated. Return its tool calls."""
        calls = message.get("tool_calls") or [] if isinstance(message, dict) else None
        if not isinstance(calls, list):
            raise malformed()
        for field in _TEXT_FIELDS:
            if (text := message.get(field)) and isinstance(text, str):
                self.output.append(text)
                if field in ("content", "refusal"):
                    self._content.append(text)
        for call in calls:
            if not isinstance(call, dict) or not isinstance(function := call.get("function") or {}, dict):
                raise malformed()
            self.output.append(f"{function.get('name') or ''}{function.get('arguments') or ''}")
            if call.get("id"):
                self.call_ids.append(str(call["id"]))
        return calls

    def read_completion(self, completion: Any) -> Json:
        """Check a whole answer, and make it name this model and state its usage."""
        choices = self.choices_of(completion)
        if not choices:
            raise malformed()
        for choice in choices:
            self.note(choice.get("message"))
        self._final_usage = self.usage()
        completion["usage"] = usage_for_caller(self.reported_usage, self._final_usage)
        return completion


def malformed() -> UpstreamFailure:
    return UpstreamFailure(Fault.UNAVAILABLE, "its answer was not in its protocol's form")
