"""A request in the form that all protocols share, which is chat's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from routers.eligibility import Demand

Json = dict[str, Any]

CHAT = "chat"
LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")


@dataclass
class Native:
    """A request in another protocol than chat, as the caller sent it."""

    protocol: str
    body: Json
    # The first thing in it that only its own protocol can say.
    untranslatable: str | None = None
    # Fields that a translation leaves out, and reports.
    hints: list[str] = field(default_factory=list)
    # Of the reasoning that upstreams signed, and the deployment that signed each, where that is known.
    signatures: list[str] = field(default_factory=list)
    signers: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    # Messages may put text after the tool results, in the same turn.
    answered_calls: list[str] = field(default_factory=list)
    # The history that the upstream holds for `previous_response_id`.
    stored_tokens: int = 0

    def refuse(self, what: str) -> None:
        self.untranslatable = self.untranslatable or what[:80]


@dataclass
class ChatRequest:
    # In chat's form, less the gateway's own fields.
    body: Json
    model: str
    cost_weight: float | None
    fallback: bool
    stream: bool
    wants_usage: bool
    demand: Demand
    # The calls that the request's closing tool results answer.
    answered_calls: list[str]
    tags: frozenset[str]
    native: Native | None = None
    protocol: str = CHAT
    # Whether it follows an earlier answer.
    continues: bool = False
    conversation: str | None = None
    traceparent: str | None = None
    # A bound where `demand` has an estimate. It is worked out when first needed.
    most_input_tokens: int | None = None
    # By protocol, this request in it and what that changed, or else what keeps it from being translated.
    translations: dict[str, tuple[Json, list[str]] | str] = field(default_factory=dict, init=False)

    def earlier_questions(self) -> Iterator[str]:
        """What the user wrote before the question, the latest first."""
        texts = (
            text_of(message.get("content")) for message in reversed(self.body["messages"]) if message["role"] == "user"
        )
        return islice(filter(None, texts), 1, None)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join([part["text"] for part in content if isinstance(part.get("text"), str)])
    return content or ""
